"""An audit of frames in memory, by the steps that the flows take, with its record as JSON holds it."""

import json
from datetime import datetime

import pytest

from shiftaudit.audit.assessment import build_assessment
from shiftaudit.audit.state import build_state
from shiftaudit.audit.timeline.window_selection import select_window
from shiftaudit.audit.window import AuditRunContext, Window
from shiftaudit.config.params import validate_model
from shiftaudit.config.sections import Analysis, Period
from shiftaudit.data import typed_cohort as steps
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import read_logged_scores
from shiftaudit.data.tables.table import Table
from shiftaudit.simulation import hospital

DEFAULTS = {"model": {"score": "risk"}, "label": "died", "graph": hospital.GRAPH, "root_causes": "never"}


def prepare_cohort(source, target, events=None, periods=({}, {}), as_of="2026-06-01", **options):
    settings, as_of = validate_model(Analysis, DEFAULTS | options, ""), datetime.fromisoformat(as_of)
    frames = {"source": source, "target": target} | ({} if events is None else {"outcomes": events})
    tables = {side: Table(frame, side, settings.files.build_format()) for side, frame in frames.items()}
    return steps.build_cohort(tables, settings, as_of, periods=[Period(**p) for p in periods], one_log=source is target)


def audit_frames(*tables, as_of="2026-06-01", **options):
    prepared = prepare_cohort(*tables, as_of=as_of, **options)
    model = prepared.settings.model
    scores = read_logged_scores(prepared.cohort.rows, model.score, model.points)
    context = Window(
        ScoredCohort.from_scores(prepared, scores.values), scores, AuditRunContext(datetime.fromisoformat(as_of))
    )
    return json.loads(build_assessment(build_state(select_window(context))).to_json())


def match_published(exact, metric):
    """Equal to a figure of the metric that was perturbed and rounded from the exact one."""
    return pytest.approx(exact, abs=2.501 * metric["precision"])


def list_codes(record):
    """The codes of a record's findings, the gravest first. `record` is the library's, or its JSON."""
    return (
        [reason["code"] for reason in record["reasons"]]
        if isinstance(record, dict)
        else [reason.code for reason in record.reasons]
    )


def get_headline_code(record):
    return list_codes(record)[0]
