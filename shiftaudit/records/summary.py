"""The little of each record that trends, histories and the index need."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import JsonValue

from shiftaudit.records.audit import AuditRecord, Trigger
from shiftaudit.records.causes import MetricResult
from shiftaudit.records.harm import WardCost
from shiftaudit.records.monitoring import When
from shiftaudit.records.parts import Part
from shiftaudit.records.provenance import BaselineChange, Incident, SnapshotOrigin
from shiftaudit.stats.metrics import get_recorded_metric

INCONCLUSIVE = ("failed", "cannot-assess")  # statuses that say nothing of what an earlier night found
LATE = timedelta(days=1)  # after its time, from which an audit is a look back and no night's own


class MetricSummary(Part):
    source: float | None
    target: float | None
    low: float | None
    high: float | None
    shares: dict[str, float | None]
    helpful: list[str]

    @classmethod
    def from_result(cls, metric: MetricResult) -> MetricSummary:
        return cls(
            source=metric.source,
            target=metric.target,
            low=metric.low,
            high=metric.high,
            shares={node: share.attribution for node, share in metric.attributions.items() if share.cause},
            helpful=[node for node, share in metric.attributions.items() if share.role == "helpful"],
        )


@dataclass(frozen=True)
class Harm:
    """The worst worsening, as a multiple of its metric's tolerance, so that sites and metrics can be ranked."""

    metric: str
    times: float


@dataclass(frozen=True)
class KeyedText:
    """`key` stays the same while only the figures in the `text` move."""

    key: str
    text: str


class Summary(Part):
    """Of an audit. `hurt` has the rules of the groups at `act`.

    `disparities` has the column and the group of each flagged disparity, if the summary is about those.
    """

    id: str
    deployment: str
    as_of: str
    created: str
    trigger: Trigger
    routine: bool
    differs: list[str]
    status: str
    causes: list[str]
    summary: str
    also: str | None
    next_step: str
    about: list[str]
    since: When | None
    harm: Harm | None
    cost: WardCost | None
    hurt: list[str]
    disparities: list[tuple[str, str]]
    remedy: KeyedText | None
    challenger: KeyedText | None
    is_too_early: bool
    stale: bool
    feed_failures: list[str]
    incident: Incident | None
    baseline: BaselineChange | None
    snapshots: dict[str, SnapshotOrigin]
    source_window: str | None
    model: str | None
    label: str | None
    metrics: dict[str, MetricSummary]

    @classmethod
    def from_record(cls, record: AuditRecord) -> Summary:
        model, ranking, challenger = record.provenance.model, record.remedies, record.challenger
        derived = {
            "harm": _find_worst_harm(record),
            "hurt": [group.rule for group in record.groups or () if group.verdict == "act"],
            "disparities": _list_reported_disparities(record),
            "remedy": KeyedText(ranking.best, ranking.advice) if ranking and ranking.best != "none" else None,
            "challenger": challenger and KeyedText(f"{challenger.label} {challenger.status}", challenger.text),
            "snapshots": record.provenance.snapshots,
            "source_window": _describe_window(record.settings.get("source")),
            "model": model and model.label,
            "label": record.settings.get("label"),
            "metrics": {name: MetricSummary.from_result(metric) for name, metric in record.metrics.items()},
        }
        return cls.model_validate({name: getattr(record, name, None) for name in cls.model_fields} | derived)

    @classmethod
    def from_unreadable_record(cls, deployment: str, audit_id: str, now: datetime) -> Summary:
        """Return a failed audit that stands for a corrupt record. An id starts with its time in UTC."""
        time = audit_id[:15] + "Z" if re.match(r"\d{8}T\d{6}", audit_id) else now.isoformat()
        given = dict.fromkeys(["as_of", "created"], datetime.fromisoformat(time).isoformat()) | {
            "id": audit_id,
            "deployment": deployment,
            "trigger": "manual",
            "routine": True,
            "status": "failed",
            "summary": f"The newest record, {audit_id}, is damaged, so its verdict is unknown.",
            "next_step": "Restore it from a backup or from its MLflow run, and audit again.",
        }
        lists: dict[str, object] = {
            name: [] for name in ("differs", "causes", "about", "hurt", "disparities", "feed_failures")
        }
        empty = {**lists, "snapshots": {}, "metrics": {}, "is_too_early": False, "stale": False}
        return cls.model_validate(dict.fromkeys(cls.model_fields) | empty | given)

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.as_of)

    @property
    def ran(self) -> datetime:
        return datetime.fromisoformat(self.created).astimezone(self.time.tzinfo)

    @property
    def is_hindsight(self) -> bool:
        return self.trigger == "backfill" or self.ran - self.time > LATE

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    def get_md5(self, side: str) -> str | None:
        return self.snapshots[side].md5 if side in self.snapshots else None

    def has_other_source(self, earlier: Summary) -> bool:
        """A window of a growing log stays the same source, although the file's hash moves."""
        if self.source_window or earlier.source_window:
            return self.source_window != earlier.source_window
        return self.get_md5("source") != earlier.get_md5("source")

    def is_repeat_of(self, earlier: Summary) -> bool:
        """Whether its finding adds nothing to the earlier one. Figures and a rule's edges move every night."""
        if (self.status, self.model, self.baseline) != (earlier.status, earlier.model, earlier.baseline):
            return False
        if self.failed:
            return self.summary == earlier.summary
        began_anew = self.since and earlier.since and self.since.low > earlier.since.high
        return self.status == "ok" or (self._named <= earlier._named and not began_anew)

    @property
    def _named(self) -> set[str]:
        conditions = [re.sub(r"(?<=[<>≤≥]) \S+$", "", part) for rule in self.hurt for part in rule.split(" and ")]
        return {*self.causes, *self.about, *conditions, *(["a dead feed"] if self.feed_failures else [])}


def _list_reported_disparities(record: AuditRecord) -> list[tuple[str, str]]:
    if not (record.reasons and (record.reasons[0].code or "").startswith("disparity.")):
        return []
    return list(dict.fromkeys((one.column, one.group) for one in record.disparities if one.flagged))


def _describe_window(source: JsonValue) -> JsonValue:
    if not isinstance(source, dict):
        return None
    return source.get("window") or (f"the last {source['last_days']} days" if source.get("last_days") else None)


def _find_worst_harm(record: AuditRecord) -> Harm | None:
    """What the scores foresee is no harm, where the audit could tell it apart."""
    metrics = record.shown_metrics
    unforeseen = {name: metric.unforeseen.value for name, metric in metrics.items() if metric.unforeseen}
    changes = unforeseen or {name: metric.change for name, metric in metrics.items()}
    found = [
        Harm(name, get_recorded_metric(name).orient_change(change) / tolerance)
        for name, change in changes.items()
        if change and (tolerance := metrics[name].tolerance) and metrics[name].verdict != "ok"
    ]
    return max((harm for harm in found if harm.times > 0), key=lambda harm: harm.times, default=None)


def select_nights(summaries: list[Summary]) -> list[Summary]:
    """The last routine audit of each day and snapshot, in order of time."""
    last = {(audit.as_of[:10], audit.get_md5("target")): audit for audit in summaries if audit.routine}
    return sorted(last.values(), key=lambda audit: (audit.time, audit.id))
