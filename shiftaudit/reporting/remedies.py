"""The ranking of remedies as rows of text, for the page and the terminal alike."""

from __future__ import annotations

from shiftaudit.records.fairness import DisparityChange
from shiftaudit.records.number_format import ABSENT, format_count, format_number, format_signed, join_names
from shiftaudit.records.parts import Figure
from shiftaudit.records.remedies import Ranking, RemedyResult
from shiftaudit.stats.metrics import METRICS, get_recorded_metric

KEY = (
    "From the least disruptive up; → marks the choice. Each is measured on patients who played no part in fitting it, "
    "with 95% intervals."
)
SHORT = {
    "none": "Nothing",
    "feed": "Fix the feed",
    "threshold": "New threshold",
    "intercept": "New intercept",
    "slope": "Intercept and slope",
    "correction": "Correction",
    "refit": "Refit",
}
UNSTABLE = "No update from the inputs is advised: fitted on the earlier patients, one does harm on the newest."


def build_table(ranking: Ranking) -> list[list[str]]:
    """A heading, and a row for each candidate."""
    first = ranking.candidates["none"]
    metrics = [name for name, shown in first.metrics.items() if shown and not (first.alerts and name == "alert_rate")]
    yardstick = METRICS[ranking.yardstick].name_in_text
    heading = [
        "Remedy",
        f"Gain in {yardstick}",
        *(get_recorded_metric(name).title.replace("Observed/expected", "O/E") for name in metrics),
    ]
    heading += ["Caught per 1,000", "Alerts per 1,000"] if first.alerts else []
    like = max(abs(one.gain.value or 0) for one in ranking.candidates.values()) or None
    rows = []
    for name, one in ranking.candidates.items():
        keeps_scores = name == "none" or (name == "threshold" and ranking.yardstick != "net_benefit")
        row = [
            ("→ " if name == ranking.best else "") + SHORT[name],
            "" if keeps_scores else _format_gain(one.gain, like),
        ]
        row += [_format_metric(one, metric) for metric in metrics]
        if first.alerts:
            row += [
                "" if name == "none" else format_count(more.value if more else None, "+")
                for more in (one.caught, one.alerts)
            ]
        rows.append(row)
    if ranking.best not in ranking.candidates:
        rows.insert(1, [f"→ {SHORT[ranking.best]}", "not measured", *[""] * (len(heading) - 2)])
    return [heading, *rows]


def _format_gain(gain: Figure, like: float | None) -> str:
    like = like and 10 * like
    return f"{format_signed(gain.value, like)} ({format_signed(gain.low, like)} to {format_signed(gain.high, like)})"


def _format_metric(one: RemedyResult, metric: str) -> str:
    shown = one.metrics[metric]
    return format_number(shown.remedied, shown.deployed) if shown else ABSENT


def list_cautions(ranking: Ranking) -> list[str]:
    """What each remedy does to the disparities, and which groups are hurt by one that helps overall."""
    unstable = [UNSTABLE] if any(one.fails_later for one in ranking.candidates.values()) else []
    changed = [
        f"{SHORT[name]}: {'; '.join(map(_describe_disparity, one.disparities))}."
        for name, one in ranking.candidates.items()
        if one.disparities and name != "none"
    ]
    return (
        unstable
        + changed
        + [
            f"{SHORT[name]} clearly leaves patients with {join_names(one.hurts)} worse off."
            for name, one in ranking.candidates.items()
            if one.hurts and (one.gain.value or 0) > 0
        ]
    )


def _describe_disparity(one: DisparityChange) -> str:
    ratios = " → ".join(
        ABSENT if ratio is None else f"{ratio:g}" for ratio in (one.deployed, one.other.value if one.other else None)
    )
    state = "flagged" if one.is_flagged else "no longer flagged"
    return f"{METRICS[one.metric].name_in_text} ratio of {one.column} = {one.group}: {ratios}, {state}"


def get_formula(ranking: Ranking) -> list[str]:
    return ranking.candidates[ranking.best].written if ranking.best in ranking.candidates else []
