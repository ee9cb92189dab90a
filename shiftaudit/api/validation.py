"""`validate`: one table in, the model's performance on it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from shiftaudit.api.explanation import SavedRecord
from shiftaudit.api.inputs import Rows, Score, read_inputs
from shiftaudit.audit.first_validation.report import ValidationResult, validate_source
from shiftaudit.calibration.decision_curve import estimate_treat_all, list_risks, set_risk
from shiftaudit.fairness.disparities import Disparity
from shiftaudit.records.first_validation import FirstValidation
from shiftaudit.records.parts import Verdict
from shiftaudit.reporting.first_validation import format_first_validation
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS, RowLoss
from shiftaudit.stats.predictions import BINARY


@dataclass(frozen=True, repr=False)
class Validation(SavedRecord):
    """Its attributes are exact. Its text, page and JSON, and `published`, have passed disclosure control."""

    _result: ValidationResult

    @property
    def metrics(self) -> dict[str, Estimate]:
        """By name, each with its `value`, `low` and `high`."""
        return self._result.metrics

    @property
    def disparities(self) -> list[Disparity]:
        """Each group of the `subgroups` against its reference, for each metric."""
        return self._result.disparities

    @property
    def published(self) -> FirstValidation:
        return self._result.record

    @property
    def verdict(self) -> Verdict:
        return self.published.verdict

    @property
    def summary(self) -> str:
        return self.published.summary

    @property
    def more_patients(self) -> int | None:
        """Further patients that would settle what is unclear."""
        return self.published.more_patients

    def compute_decision_curve(self, risks: Sequence[float] | None = None) -> pd.DataFrame:
        """Return the net benefit of the model, with its interval, and of treating everyone, at each threshold risk."""
        dataset, rows = self._result.dataset, {}
        defaults = list_risks(dataset.predictions) if dataset.predictions.kind in BINARY else []
        for risk in risks if risks is not None and defaults else defaults:
            at_risk = set_risk(dataset, risk)
            model = at_risk.estimate_sample(METRICS["net_benefit"], 0)
            rows[risk] = model.value, model.low, model.high, estimate_treat_all(at_risk).value
        return pd.DataFrame.from_dict(rows, "index", columns=["model", "low", "high", "treat_all"]).rename_axis("risk")

    def to_json(self) -> str:
        return self.published.to_json()

    def to_html(self) -> str:
        from shiftaudit.reporting.pages import render_first_validation

        return render_first_validation(self.published, "one table")

    def __repr__(self) -> str:
        return "\n".join([f"Validation: {self.verdict}", *format_first_validation(self.published)])


def validate(
    table: Rows,
    *,
    label: str | None = None,
    score: Score | None = None,
    model: object = None,
    metrics: Sequence[str | RowLoss] | None = None,
    independent_censoring: bool = False,
    **settings: object,
) -> Validation:
    """Judge a model on one table of rows that it was not trained on. The keywords are `explain`'s.

    With `independent_censoring`, censored rows are allowed for by Kaplan-Meier weights, as in most publications. By
    default, dropout may depend on the score and the inputs.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> found = validate(hospital.patients(8000, seed=1, excess=0.8), label="died", score="risk", threshold=0.25)
        >>> found.verdict, found.metrics["observed_expected"].low > 1.25
        ('watch', True)
    """
    inputs = read_inputs(table, None, score, model, {"label": label, "graph": None, "metrics": metrics, **settings})
    assert inputs.scores is not None
    return Validation(validate_source(inputs.typed_cohort, inputs.scores, independent_censoring))
