"""`sample_for_review`: which of a target's rows to label."""

from __future__ import annotations

from os import PathLike

import pandas as pd

from shiftaudit.api.inputs import Rows, Score, read_inputs
from shiftaudit.audit.review_sampling import select_for_review
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.errors import InputError
from shiftaudit.stats.graph import GraphSpec


def sample_for_review(
    source: Rows,
    target: pd.DataFrame,
    *,
    budget: int,
    label: str,
    score: Score | None = None,
    model: object = None,
    graph: GraphSpec | str | PathLike[str] | None = None,
    **settings: object,
) -> pd.DataFrame:
    """Choose the `budget` rows of `target` whose labels narrow the metrics' intervals most.

    The keywords are `explain`'s. Returns those rows under their own index, with their `label_probability`. The target's
    labels are not used. A larger `budget` with the same `seed` extends the sample, and its probabilities then replace
    the earlier ones.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> source, target = hospital.patients(4000, seed=1), hospital.patients(4000, seed=2).drop(columns="died")
        >>> len(sample_for_review(source, target, budget=300, label="died", score="risk"))
        300
    """
    if not isinstance(target, pd.DataFrame):
        raise InputError("The target must be a pandas DataFrame, so that the sample can keep its index.")
    unlabelled = target.drop(columns=label, errors="ignore").reset_index(drop=True)
    inputs = read_inputs(source, unlabelled, score, model, {"label": label, "graph": graph, **settings})
    assert inputs.scores is not None
    scored = ScoredCohort.from_scores(inputs.typed_cohort, inputs.scores.values)
    sample = select_for_review(scored, budget)
    positions = scored.cohort.target.select_stay_rows("first").frame.index[sample.is_sampled]
    return target.iloc[positions].assign(label_probability=sample.probabilities[sample.is_sampled])
