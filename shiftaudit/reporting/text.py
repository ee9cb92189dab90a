"""Records as text, for the terminal and for Prefect's UI."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap

from shiftaudit.records.actions import Action
from shiftaudit.records.audit import Assessment, AuditRecord
from shiftaudit.records.causes import MetricResult, Share
from shiftaudit.records.comparison import Comparison
from shiftaudit.records.data_check import DataCheck
from shiftaudit.records.number_format import format_number, format_signed
from shiftaudit.records.overview import Event, History
from shiftaudit.records.parts import Figure
from shiftaudit.reporting import remedies
from shiftaudit.reporting.answers import describe_cost
from shiftaudit.reporting.views import describe_rounding
from shiftaudit.stats.metrics import get_recorded_metric

WIDTH = 110
ALSO_SHOWN = ("disparity.", "subgroup.past_limit", "alerts.no_net_benefit", "alerts.exposure")  # findings' codes
MAX_ORIGINS = 4  # the report has the rest


def align_columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _format_interval(value: float | None, ends: Figure | MetricResult | Share, like: float | None) -> list[str]:
    return [format_signed(value, like), f"({format_signed(ends.low, like)} to {format_signed(ends.high, like)})"]


def format_audit(record: Assessment, every_node: bool = False) -> list[str]:
    """The lines below a verdict: what happened, each metric with its causes, and what to do."""
    rows = []
    for name, metric in record.metrics.items():
        title, like = get_recorded_metric(name).title, metric.source
        if metric.withheld:
            rows.append([title, "withheld: it would reveal a count of 1 to 10 patients", "", "", ""])
            continue
        values = f"{format_number(metric.source)} → {format_number(metric.target, like)}"
        rows.append([title, values, *_format_interval(metric.change, metric, like), metric.verdict])
        if metric.clear and metric.unforeseen and metric.verdict != "ok":
            rows.append(
                ["  (not foreseen)", "", *_format_interval(metric.unforeseen.value, metric.unforeseen, like), ""]
            )
        for node, share in metric.attributions.items():
            if every_node or share.cause:
                rows.append([f"  {node}", "", *_format_interval(share.attribution, share, like), share.role])
    notes = [reason.text for reason in record.reasons[1:] if reason.verdict == "cannot-assess"] + record.warnings
    notes += describe_rounding(record.metrics)
    if record.challenger and record.challenger.text not in record.next_step:
        notes.append(record.challenger.text)
    cost = record.cost and describe_cost(record.cost)
    first = record.monitoring and record.monitoring.audited_from
    notes += [failure for failure in record.feed_failures if failure not in record.summary]
    if record.stale:
        notes.append("The snapshot is stale: an earlier night audited it.")
    return [
        f"  {record.summary}",
        *([f"  Since: {record.since}"] if record.since else []),
        *([f"  Rows: from {first} on"] if first else []),
        *align_columns(rows, "    "),
        *_format_expected(record),
        *(f"  Labels: {note}" for note in (record.label_estimation.notes if record.label_estimation else ())),
        *([f"  Cost: {cost}"] if cost and (every_node or record.verdict != "ok") else []),
        *(
            f"  Origin: {origin.text}"
            for origin in record.origins[:MAX_ORIGINS]
            if every_node or record.verdict != "ok"
        ),
        *(f"  Group: {group.text}" for group in record.groups or () if group.text != record.summary),
        *(f"  Also: {reason.text}" for reason in record.reasons[1:] if (reason.code or "").startswith(ALSO_SHOWN)),
        *(f"  Old flaw: {group.text}" for group in record.old_flaws if every_node),
        *(f"  Note: {note}" for note in notes),
        f"  Next: {record.next_step}",
    ]


def _format_expected(record: Assessment) -> list[str]:
    """Beside an alarm it would mislead, since outcomes no longer follow the inputs as they did."""
    has_alarm = record.monitoring and any(episode.recovery is None for episode in record.monitoring.episodes)
    rows = [
        [
            get_recorded_metric(name).title,
            f"{format_number(metric.source)} → {format_number(metric.value, metric.source)}",
            f"({format_number(metric.low, metric.source)} to {format_number(metric.high, metric.source)})",
        ]
        for name, metric in record.expected.items()
    ]
    heading = "  Estimated without labels, if outcomes follow the inputs as in the source:"
    return [heading, *align_columns(rows, "    ")] if rows and not has_alarm else []


def format_remedies(record: Assessment) -> list[str]:
    if (ranking := record.remedies) is None:
        return [f"  {record.summary}", "  No remedy could be tried, since that needs labelled patients on both sides."]
    return [
        f"  {record.summary}",
        "",
        *align_columns(remedies.build_table(ranking), "    "),
        f"  {remedies.KEY}",
        *(f"  Note: {note}" for note in [*remedies.list_cautions(ranking), *record.warnings]),
        *([f"  Challenger: {record.challenger.text}"] if record.challenger else []),
        "",
        f"  {ranking.advice}",
        *(f"    {line}" for line in remedies.get_formula(ranking)),
    ]


def format_validation(record: AuditRecord) -> list[str]:
    texts = [finding.text for finding in record.validation.findings] if record.validation and not record.failure else []
    more = f" ({len(texts) - 1} more in the report.)" if texts[1:] else ""
    return [f"  Check failed: {texts[0]}{more}"] if texts else []


def format_data_check(reading: DataCheck) -> list[str]:
    lines = []
    for file in reading.files:
        line = f"The {file.name} has {file.rows:,} rows"
        if file.skipped:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in file.skipped.items())
            line += f" in {file.rows + sum(file.skipped.values()):,} lines. Skipped: {kinds}"
        lines.append(f"{line}.")
    groups: dict[tuple[str, str], list[str]] = {}
    for name, column in reading.columns.items():
        why = "" if column.is_input else column.reason or "not an input"
        groups.setdefault((column.type, why), []).append(name)
    for kind, why in sorted(groups, key=lambda group: (bool(group[1]), group[0] != "number", group[0])):
        lines += wrap(
            ", ".join(groups[kind, why]) + (f" ({why})" if why else ""),
            WIDTH,
            initial_indent=f"  {kind:<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return [*lines, *(f"Note: {note}" for note in reading.notes)]


def format_comparison(record: Comparison) -> list[str]:
    first, *_ = record.models.values()
    rows = [["In the target", *(name + " (deployed)" * (name == record.deployed) for name in record.models)]]
    for name, metric in first.metrics.items():
        like, cells = metric.target, [format_number(metric.target)]
        for other, differences in record.differences.items():
            difference = differences[name].target
            apart = " ".join(_format_interval(difference.value, difference, like))
            cells.append(f"{format_number(record.models[other].metrics[name].target, like)}  {apart}")
        rows.append([get_recorded_metric(name).title, *cells])
    notes = [*record.warnings, *describe_rounding(first.metrics)]
    return [*record.sentences, *align_columns(rows), *(f"Note: {note}" for note in notes)]


def format_history(histories: Sequence[tuple[History, Sequence[Event]]]) -> list[str]:
    rows = []
    for history, events in histories:
        name = history.past.name
        own = [
            [event.time[:16].replace("T", " "), name, event.kind, event.status or "", event.record or "", event.text]
            for event in events
        ]
        for gap in history.gaps:
            how_long = f" on {gap.nights} nights, through {gap.last}" if gap.nights > 1 else ""
            early = " That was before the first audit was run." * gap.is_before_start
            own.append([f"{gap.first} --:--", name, "missed", "", "", f"No audit ran{how_long}.{early}"])
        rows += sorted(own, key=lambda row: row[0])
    return align_columns(rows, "") or ["Nothing is on record for those dates."]


def format_actions(actions: Sequence[Action]) -> list[str]:
    rows = [
        [action.at[:16].replace("T", " "), ", ".join(action.deployments), action.kind, f"{action.actor}: {action.text}"]
        for action in actions
    ]
    return ["", "Action log (UTC):", *align_columns(rows, ""), ""] if rows else []
