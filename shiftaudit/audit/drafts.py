"""A graph drafted from two tables that were read as an audit reads them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shiftaudit.data.evaluation_dataset import MIN_ROWS, build_samples
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.drafting.draft import build_draft
from shiftaudit.errors import InputError
from shiftaudit.records.origins import GraphDraft
from shiftaudit.steps import run_directly


def draft_from_tables(files: TableInputs, tiers: Sequence[Sequence[str]]) -> GraphDraft:
    prepared = files.typed_cohort
    cohort, label = prepared.cohort, prepared.settings.label
    samples = build_samples(prepared.columns, cohort.source.stay_count, label, cohort.labels)
    if min(samples.sizes) < MIN_ROWS:
        raise InputError(f"A draft needs at least {MIN_ROWS} rows on each side.")
    scores = None if files.scores is None else cohort.reduce_scores(files.scores.values, prepared.keep)
    found = run_directly(
        "the draft", build_draft, samples, None if scores is None else np.asarray(scores), label, tiers
    )
    return found.model_copy(update={"notes": prepared.notes})
