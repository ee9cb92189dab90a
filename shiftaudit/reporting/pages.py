"""Records as self-contained HTML pages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from shiftaudit.records.audit import Assessment, AuditRecord
from shiftaudit.records.comparison import ComparisonRecord, Matrix
from shiftaudit.records.first_validation import FirstValidation
from shiftaudit.records.monitoring import Network
from shiftaudit.records.number_format import format_number, format_percent, format_signed, join_names
from shiftaudit.records.origins import GraphDraft
from shiftaudit.records.overview import DeploymentStatus, History
from shiftaudit.records.summary import Summary, select_nights
from shiftaudit.reporting import answers, charts, index, remedies, timelines, views
from shiftaudit.reporting.matrix import describe_data, describe_matrix
from shiftaudit.stats.metrics import get_recorded_metric


@cache
def load_templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("shiftaudit.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": format_number,
        "signed": format_signed,
        "percent": format_percent,
        "listing": join_names,
    }
    environment.globals |= {
        "answers": answers,
        "charts": charts,
        "index": index,
        "timelines": timelines,
        "views": views,
        "remedies": remedies,
        "get_recorded_metric": get_recorded_metric,
    }
    return environment


def _render_page(template: str, **content: object) -> str:
    return load_templates().get_template(f"{template}.html").render(content)


def render_audit(record: AuditRecord, earlier: Sequence[Summary]) -> str:
    """`earlier` are the deployment's other audits. Those as of a later time are not shown."""
    this = Summary.from_record(record)
    audits = [*(audit for audit in earlier if audit.time <= this.time and audit.id != this.id), this]
    return _render_page("audit", r=record, status=record.status, audits=audits, nights=select_nights(audits))


def render_deployment(content: Mapping[str, object]) -> str:
    return _render_page("deployment", **content)


def build_deployment_content(
    status: DeploymentStatus, record: AuditRecord | None, audits: list[Summary], notes: list[str]
) -> dict[str, object]:
    """Return the template's variables. `record` is the latest audit's, and `notes` are what other sites add to it."""
    return {"s": status, "r": record, "audits": audits, "nights": select_nights(audits), "notes": notes}


def render_explanation(record: Assessment) -> str:
    return _render_page("assessment", r=record, status=record.verdict, audits=[], nights=[])


def render_first_validation(record: FirstValidation, subject: str, model: str | None = None) -> str:
    """`subject` names the table or the deployment. `model` is for a record that has no provenance."""
    return _render_page("first_validation", r=record, subject=subject, model=model, today=date.today())


def render_comparison(record: ComparisonRecord) -> str:
    return _render_page("comparison", r=record)


def render_draft(draft: GraphDraft) -> str:
    return _render_page("draft", d=draft)


def render_matrix(matrix: Matrix) -> str:
    return _render_page("matrix", m=matrix, headline=describe_matrix(matrix), data=describe_data(matrix))


def render_index(standings: Sequence[DeploymentStatus], network: Network, written: datetime) -> str:
    return _render_page("index", bands=index.group_into_bands(standings, network), network=network, written=written)


def render_history(
    histories: Sequence[History], written: datetime, window: str = "..", extracts: Sequence[str] = ()
) -> str:
    """`extracts` are the file names of the histories of some dates or deployments."""
    first, _, last = window.partition("..")
    return _render_page("history", histories=histories, first=first, last=last, written=written, extracts=extracts)
