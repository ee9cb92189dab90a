"""What `remedy` returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import pandas as pd

from shiftaudit.audit.fault_diagnosis import correct_task, split_for_model
from shiftaudit.config.sections import Model
from shiftaudit.data.column_schema import ColumnSchema
from shiftaudit.data.scoring import Scorer, ScoringTask, read_logged_scores
from shiftaudit.data_quality.input_correction import InputCorrection
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.model_updates.candidates import NAMES
from shiftaudit.model_updates.gains import Outputs
from shiftaudit.model_updates.selection import UpdateSelection
from shiftaudit.notebook import render_html
from shiftaudit.records.remedies import Ranking
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import apply_formulas, list_columns
from shiftaudit.stats.metrics import METRICS, Metric


@dataclass(frozen=True)
class DeployedModel:
    """How the deployed scores of any table are had: from its column, or from the model."""

    model: Model
    scorer: Scorer | None
    task: ScoringTask
    retyping: ColumnSchema

    def compute_scores(self, frame: pd.DataFrame, correction: InputCorrection) -> Floats:
        table, (rerun, estimated) = (
            self.retyping.build_table(frame),
            split_for_model(correction, self.scorer is not None),
        )
        if self.scorer:
            scores = self.scorer.score(correct_task(replace(self.task, tables=[table], logged=None), rerun))
        else:
            scores = read_logged_scores([table], self.model.score or "", self.model.points)
        return estimated.correct_scores(
            scores.values, self.retyping.convert_columns(frame, [fault.column for fault in estimated.faults])
        )


@dataclass(frozen=True)
class Remedy:
    """The candidates' gains are exact, and `advice` quotes them as a report would."""

    _trial: UpdateSelection = field(repr=False)
    _ranking: Ranking = field(repr=False)
    _correction: InputCorrection = field(repr=False)
    _deployed: DeployedModel = field(repr=False)
    _metrics: list[Metric] = field(repr=False)

    @property
    def best(self) -> str:
        """The recommended candidate's name, or "none"."""
        return self._trial.best

    @property
    def advice(self) -> str:
        return self._ranking.advice

    @property
    def more_patients(self) -> int | None:
        """Further labelled patients that would settle a gain that is material but unclear."""
        return self._trial.more_patients

    @property
    def threshold(self) -> float | None:
        """The score from which to alert, under the recommended remedy."""
        chosen = self._trial.tried.get(self._trial.best)
        moved = chosen.update.threshold if chosen else None
        return self._trial.evaluation_set.deployed.threshold if moved is None else moved

    @property
    def formula(self) -> str | None:
        """The recommended remedy as an analyst would type it, if it is short."""
        chosen = self._ranking.candidates.get(self.best)
        return "\n".join(chosen.written) or None if chosen else None

    def to_frame(self) -> pd.DataFrame:
        """One row a candidate, from the least disruptive up: its gain, and the audit's metrics under it.

        A feed that is broken in no known way has no figures.
        """
        evaluation_set, rows = self._trial.evaluation_set, {}
        unchanged, metrics = (
            Outputs.from_predictions(evaluation_set.deployed),
            METRICS | {metric.name: metric for metric in self._metrics},
        )
        for name, tried in self._trial.tried.items():
            row: dict[str, object] = {"gain": tried.gain.value, "low": tried.gain.low, "high": tried.gain.high}
            for metric in self._ranking.candidates[name].metrics:
                row[metric] = evaluation_set.measure_metric(metrics[metric], tried.outputs).value
            if evaluation_set.deployed.threshold is not None:
                more = 1000 * (tried.outputs.alerts - unchanged.alerts)
                catches = 1000 * (evaluation_set.count_catches(tried.outputs) - evaluation_set.count_catches(unchanged))
                row |= {
                    "caught": evaluation_set.estimate_mean(catches).value,
                    "alerts": evaluation_set.estimate_mean(more).value,
                }
            rows[name] = row | {"hurts": "; ".join(tried.hurts)}
        names = [name for name in NAMES if name in rows or name == self.best]
        return pd.DataFrame([rows.get(name, {"hurts": ""}) for name in names], index=pd.Index(names, name="remedy"))

    def apply(self, table: pd.DataFrame, remedy: str | None = None) -> Floats:
        """Better scores for rows that have the inputs and the score: the recommended remedy's, or another's by name."""
        name, tried = remedy or self.best, {str(name): one for name, one in self._trial.tried.items()}
        if name not in (*tried, self.best):
            raise InputError(f"No remedy {name!r} was tried. {suggest_name(name, tried)}")
        scores = self._deployed.compute_scores(table, self._correction if name == "feed" else InputCorrection())
        formulas = tried[name].update.formulas if name in tried else {}
        return apply_formulas(formulas, scores, self._deployed.retyping.convert_columns(table, list_columns(formulas)))

    def _repr_html_(self) -> str:
        return render_html(self.advice, self.to_frame(), ())

    def __str__(self) -> str:
        return "\n".join([self.advice, self.to_frame().to_string(float_format="{:.4f}".format)])
