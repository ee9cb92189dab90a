"""The settings that select rows and labels, apart from the rest, so that the step is keyed on just these."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shiftaudit.config.fields import Filter
from shiftaudit.config.sections import Analysis, Encounters


@dataclass(frozen=True)
class Join:
    """How the table of outcomes joins the log, as the setting `outcomes` says."""

    key: str
    events_only: bool
    closed: str | None
    where: Filter


@dataclass(frozen=True)
class Rules:
    """`classes` are those with a column of scores. `from_model` says that a model scores, and may have several.

    `horizon_days` is the wait for a mature label. With follow-up there is none, and `follow_up_days` is the horizon.
    """

    label: str | None
    event: str | list[str] | None
    classes: list[str] | None
    from_model: bool
    where: Filter
    time: str | None
    zone: str
    encounters: Encounters | None
    outcomes: Join | None
    label_time: str | None
    horizon_days: float | None
    follow_up_days: float | None
    duration: str | None
    event_time: str | None
    competing_event: str | list[str] | None
    sample_weight: str | None
    label_probability: str | None
    proxy_label: str | None
    treatment: str | None
    review_key: str | None

    @classmethod
    def from_settings(cls, settings: Analysis) -> Rules:
        outcomes, model = settings.outcomes, settings.model
        return cls(
            label=settings.label,
            event=settings.event,
            classes=list(model.score) if isinstance(model.score, dict) else None,
            from_model=model.uri is not None,
            where=settings.where,
            time=settings.time,
            zone=settings.zone,
            encounters=settings.encounters,
            outcomes=Join(outcomes.key, outcomes.events_only, outcomes.closed, outcomes.where) if outcomes else None,
            label_time=settings.outcome_time,
            horizon_days=settings.maturity_days,
            follow_up_days=settings.horizon_days if settings.has_follow_up else None,
            duration=settings.duration,
            event_time=settings.event_time,
            competing_event=settings.competing_event,
            sample_weight=settings.sample_weight,
            label_probability=settings.label_probability,
            proxy_label=settings.proxy_label,
            treatment=settings.treatment,
            review_key=settings.reviews.key if settings.reviews else None,
        )

    def without_times(self) -> Rules:
        """For a source that has no times, such as the rows that a model was validated on."""
        return replace(self, time=None, label_time=self.label_time if self.outcomes else None, horizon_days=None)
