"""Records as the names and summaries of runs, for Prefect's and MLflow's consoles."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.number_format import join_names

WORST_FIRST = ("act", "failed", "cannot-assess", "watch", "ok")
MAX_NAMED = 3  # deployments in a run's name, beyond which they are counted

Links = Mapping[str, str]  # from a link's words to its address


def escape_markdown(text: str) -> str:
    return re.sub(r"[^\w ,;]", lambda found: f"&#{ord(found[0])};", text).replace("_", "&#95;")


def describe_status(record: AuditRecord) -> str:
    """The verdict, with whatever keeps it from being the deployment's verdict today."""
    if not record.routine:
        return f"with {join_names(record.differs or ['other settings'])}: {record.status}"
    return record.status + (", feed failed" if record.feed_failures else ", stale data" * record.stale)


def format_run_title(record: AuditRecord) -> str:
    incident = record.incident.id if record.incident else None
    return " · ".join(filter(None, [record.deployment, incident, describe_status(record)]))


def describe_deployments(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct) if len(distinct) <= MAX_NAMED else f"{len(distinct)} deployments"


def sort_by_severity(records: Sequence[AuditRecord]) -> list[AuditRecord]:
    return sorted(records, key=lambda record: (WORST_FIRST.index(record.status), not record.stale))


def summarize_verdicts(records: Sequence[AuditRecord]) -> str:
    """Of one audit its verdict; of several their counts, with the names of the worst."""
    if len(records) == 1:
        return describe_status(records[0])
    ordered, parts = sort_by_severity(records), list[str]()
    for verdict, count in Counter(map(describe_status, ordered)).items():
        names = {record.deployment: None for record in ordered if describe_status(record) == verdict}
        is_named = not parts and verdict != "ok" and len(names) == count <= MAX_NAMED
        parts.append(f"{count} {verdict}" + f" ({', '.join(names)})" * is_named)
    return "; ".join(parts)


def format_links(links: Links) -> str:
    return " · ".join(f"[{words}]({address})" for words, address in links.items())


def format_summary(records: Sequence[AuditRecord], links: Mapping[str, Links], notes: Sequence[str]) -> str:
    """`links` are by the record's id."""
    lines = []
    for record in sort_by_severity(records):
        title = format_run_title(record) + f" as of {record.as_of[:10]}" * (record.trigger == "backfill")
        lines.append(f"**{escape_markdown(title)}** · {format_links(links[record.id])}")
        lines.append(escape_markdown(f"{record.summary} Next: {record.next_step} (Audit {record.id})"))
    return "\n\n".join([*map(escape_markdown, notes), *lines])
