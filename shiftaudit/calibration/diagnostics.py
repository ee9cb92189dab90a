"""What the verdict needs to know of how outcomes follow the scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shiftaudit.calibration.alert_effects import has_alert_effect
from shiftaudit.calibration.expected_performance import Split, split_changes
from shiftaudit.calibration.model_validity_checks import ModelValidity, check_validity
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.stats.metrics import MISSED, Metric


@dataclass(frozen=True)
class CalibrationDiagnostics:
    """`splits` are by metric. With a threshold they include that of the outcomes missed."""

    splits: dict[str, Split]
    validity: ModelValidity = ModelValidity(None, None)
    fell_with_alerts: bool = False


def compute_diagnostics(
    dataset: EvaluationDataset, metrics: Sequence[Metric], level_tolerance: float
) -> CalibrationDiagnostics:
    """Split each change into the foreseen part and the rest, and check the model on each sample."""
    if dataset.label is None:
        return CalibrationDiagnostics(split_changes(dataset, metrics))
    splits = split_changes(dataset, [*metrics, MISSED] if dataset.predictions.has_alerts else metrics)
    validity = check_validity(dataset, level_tolerance)
    if not (validity.is_source_calibrated or validity.is_target_calibrated):
        # Scores that are not probabilities by design never reach calibration, so drift is judged against the source.
        splits = {name: replace(split, past_calibration=None) for name, split in splits.items()}
    return CalibrationDiagnostics(splits, validity, has_alert_effect(dataset))
