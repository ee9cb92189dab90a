"""Next steps that several analyses recommend."""

from __future__ import annotations

from shiftaudit.messages.catalogue import Message, define_message, register_message

NOTHING_TO_DO = define_message("action.none", "Nothing to do.")
KEEP_WATCHING = define_message("action.keep_watching", "Read the next audits. A longer window would settle it sooner.")
CHECK_FEED = define_message("action.check_feed", "Check the data feed with whoever runs it.")
CHECK_THRESHOLD = define_message("action.check_threshold", "Check the threshold and the scores.")
CHECK_MODEL_CHANGE = define_message(
    "action.check_model_change",
    "Check that the change to the model or its feed was meant. If it was, move the baseline.",
)
CHECK_CASE_MIX = define_message(
    "action.check_case_mix", "Check that the patients really did change, and that the ward can meet the new load."
)
REVIEW_CASES = define_message(
    "action.review_cases", "Check the data feed, and review recent cases with the clinical team."
)
NO_UPDATE = "Do not retrain or recalibrate until it is known to be right."


@register_message("action.no_update")
def forbid_update(action: Message, is_about_labels: bool) -> str:
    if is_about_labels:
        return f"{action} Do not retrain or recalibrate until the labels are known to be complete."
    return f"{action} {NO_UPDATE}"
