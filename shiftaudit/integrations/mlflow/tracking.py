"""Logging records to MLflow: an experiment a deployment, and a run an audit."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shiftaudit.errors import AuditError
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.run_entries import (
    Entry,
    LoggedRecord,
    build_entry,
    build_model_entries,
)
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.causes import MetricResult
from shiftaudit.records.comparison import ComparisonRecord
from shiftaudit.records.first_validation import FirstValidationRecord
from shiftaudit.records.provenance import Stored
from shiftaudit.storage.archive import Archive, read_record
from shiftaudit.storage.workspace import Workspace, to_slug

LONGEST_NAME, LONGEST_TAG, LONGEST_PARAM = 250, 5000, 6000  # characters, within MLflow's limits


def log_pending(workspace: Workspace, logged: dict[str, str]) -> None:
    """Log every record that MLflow has not had yet, which includes those from while it was down.

    Each one's id is added to `logged`, with its run's address within MLflow's UI.
    """
    problems = []
    with workspace.get_lock("mlflow-runs"):
        try:
            store = mlflow_store.get_client(workspace)
            store.search_experiments(max_results=1)
        except Exception as error:
            raise AuditError(
                f"{mlflow_store.describe_failure(workspace, error)} The next run logs what it missed."
            ) from error
        for mark, directory in Archive(workspace).list_unlogged().items():
            try:
                for record in _read_records(directory):
                    logged[directory.name] = _log_record(workspace, store, record, directory)
                mark.unlink()
            except AuditError as error:
                problems.append(str(error))
            except Exception as error:
                problems.append(
                    f"{directory.parent.name}: "
                    f"{mlflow_store.describe_failure(workspace, error)} The next run tries again."
                )
    if problems:
        raise AuditError(" ".join(dict.fromkeys(problems)))


def _read_records(directory: Path) -> Iterator[LoggedRecord]:
    yield from (read_record(path, AuditRecord) for path in directory.glob("audit.json"))
    yield from (read_record(path, ComparisonRecord) for path in directory.glob("comparison.json"))
    yield from (read_record(path, FirstValidationRecord) for path in directory.glob("first_validation.json"))


def _log_record(workspace: Workspace, store: Any, record: LoggedRecord, directory: Path) -> str:
    experiment = mlflow_store.ensure_experiment(workspace, store, record.deployment)
    # A run that was cut short is logged again whole. Its artifacts come first, so that a store which keeps refusing
    # them costs one empty run, which every later attempt reuses.
    runs = store.search_runs([experiment], f"tags.audit_id = '{record.id}'")
    reusable = [run.info.run_id for run in runs if not run.data.params and not run.data.metrics][:1]
    for run in (run for run in runs if run.info.run_id not in reusable):
        store.delete_run(run.info.run_id)
    entry = build_entry(record)
    run_id, time = reusable[0] if reusable else _create_run(store, experiment, record, entry), _to_milliseconds(entry)
    for path in directory.iterdir():
        text = path.read_text(encoding="utf-8")
        store.log_text(run_id, _remove_links(text) if path.suffix == ".html" else text, path.name)
    _log_entry(store, run_id, record, entry)
    if record.validation:
        store.log_text(run_id, record.validation.to_json(), "validation.json")
    if isinstance(record, ComparisonRecord):
        for child in build_model_entries(record, run_id):
            _log_entry(store, child_id := _create_run(store, experiment, record, child), record, child)
            store.set_terminated(child_id, end_time=_to_milliseconds(child))
    store.set_terminated(run_id, "FAILED" if isinstance(record, AuditRecord) and record.failure else "FINISHED", time)
    return f"#/experiments/{experiment}/runs/{run_id}"


def _remove_links(page: str) -> str:
    """MLflow shows a page in a frame with no address, where following any link leaves the frame blank."""
    return re.sub(r"<nav>.*?</nav>|</?a\b[^>]*>", "", page, flags=re.DOTALL)


def _to_milliseconds(entry: Entry) -> int:
    return round(entry.time.timestamp() * 1000)


def _create_run(store: Any, experiment: str, record: Stored, entry: Entry) -> str:
    model = entry.model
    about = {"audit_id": record.id, "deployment": record.deployment, "as_of": record.as_of, "mlflow.user": record.by}
    tags = {**about, **entry.tags}
    if model:
        tags |= {"registered_model": model.name, "model_version": model.version}
    texts = {key: str(value)[:LONGEST_TAG] for key, value in tags.items() if value}
    return str(store.create_run(experiment, _to_milliseconds(entry), texts, entry.name[:LONGEST_NAME]).info.run_id)


def _log_entry(store: Any, run_id: str, record: Stored, entry: Entry) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param

    model, snapshots, time = entry.model, record.provenance.snapshots, _to_milliseconds(entry)
    params = {**record.settings, **entry.settings, "code": record.provenance.code}
    for part, origin in [*snapshots.items(), ("model", model)]:
        params |= {f"{part}.{key}": value for key, value in origin or ()}
    numbers = {key: value for key, value in entry.numbers.items() if value is not None}
    on_model = _log_on_model(store, run_id, record, entry)
    store.log_batch(
        run_id,
        [Metric(key, value, time, 0) for key, value in numbers.items() if key not in on_model],
        [
            Param(key, (value if isinstance(value, str) else json.dumps(value))[:LONGEST_PARAM])
            for key, value in params.items()
            if value not in (None, [], {})
        ],
    )
    datasets = [
        DatasetInput(
            Dataset(origin.path, origin.md5, "dvc", origin.model_dump_json()), [InputTag("mlflow.data.context", side)]
        )
        for side, origin in snapshots.items()
    ]
    store.log_inputs(run_id, datasets, [LoggedModelInput(model.model_id)] if model and model.model_id else None)
    if entry.metrics:
        store.log_text(run_id, _format_coalition_table(entry.metrics), "coalitions.csv")


def _log_on_model(store: Any, run_id: str, record: Stored, entry: Entry) -> set[str]:
    """The values in the target or in a validation alone, since a model's page loads all that it was ever given.

    Returns their keys.
    """
    from mlflow.entities import Metric
    from mlflow.exceptions import MlflowException

    model, table = entry.model, record.provenance.target or record.provenance.source
    keys = [key for key in entry.numbers if key.partition("/")[2] in ("target", "validation")]
    values = {key: value for key in keys if (value := entry.numbers[key]) is not None}
    if not (model and model.model_id and values):
        return set()
    about = {"model_id": model.model_id} | ({"dataset_name": table.path, "dataset_digest": table.md5} if table else {})
    try:
        store.log_batch(
            run_id, [Metric(key, value, _to_milliseconds(entry), 0, **about) for key, value in values.items()]
        )
    except MlflowException:  # The model was logged to another store, or is not ours to write to.
        return set()
    return set(values)


def _format_coalition_table(metrics: dict[str, MetricResult]) -> str:
    """A column for each node, 1 where it takes the target's mechanism. Slugs keep names from acting as formulas."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["metric", *map(to_slug, next(iter(metrics.values())).attributions), "value"])
    for name, metric in metrics.items():
        writer.writerows([name, *members, value] for members, value in (metric.coalitions or {}).items())
    return text.getvalue()
