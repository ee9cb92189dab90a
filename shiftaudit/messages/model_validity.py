"""Flaws of a model within one sample, and outcomes that fell only where there are alerts."""

from __future__ import annotations

from collections.abc import Mapping

from shiftaudit.calibration.model_validity_checks import Flaw
from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.number_format import format_number
from shiftaudit.records.parts import Figure
from shiftaudit.stats.metrics import METRICS

# Each flaw's sentence, and the metric that it quotes.
FLAWS: dict[Flaw, tuple[str, str | None]] = {
    "backwards": ("The scores run backwards: the higher they are, the lower the outcome", "auroc"),
    "chance": ("The model is no better than chance", "auroc"),
    "too low": ("The model predicts far too little", "observed_expected"),
    "too high": ("The model predicts far too much", "observed_expected"),
    "too extreme": ("The model's predictions are far too extreme", None),
    "too timid": ("The model's predictions lie far too close together", None),
}
CHECK_SCORE_DIRECTION = define_message(
    "action.check_score_direction",
    "Check that each score is for its own outcome and not for its absence, and that `event` is right.",
)
CHECK_INTENDED_USE = define_message(
    "action.check_intended_use", "Check that the model was built for this outcome and these patients."
)
UNRELATED_LABELS = define_message(
    "labels.unrelated",
    "The scores ranked the outcomes in the source, and are now no better than chance, as when labels or scores are "
    "joined to the wrong patients.",
)
CHECK_JOIN = define_message("action.check_join", "Check that each row's label, inputs and score belong to one patient.")
FELL_WITH_ALERTS = define_message(
    "alerts.fewer_outcomes",
    "Outcomes fell most among the patients with the highest scores, as they do when alerts prompt care that works.",
)
ASK_ABOUT_CARE = define_message(
    "action.ask_about_care",
    "Ask the clinical team what a high score now prompts, and check that those patients' outcomes are recorded. "
    "If that care is recorded, it belongs in the column that `treatment` names.",
)


@register_message("model.flaw")
def describe_flaw(flaw: Flaw, figures: Mapping[str, Figure | None], is_in_source: bool) -> str:
    text, name = FLAWS[flaw]
    if name and (figure := figures.get(name)):
        text += f" ({METRICS[name].title} {format_number(figure.value)})"
    return text + (". It was already wrong in the source." if is_in_source else ".")
