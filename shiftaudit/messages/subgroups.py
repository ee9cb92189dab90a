"""Subgroups whose outcomes depart from their scores."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.messages.causes import describe_causes
from shiftaudit.records.parts import Figure
from shiftaudit.subgroups.discovery import SubgroupResult

REVIEW_SUBGROUP = define_message(
    "action.review_subgroup", "Review these patients' care, and how their data and outcomes are recorded."
)


@register_message("subgroup.ranking")
def describe_ranking_loss(group: SubgroupResult, causes: Sequence[str], is_certain: bool, has_threshold: bool) -> str:
    how, may = "without an alert" if has_threshold else "with low scores", "" if is_certain else "may "
    return f"Among {group.effect.rule.patients}, outcomes {may}now come {how} far more often{describe_causes(causes)}."


@register_message("subgroup.calibration")
def describe_miscalibration(
    group: SubgroupResult, effect: Figure | None, causes: Sequence[str], is_certain: bool, outcome_class: str | None
) -> str:
    effect_test, of_class = group.effect, f" of {outcome_class}" if outcome_class else ""
    details = f"{_describe_effect(group, effect)}{describe_causes(causes)}"
    who = f"for {effect_test.rule.patients}"
    if effect_test.trend:
        who += f", and more so the further {effect_test.trend.column} goes"
    if group.is_short_of_scores:
        verb, direction = "are now" if is_certain else "may now be", "commoner" if effect_test.effect > 0 else "rarer"
        return f"Outcomes{of_class} {verb} {direction} than in the source {who}, at the same scores{details}."
    verb = "always predicted" if group.history == "old" else "now predicts" if is_certain else "may now predict"
    history = " It already did in the source, by less." if group.history == "worsened" else ""
    return f"The model {verb} too {'little' if effect_test.effect > 0 else 'much'}{of_class} {who}{details}.{history}"


def describe_growth(source_share: float, target_share: float) -> str:
    return f" They are now {target_share:.0%} of the patients, from {source_share:.0%}."


def _describe_effect(group: SubgroupResult, effect: Figure | None) -> str:
    if effect is None:
        return ""
    name = "difference" if group.unit else "odds ratio"
    return f" ({name} {effect.value:g}, {effect.low:g} to {effect.high:g}, against other patients)".replace("-", "−")
