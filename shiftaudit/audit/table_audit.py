"""An audit of two files, with no workspace and no servers."""

from __future__ import annotations

from shiftaudit.audit.assessment import build_assessment
from shiftaudit.audit.data_check import check_data
from shiftaudit.audit.state import build_state
from shiftaudit.audit.timeline.window_selection import select_window
from shiftaudit.audit.window import AuditRunContext, Window
from shiftaudit.config.windows import get_current_time
from shiftaudit.data.metric_selection import select_metrics
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.records.audit import Assessment
from shiftaudit.records.data_check import DataCheck
from shiftaudit.steps import limit_blas_threads


def check_tables(files: TableInputs) -> DataCheck:
    """Whatever would stop an audit of these files stops this too."""
    if files.scores:
        scored = ScoredCohort.from_scores(files.typed_cohort, files.scores.values)
        labelled = bool(scored.settings.label) and scored.find_label_obstacle() is None
        select_metrics(scored.settings, scored.build_dataset(labelled))
    return check_data(files.tables, files.typed_cohort, files.scores)


def build_window(files: TableInputs) -> Window:
    """Of all the rows."""
    assert files.scores is not None
    scored, occasion = (
        ScoredCohort.from_scores(files.typed_cohort, files.scores.values),
        AuditRunContext(get_current_time(), live=False, is_of_files=True),
    )
    return Window(scored, files.scores, occasion, rescore=files.scorer.score if files.scorer else None)


def assess_tables(files: TableInputs) -> Assessment:
    with limit_blas_threads():
        return build_assessment(build_state(select_window(build_window(files)), use_threads=True))
