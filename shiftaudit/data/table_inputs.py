"""Two tables as the cohort, the typed columns and the scores of an audit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shiftaudit.config.sections import Analysis
from shiftaudit.config.windows import get_current_time
from shiftaudit.data.input_files import File, read_files
from shiftaudit.data.scoring import Scorer, Scores, read_logged_scores
from shiftaudit.data.tables.table import Table
from shiftaudit.data.typed_cohort import TypedCohort, build_cohort


@dataclass(frozen=True)
class TableInputs:
    """`scores` is None where the settings name neither a column of them nor a model."""

    tables: dict[str, Table]
    typed_cohort: TypedCohort
    scores: Scores | None
    scorer: Scorer | None

    @classmethod
    def from_files(cls, files: Mapping[str, File], settings: Analysis, scorer: Scorer | None = None) -> TableInputs:
        """Read the files, by their roles, as an audit would."""
        return cls.from_tables(read_files(files, settings), settings, scorer)

    @classmethod
    def from_tables(cls, tables: dict[str, Table], settings: Analysis, scorer: Scorer | None = None) -> TableInputs:
        """A model's inputs are the graph's, unless the settings name others."""
        if scorer and not settings.graph and not settings.inputs:
            settings = settings.model_copy(update={"inputs": scorer.find_columns(tables["source"])})
        if scorer and scorer.named is None and settings.inputs:
            ordered = settings.model.model_copy(update={"inputs": settings.inputs})
            settings = settings.model_copy(update={"model": ordered})
        prepared = build_cohort(
            {"target": tables["source"].select_rows(np.arange(0))} | tables, settings, get_current_time()
        )
        scores, model = None, settings.model
        if scorer:
            scores = scorer.score(prepared.build_scoring_task(model))
        elif model.score:
            scores = read_logged_scores(prepared.cohort.rows, model.score, model.points)
        return cls(tables, prepared, scores, scorer)
