"""What MLflow's runs show of an audit, a comparison or a validation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.causes import MetricResult
from shiftaudit.records.comparison import ComparisonRecord, MetricDifferences
from shiftaudit.records.first_validation import FirstValidationRecord
from shiftaudit.records.number_format import format_signed
from shiftaudit.records.parts import Figure
from shiftaudit.records.provenance import ModelOrigin
from shiftaudit.reporting.runs import escape_markdown, format_run_title
from shiftaudit.storage.workspace import to_slug

Numbers = dict[str, float | None]
LoggedRecord = AuditRecord | ComparisonRecord | FirstValidationRecord
DESCRIPTION = "mlflow.note.content"
MAX_LISTED_SHARES = 3  # of each metric, in a run's description


@dataclass(frozen=True)
class Entry:
    """One run. `time` is the one that it speaks of, and `settings` stand in place of the deployment's."""

    name: str
    time: datetime
    tags: Mapping[str, object]
    model: ModelOrigin | None
    metrics: dict[str, MetricResult]
    numbers: Numbers
    settings: Mapping[str, object] = field(default_factory=dict)


def build_entry(record: LoggedRecord) -> Entry:
    if isinstance(record, FirstValidationRecord):
        return _build_validation_entry(record)
    return _build_audit_entry(record) if isinstance(record, AuditRecord) else _build_comparison_entry(record)


def _build_validation_entry(record: FirstValidationRecord) -> Entry:
    numbers: Numbers = {}
    for name, figure in record.metrics.items():
        if figure:
            key = f"{name}/validation"
            numbers |= {key: figure.value, f"{key}_low": figure.low, f"{key}_high": figure.high}
    tags = {DESCRIPTION: escape_markdown(record.summary), "summary": record.summary, "validation": record.verdict}
    title = f"{record.file or record.deployment} · validation · {record.verdict} · {record.as_of[:10]}"
    return Entry(title, datetime.fromisoformat(record.as_of), tags, record.provenance.model, {}, numbers)


def _build_audit_entry(record: AuditRecord) -> Entry:
    incident, time = record.incident, _get_run_time(record)
    tags = _list_unidentified(record.metrics) | {
        DESCRIPTION: escape_markdown(f"{record.summary} {record.next_step}") + _format_share_table(record.metrics),
        "trigger": record.trigger,
        "routine": str(record.routine).lower(),
        "differs": "; ".join(record.differs),
        "incident": incident and incident.id,
        "reason": incident and incident.reason,
        "verdict": record.verdict,
        "causes": ", ".join(record.causes),
        "stale": record.stale,
        "summary": record.summary,
        "origins": "; ".join(", ".join(origin.columns) for origin in record.origins),
        "since": record.since and record.since.day,
        "groups": "; ".join(group.rule for group in record.groups or ()),
        "remedy": record.remedies and record.remedies.best,
        "challenger": record.challenger and f"{record.challenger.label}: {record.challenger.status}",
    }
    numbers = dict(_flatten_metrics(record.metrics))
    for name, remedy in (record.remedies.candidates if record.remedies else {}).items():
        numbers |= _flatten_estimate(f"remedy/{name}", remedy.gain, "gain")
    if record.challenger and record.challenger.gains:
        numbers |= _flatten_estimate("challenger", record.challenger.gains.gain, "gain")
    for side, drivers in (record.root_causes or {}).items():
        numbers[f"drivers/{side}/interactions"] = drivers.interactions
        for node, share in drivers.contributions.items():
            numbers |= {f"drivers/{side}/nodes/{to_slug(node)}/{key}": value for key, value in share}
    return Entry(
        f"{format_run_title(record)} · {time:%Y-%m-%d}", time, tags, record.provenance.model, record.metrics, numbers
    )


def _format_share_table(metrics: dict[str, MetricResult]) -> str:
    """Return a Markdown table of each clear change's largest shares, which are hard to find among a run's metrics."""
    rows = []
    for name, metric in metrics.items():
        shares = [(node, share) for node, share in metric.attributions.items() if metric.clear and share.is_identified]
        for node, share in sorted(shares, key=lambda item: -abs(item[1].attribution or 0))[:MAX_LISTED_SHARES]:
            interval = f"{format_signed(share.low)} to {format_signed(share.high)}"
            rows.append(
                [name, format_signed(metric.change), escape_markdown(node), format_signed(share.attribution), interval]
            )
    header = [["Metric", "Change", "Mechanism", "Share", "95% interval"], ["---"] * 5]
    return "\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in header + rows) if rows else ""


def _get_run_time(record: AuditRecord) -> datetime:
    """An audit of another revision of the target speaks of that revision's day, and not of today."""
    as_of, target = datetime.fromisoformat(record.as_of), record.provenance.target
    if target and target.committed and f"the target at {target.rev}" in record.differs:
        return min(as_of, datetime.fromisoformat(target.committed).astimezone(as_of.tzinfo))
    return as_of


def _build_comparison_entry(record: ComparisonRecord) -> Entry:
    """The parent of a run for each model."""
    summary = " ".join(record.sentences)
    numbers: Numbers = {}
    for number, name in enumerate(record.models, start=1):
        numbers |= _flatten_differences(f"model-{number}-minus-1", record.differences.get(name, {}))
    title = " · ".join(filter(None, [record.deployment, "comparison", record.decision, record.as_of[:10]]))
    tags = {DESCRIPTION: escape_markdown(summary), "summary": summary, "decision": record.decision}
    listed = {f"model-{number}": name for number, name in enumerate(record.models, start=1)}
    settings = listed | {"model": None, "threshold": None}
    return Entry(title, datetime.fromisoformat(record.as_of), tags, None, {}, numbers, settings)


def build_model_entries(record: ComparisonRecord, parent: str) -> Iterator[Entry]:
    first = next(iter(record.models))
    for number, (name, model) in enumerate(record.models.items(), start=1):
        tags = {"mlflow.parentRunId": parent, "difference_from": name != first and first}
        yield Entry(
            # MLflow cuts a name short in its list, so what differs comes first.
            name=f"{number} · {name.removeprefix('models:/')}" + " (deployed)" * (name == record.deployed),
            time=datetime.fromisoformat(record.as_of) + timedelta(milliseconds=number),  # to keep their order
            tags=tags | _list_unidentified(model.metrics),
            model=model.provenance,
            metrics=model.metrics,
            numbers=dict(_flatten_metrics(model.metrics))
            | _flatten_differences("difference", record.differences.get(name, {})),
            settings={"model": name, "threshold": model.threshold, "challenger": None},
        )


def _flatten_differences(prefix: str, by_metric: Mapping[str, MetricDifferences]) -> Numbers:
    numbers: Numbers = {}
    for metric, differences in by_metric.items():
        numbers |= _flatten_estimate(f"{prefix}/{metric}", differences.target)
        for node, difference in differences.attributions.items():
            numbers |= _flatten_estimate(f"{prefix}/{metric}/nodes/{to_slug(node)}", difference)
    return numbers


def _flatten_estimate(prefix: str, figure: Figure, called: str = "value") -> Numbers:
    return {f"{prefix}/{called}": figure.value, f"{prefix}/low": figure.low, f"{prefix}/high": figure.high}


def _flatten_metrics(metrics: dict[str, MetricResult]) -> Iterator[tuple[str, float | None]]:
    for name, metric in metrics.items():
        yield from ((f"{name}/{key}", getattr(metric, key)) for key in ("source", "target", "change", "low", "high"))
        for key, part in (("foreseen", metric.foreseen), ("unforeseen", metric.unforeseen), ("joint", metric.joint)):
            yield f"{name}/{key}", part.value if part else None
        for node, share in metric.attributions.items():
            keys = ("attribution", "low", "high") if share.is_identified else ()
            yield from ((f"{name}/{to_slug(node)}/{key}", getattr(share, key)) for key in keys)


def _list_unidentified(metrics: dict[str, MetricResult]) -> dict[str, object]:
    """The nodes whose shares are not logged, since a 0 would read as no effect."""
    shares = [(node, share) for metric in metrics.values() for node, share in metric.attributions.items()]
    joint = [node for metric in metrics.values() if metric.joint for node in metric.joint.nodes]
    return {
        "not_identified": ", ".join(dict.fromkeys(node for node, share in shares if not share.is_identified)),
        "joint_share_of": ", ".join(dict.fromkeys(joint)),
    }
