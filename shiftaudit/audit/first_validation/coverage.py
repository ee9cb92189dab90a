"""Patients whom the model did not score, and who are therefore in none of a validation's figures."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shiftaudit.audit.findings import Finding, Kind
from shiftaudit.data.binning import LISTED_LEVELS
from shiftaudit.data.evaluation_dataset import has_score
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.messages import first_validation as messages
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients

MAX_UNSCORED_SHARE = 0.1


def find_unscored_patients(scored: ScoredCohort) -> Iterator[Finding]:
    """Name the set of patients with the largest share that lacks a score, if that is material."""
    is_unscored = ~has_score(scored.scores)
    shares = {
        name: float(is_unscored[rows].mean())
        for name, rows in _iterate_patient_sets(scored)
        if count_patients(1 * (rows & is_unscored), 2, scored.samples.patients)[1] > SMALL_CELL
    }
    if shares and max(shares.values()) > MAX_UNSCORED_SHARE:
        # A part is named only if it stands out from the whole.
        worst = max(shares, key=lambda name: shares[name] + MAX_UNSCORED_SHARE * (name == "patients"))
        yield Finding(Kind.NO_SCORES, "watch", messages.describe_unscored(worst, shares[worst]), messages.FIND_UNSCORED)


def _iterate_patient_sets(scored: ScoredCohort) -> Iterator[tuple[str, Flags]]:
    yield "patients", np.ones(len(scored.scores), dtype=bool)
    yield "patients with the outcome", scored.labels == 1
    for name, column in scored.groups.items():
        if column.nunique() <= LISTED_LEVELS:
            for value in column.dropna().unique():
                text = value if isinstance(value, str) else f"{value:g}"
                yield f"patients with {name} = {text}", (column == value).to_numpy()
