"""Which of the suspected input faults are real, and the scores with those corrected."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shiftaudit.calibration.curve import predict_risks
from shiftaudit.data.evaluation_dataset import SCORE_INPUT, EvaluationDataset
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores, ScoringTask
from shiftaudit.data.tables.cells import normalize_text
from shiftaudit.data_quality.input_correction import InputCorrection, fit_correction
from shiftaudit.data_quality.input_faults import COMMON, Fault, detect_faults
from shiftaudit.model_updates.gains import EvaluationSet, Outputs
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Z95
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import Predictions

Rescore = Callable[[ScoringTask], Scores]

MAX_ROWS = 20_000  # rows per sample
GROSS_FACTOR = 3  # by which patients hardly ever differ
REFUTED = -3.0  # standard errors of the correction's gain
SAME_SCORE = 0.01  # relative


def confirm_faults(dataset: EvaluationDataset, metrics: list[Metric]) -> InputCorrection:
    """Find the faulty columns that affect the scores. Outcomes can show that the patients changed instead."""
    dataset = dataset.select_rows(dataset.samples.draw_subsample(MAX_ROWS))
    samples = replace(
        dataset.samples, table=dataset.samples.table.drop(columns=[dataset.label, SCORE_INPUT], errors="ignore")
    )
    faults = [fault for fault in detect_faults(samples.representative_rows) if dataset.label or fault.is_sure]
    if not faults:
        return InputCorrection()
    correction = fit_correction(samples, dataset.predictions, faults)
    if dataset.label is None:
        return correction
    evaluation_set = EvaluationSet.from_target(samples, dataset.predictions, metrics)
    calibrate = partial(_calibrate_scores, dataset.predictions[samples.sides[0]], evaluation_set)
    unconfirmed = tuple(fault for fault in correction.faults if fault.kind == "lost" and not fault.is_sure)
    real = [
        fault
        for fault in correction.faults
        if fault not in unconfirmed and _is_confirmed(fault, correction, evaluation_set, calibrate)
    ]
    return replace(correction.with_faults(real), unconfirmed=unconfirmed)


def _calibrate_scores(source: Predictions, evaluation_set: EvaluationSet, scores: Floats) -> Outputs:
    """Apply the source's calibration curve. Without it, a fault that lowers scores which were too high is a gain."""
    outputs = Outputs.from_predictions(replace(evaluation_set.deployed, score=scores))
    if source.kind != "probability":
        return outputs
    return replace(outputs, scores=predict_risks(source, scores))


def _is_confirmed(
    fault: Fault, correction: InputCorrection, evaluation_set: EvaluationSet, calibrate: Callable[[Floats], Outputs]
) -> bool:
    """If the patients changed, the scores were right and the correction lowers performance."""
    if fault.is_sure and not fault.is_reversible:
        return True
    logged = evaluation_set.deployed.score
    corrected = correction.with_faults([fault]).correct_scores(logged, evaluation_set.samples.table)
    gain = evaluation_set.measure_gain(calibrate(corrected)) - evaluation_set.measure_gain(calibrate(logged))
    if not fault.is_sure:
        return gain.value > (Z95 if fault.is_stray else 1) * gain.error
    is_gross = max(fault.factor, 1 / fault.factor) >= GROSS_FACTOR
    return gain.value > (REFUTED * gain.error if is_gross else 0)


def find_respellings(scored: ScoredCohort, scores: Floats, rescore: Rescore | None) -> list[Fault]:
    """The audit reads past case and spacing, but a model gets the cells as they are. `scores` are for its rows."""
    if rescore is None:
        return []
    task = scored.typed_cohort.build_scoring_task(scored.settings.model)
    faults = list(_iterate_respellings(task, scored.samples.table.select_dtypes("category").columns))
    if not faults:
        return []
    differs = ~np.isclose(rescore(correct_task(task, faults)).values, scores, rtol=SAME_SCORE, equal_nan=True)
    return faults if differs[len(task.tables[0]) :].mean() >= COMMON / 2 else []


def _iterate_respellings(task: ScoringTask, names: Sequence[str]) -> Iterator[Fault]:
    for name in names:
        before, after = (table[name].values.value_counts(normalize=True) for table in task.tables)
        if before.index.inferred_type == after.index.inferred_type == "string":
            spellings = dict(zip(normalize_text(before.index.to_series())[::-1], before.index[::-1], strict=True))
            is_respelled = (
                ~after.index.isin(before.index) & normalize_text(after.index.to_series()).isin(spellings).to_numpy()
            )
            if after[is_respelled].sum() >= COMMON:
                yield Fault(name, "respelled", spellings=tuple(spellings.items()), is_sure=True)


def split_for_model(correction: InputCorrection, can_run: bool) -> tuple[list[Fault], InputCorrection]:
    """Return the faults that are corrected by running the model again, and a correction that estimates the others."""
    rerun = [fault for fault in correction.faults if can_run and fault.kind in ("unit", "respelled")]
    return rerun, correction.with_faults(fault for fault in correction.faults if fault not in rerun)


def compute_corrected_scores(scored: ScoredCohort, correction: InputCorrection, rescore: Rescore | None) -> Floats:
    """Return each stay's score with the inputs corrected."""
    (rerun, estimated), scores = split_for_model(correction, rescore is not None), scored.scores
    if rerun and rescore:
        task = correct_task(scored.typed_cohort.build_scoring_task(scored.settings.model), rerun)
        scores = scored.cohort.reduce_scores(rescore(task).values, scored.typed_cohort.keep)
    source, target = scored.samples.sides
    return np.concatenate([scores[source], estimated.correct_scores(scores[target], scored.samples.table[target])])


def correct_task(task: ScoringTask, faults: Sequence[Fault]) -> ScoringTask:
    """Return `task` with its last table corrected. A column of integers in the first table stays one."""
    first, last = task.tables[0], task.tables[-1]
    for fault in faults:
        cells = last[fault.column]
        values = fault.restore_values(pd.Series(cells.numbers.values) if fault.kind == "unit" else cells.values)
        is_whole = (
            fault.kind == "unit" and len(task.tables) > 1 and not np.nansum(first[fault.column].numbers.values % 1)
        )
        last = last.with_column(fault.column, (values.round() if is_whole else values).array)
    return replace(task, tables=[*task.tables[:-1], last])
