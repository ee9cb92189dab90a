"""A challenger's trial on later patients."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.remedies import describe_costs, describe_gain
from shiftaudit.records.remedies import Gains

CAVEATS = {
    "noise": " That gain is not yet clear.",
    "net benefit": " So far that lowers net benefit.",
    "finding": " That gain may come from the finding about the data or the care, so do not switch yet.",
}


def describe_wait(label: str) -> str:
    return f"The challenger {label} awaits enough labelled patients who came after it."


def describe_trial(
    label: str, row_count: int | None, gains: Gains, yardstick: str, hurts: Sequence[str], threshold: float | None
) -> str:
    text = f"On {row_count:,} later patients, {label} {describe_gain(gains, yardstick)}{describe_costs(gains, hurts)}"
    return text + (f" It must alert from {threshold:g}." if threshold is not None and not gains.at_threshold else "")


def advise_switch(trial: str) -> str:
    return f"Switch to the challenger, and then move the baseline. {trial}"
