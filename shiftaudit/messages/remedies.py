"""Model updates, their gains, and the advice on them."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.messages.actions import NO_UPDATE
from shiftaudit.messages.fairness import describe_changes
from shiftaudit.messages.feeds import describe_correction
from shiftaudit.model_updates.candidates import Name, Update
from shiftaudit.records.number_format import format_count, format_number, format_percent, join_names
from shiftaudit.records.parts import Figure
from shiftaudit.records.remedies import AlertImpact, Gains, Improvement, Ranking, RemedyResult
from shiftaudit.stats.formula import Rule
from shiftaudit.stats.metrics import METRICS, Metric, get_recorded_metric

MAX_NAMED = 3  # terms of a formula
NOTABLE = 0.01  # of a metric; pooling the folds' scores alone costs the AUROC a little
KEEP_ALERTS = (
    "Do not recalibrate or refit: outcomes fell most at high scores, and an update would remove the alerts "
    "that may be saving those patients."
)
NO_SCORES = (
    "The model gives only yes or no, so nothing of it can be updated here. Ask its maker for the scores behind that."
)
IMMATERIAL = "No remedy that was tried gains enough to be worth a change."


def describe_update(name: Name, update: Update) -> str:
    terms = dict.fromkeys(term for formula in update.formulas.values() for _, term in formula.terms)
    named = list(dict.fromkeys(term.patients if isinstance(term, Rule) else term.column for term in terms))
    if len(named) > MAX_NAMED:
        named[MAX_NAMED - 1 :] = [f"{len(named) - MAX_NAMED + 1} more"]
    titles: dict[Name, str] = {
        "none": "Change nothing",
        "feed": "Fix the feed",
        "threshold": f"Move the threshold to {update.threshold or 0:g}",
        "intercept": "Recalibrate with a new intercept",
        "slope": "Recalibrate with a new intercept and slope",
        "correction": f"Correct the scores for {', and for '.join(named)}",
        "refit": "Refit the scores on all the inputs",
    }
    has_new_threshold = update.formulas and update.threshold is not None
    return titles[name] + (f", and alert from {update.threshold:g}" if has_new_threshold else "")


def describe_unclear_gain(more_patients: int | None) -> str:
    return f"No remedy's gain is clear yet; about {more_patients:,} more labelled patients would settle it."


def advise_update(best: RemedyResult, yardstick: str, fallen_among: str | None) -> str:
    """`fallen_among` names the patients whose outcomes fell, if any did."""
    text = f"{best.title}. On held-out patients that {describe_gain(best, yardstick)}{describe_costs(best, best.hurts)}"
    return text + warn_of_lost_events(fallen_among)


def warn_of_lost_events(fallen_among: str | None) -> str:
    if fallen_among is None:
        return ""
    return (
        f" Make this change only once charts confirm that the fall in outcomes among {fallen_among} is real: "
        "events that are lost or recorded late look the same, and the change would then remove alerts that they need."
    )


def advise_feed_fix(
    faults: Sequence[Fault], metric: Metric, result: Improvement, is_estimated: bool, is_restored: bool
) -> str:
    """`result` is the metric with the `faults` corrected. `is_restored` says that it is then as in the source."""
    value = (
        f"{'about ' * is_estimated}{format_number(result.remedied, result.deployed)}, "
        f"from {format_number(result.deployed)}"
    )
    if not all(fault.is_reversible for fault in faults):
        value = f"{value}, and the true values would do better"
    else:
        value = f"back at {value}" if is_restored else f"{value}, which is still worse than in the source"
    corrections = join_names(list(map(describe_correction, faults)))
    return f"Fix the feed: with {corrections}, the {metric.name_in_text} is {value}. {NO_UPDATE}"


def combine_steps(ranking: Ranking, step: str, is_apart_from_fault: bool) -> str:
    """Return the next step of an audit whose first finding has `step`, and may have nothing to do with a data fault."""
    if ranking.reason == "feed" and not is_apart_from_fault:
        return ranking.advice
    if ranking.reason == "gain":
        return f"{ranking.advice} Before that, {step[0].lower()}{step[1:]}"
    return f"{step} {ranking.advice}"


def describe_alert_impact(impact: AlertImpact) -> str:
    def describe_model(name: str) -> str:
        caught, alerts, sensitivity, ppv = (
            getattr(part, name) for part in (impact.caught, impact.alerts, impact.sensitivity, impact.ppv)
        )
        rates = f"sensitivity {format_percent(sensitivity, 'undefined')}, PPV {format_percent(ppv, 'undefined')}"
        return f"{format_count(caught)} outcomes with {format_count(alerts)} alerts ({rates})"

    return (
        f"At a threshold of {impact.threshold:g}, per 1,000 patients it catches {describe_model('remedied')}, "
        f"where the deployed model catches {describe_model('deployed')}."
    )


def describe_gain(gains: Gains, yardstick: str) -> str:
    """To follow "it", up to the end of a sentence."""
    gain, lead = gains.gain, gains.metrics.get(yardstick)
    value, low, high = (
        format_number(end, 10 * abs(gain.value or gain.high or 0)) for end in (gain.value, gain.low, gain.high)
    )
    interval = f"a gain of {value} ({low} to {high})"
    text = f"has {interval} in net benefit"
    if lead:
        ends = f"{format_number(lead.deployed)} to {format_number(lead.remedied, lead.deployed)}"
        text = f"takes the {METRICS[yardstick].name_in_text} from {ends}, {interval}"
    if gains.at_threshold:
        return f"{text}. {describe_alert_impact(gains.at_threshold)}"
    return f"{text}. {_describe_alert_changes(gains)}" if gains.alerts else f"{text}."


def _describe_alert_changes(gains: Gains) -> str:
    """For an update that leaves so few alerts, or misses so few outcomes, that their numbers are withheld."""

    def quote_change(change: Figure | None, noun: str) -> str:
        if change is None or not change.value:
            return f"about as many {noun}"
        return f"{format_count(abs(change.value))} {'more' if change.value > 0 else 'fewer'} {noun}"

    return (
        f"Per 1,000 patients it raises {quote_change(gains.alerts, 'alerts')} than the deployed model, and catches "
        f"{quote_change(gains.caught, 'outcomes')}."
    )


def describe_costs(gains: Gains, hurts: Sequence[str]) -> str:
    """The subgroups and the losses that it clearly makes worse. Alerts' own rates trade against each other anyway."""
    text = f" It leaves patients with {join_names(hurts)} clearly worse off." if hurts else ""
    for name, shown in gains.metrics.items():
        metric = get_recorded_metric(name)
        if shown is None or metric.needs_threshold or metric.worse == "either":
            continue
        is_clear = min(metric.orient_change(end or 0) for end in (shown.change.low, shown.change.high)) > 0
        if is_clear and abs(shown.change.value or 0) >= NOTABLE * abs(shown.deployed or 0):
            ends = f"{format_number(shown.deployed)} to {format_number(shown.remedied, shown.deployed)}"
            text += f" It worsens the {metric.name_in_text} from {ends}."
    return text + describe_changes(gains.disparities)
