"""Alerts: their net benefit, the outcomes that they catch, and how long and how often stays are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.messages.causes import describe_causes
from shiftaudit.records.alerts import AlertTimingResult
from shiftaudit.records.number_format import join_names
from shiftaudit.records.parts import Compared

NOTABLE_CHANGE = 0.1  # of the stays' length
CHECK_DECISION = define_message(
    "action.check_decision",
    "Review the threshold with the clinical team. If it stands for another risk, set `threshold_risk`.",
)
CHECK_SCHEDULE = define_message(
    "action.check_schedule",
    "Check that the stays' length and the schedule of scoring really changed. If so, choose the threshold again with "
    "`shiftaudit validate`, and move the baseline.",
)
IS_RANKING = "A stay's highest score ranks patients but is no probability, so its calibration is not judged."


@register_message("alerts.no_net_benefit")
def describe_net_harm(better_policies: Sequence[str], risk: float | None) -> str:
    return (
        f"The alerts have less net benefit than alerting for {' or for '.join(better_policies)}, if one is worth its "
        f"cost from a risk of {risk:g} (the setting `threshold_risk`)."
    )


@register_message("alerts.fewer_caught")
def describe_detection_loss(metrics: Mapping[str, Compared | None], causes: Sequence[str], origin: str | None) -> str:
    """`origin` says what changed in the main cause, where that is known."""

    def quote_change(name: str, template: str) -> str:
        found = metrics.get(name)
        return template.format(found.target.value, found.source.value) if found and found.change.low is not None else ""

    return "".join(
        [
            quote_change("sensitivity", "The model now warns of {:.0%} of the outcomes, against {:.0%} in the source"),
            quote_change("alert_rate", ", and alerts for {:.0%} of patients, against {:.0%}"),
            "." if origin else f"{describe_causes(causes)}.",
            quote_change("lead_time", " Its warnings come a median of {:g} hours ahead, against {:g}."),
            f" The largest change in its inputs: {origin}" if origin else "",
        ]
    )


@register_message("alerts.exposure")
def describe_exposure_change(timing: AlertTimingResult) -> str:
    (hours, new_hours), (interval, new_interval) = timing.stay_hours, timing.interval_hours
    is_notable = abs(new_hours - hours) > NOTABLE_CHANGE * hours
    changes = [f"for a median of {new_hours:g} hours, against {hours:g}"] * is_notable
    changes += [f"every {new_interval:g} hours, against {interval:g}"] * (interval != new_interval)
    return (
        f"Stays are now scored {join_names(changes or ['for other lengths of time'])}. That explains "
        f"{timing.exposure_share:.0%} of the change in the highest scores of patients without the outcome."
    )


def describe_kept_score(keep: str) -> str:
    return (
        f"Sensitivity, PPV and net benefit are those of each stay's {keep} score alone, but lead time and alert burden "
        "count every alert. To count every alert in all of them, set `encounters.keep` to highest."
    )


MISSING_ONSETS = (
    "Many stays with the outcome have no onset. None of their scores is cut off, which flatters the model if some came "
    "after the onset, and they are not in the lead time."
)
