"""A cohort with its scores, from which evaluation datasets are built."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.config.sections import Analysis
from shiftaudit.data.alert_timing import build_stay_courses
from shiftaudit.data.cohort import Cohort
from shiftaudit.data.evaluation_dataset import MIN_ROWS, SCORE_INPUT, EvaluationDataset, build_samples, has_score
from shiftaudit.data.label_estimator import LabelEstimator
from shiftaudit.data.outcome_columns import describe_short_follow_up
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.score_scale import ScoreScale
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.stats.arrays import ALL_ROWS, Flags, Floats, select_optional
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients
from shiftaudit.stats.stay_courses import StayCourses

MIN_JUDGED = 50  # patients per sample, below which the normal intervals do not hold


@dataclass(frozen=True)
class ScoredCohort:
    """Every stay of a cohort, with its typed columns and one score. It has an `estimator` if labels can be hidden."""

    typed_cohort: TypedCohort
    settings: Analysis
    samples: PooledSamples
    scores: Floats
    estimator: LabelEstimator | None
    courses: StayCourses | None

    @classmethod
    def from_scores(cls, prepared: TypedCohort, scores: Floats) -> ScoredCohort:
        """`scores` has one for each of the cohort's rows."""
        prepared = prepared.match_scores(scores)
        cohort, settings = prepared.cohort, prepared.settings
        courses = build_stay_courses(cohort, scores, settings, prepared.keep)
        outcomes, scores = (cohort.source.outcomes, cohort.target.outcomes), cohort.reduce_scores(scores, prepared.keep)
        labels = np.concatenate([one.untreated_labels for one in outcomes])
        samples = build_samples(prepared.columns, cohort.source.stay_count, settings.label, labels)
        if SCORE_INPUT in prepared.graph.all_columns:
            column = scores if scores.ndim == 1 else scores.max(axis=1)
            samples = replace(samples, table=samples.table.assign(**{SCORE_INPUT: column}))
        if settings.sample_weight or outcomes[0].sample_weights is not None:
            weights = [
                np.ones(len(one.labels)) if one.sample_weights is None else one.sample_weights for one in outcomes
            ]
            samples = replace(samples, weights=np.concatenate(weights))
        estimator = LabelEstimator.from_cohort(prepared, scores) if settings.hides_labels else None
        return cls(prepared, settings, samples, scores, estimator, courses)

    def with_scores(self, scores: Floats, settings: Analysis) -> ScoredCohort:
        """Return the same stays and labels under other `scores`, one for each row, or another threshold."""
        keep = self.typed_cohort.keep
        courses = build_stay_courses(self.cohort, scores, settings, keep)
        return replace(self, settings=settings, scores=self.cohort.reduce_scores(scores, keep), courses=courses)

    @property
    def cohort(self) -> Cohort:
        return self.typed_cohort.cohort

    @property
    def graph(self) -> Graph:
        return self.typed_cohort.graph

    @property
    def scale(self) -> ScoreScale:
        return ScoreScale.from_settings(self.settings, self.typed_cohort.keep == "highest" and self.courses is not None)

    @property
    def groups(self) -> pd.DataFrame:
        return self.typed_cohort.columns.table[self.settings.subgroups]

    @property
    def labels(self) -> Floats:
        return self.cohort.labels

    @property
    def is_evaluable(self) -> Flags:
        return has_score(self.scores) & (self.estimator.is_evaluable if self.estimator else ~np.isnan(self.labels))

    @property
    def has_unlabelled_rows(self) -> bool:
        return bool((has_score(self.scores) & ~self.is_evaluable).any())

    @property
    def listed(self) -> pd.DataFrame:
        """The subgroups' columns, for the rows of the labelled dataset."""
        return self.groups[self.is_evaluable].reset_index(drop=True)

    def build_dataset(
        self, labelled: bool, rows: Flags | None = None, pseudo_outcomes: Floats | None = None
    ) -> EvaluationDataset:
        """Of all the stays or of `rows`. `pseudo_outcomes`, one for each stay, take the place of the estimator's."""
        settings, samples, gaps = self.settings, self.samples, None
        if labelled and self.estimator and pseudo_outcomes is None:
            source, target = self.estimator.source, self.estimator.target
            values, gaps = np.r_[source.values, target.values], np.r_[source.variance_gaps, target.variance_gaps]
            pseudo_outcomes = np.where(self.is_evaluable, values, np.nan)
        graph, label = self.graph, settings.label if labelled else None
        selected = ALL_ROWS if rows is None else rows
        return EvaluationDataset.from_scores(
            samples if rows is None else samples.select_rows(rows),
            graph if labelled else graph.without_columns([settings.label]),
            self.scores[selected],
            label,
            self.scale,
            select_optional(pseudo_outcomes, selected),
            select_optional(gaps, selected),
            self.courses and self.courses[selected],
        )

    def find_label_obstacle(self, sides: int = 2) -> str | None:
        """Why the labels of both samples, or of the source alone, cannot be used. It quotes no count."""
        observed = np.concatenate([sample.outcomes.untreated_labels for sample in self.cohort.sides.values()])
        is_labelled = self.is_evaluable & ~np.isnan(observed)
        binary = np.isin(observed[is_labelled], [0, 1]).all()
        for name, side in zip(("source", "target")[:sides], self.samples.sides, strict=False):
            if cause := describe_short_follow_up(self.cohort.sides[name].outcomes.follow_up, name):
                return cause
            kept = is_labelled & (self.samples.is_target == (name == "target"))
            labels, patients = observed[kept], self.samples.get_patients(kept)
            if not len(labels):
                pending = has_score(self.scores[side]).any()
                if not pending and (cause := self.cohort.sides[name].describe_future_dates(name, self.settings.time)):
                    return cause
                if self.estimator and self.estimator.is_estimable[side].any():
                    return f"No patient of the {name} is both untreated and labelled."
                return f"No row of the {name} has {'a mature label yet' if pending else 'been selected with a score'}."
            if count_patients(np.zeros(len(labels), dtype=int), 1, patients)[0] < MIN_JUDGED:
                return f"The {name} has fewer than {MIN_JUDGED} patients with a score and a label."
            if binary and count_patients(labels == 1, 2, patients).min() <= SMALL_CELL:
                lacking = "with" if labels.mean() < 0.5 else "without"
                few = "too few patients" if np.ptp(labels) else "one class only: no patient"
                return f"The {name} has {few} {lacking} the outcome."
        if (
            sides == 2
            and self.settings.horizon_days
            and self.cohort.target.outcomes.missing_share > self.settings.max_unlabelled
        ):
            return f"More than {self.settings.max_unlabelled:.0%} of the target's mature rows lack a label."
        return None

    def has_enough_rows(self, rows: Flags) -> bool:
        """Whether these rows are enough, in both samples, for a dataset without labels."""
        kept = rows & has_score(self.scores)
        counts = [count_patients(kept[side], 2, self.samples.get_patients(side))[1] for side in self.samples.sides]
        return bool(min(counts) >= MIN_ROWS)
