"""Logging a remedy as an MLflow model that stands alone."""

from __future__ import annotations

import inspect
import io
import re
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import MISSING
from shiftaudit.data.features import Feature
from shiftaudit.data.model_inputs import build_model_input, get_missing_value
from shiftaudit.data.scoring import SURVIVAL_METHOD, Scorer, ScoringTask
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.model_files import FITTED, LIBRARY_FLAVORS, load_logged
from shiftaudit.records.provenance import Fitted
from shiftaudit.stats import formula
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import Formula, Rule
from shiftaudit.storage.workspace import Workspace

ALIAS = "challenger"
EXAMPLES = "*input_example*"  # files in which MLflow keeps rows that a model was logged with
MLFLOW_REQUIREMENT = r"(?i)mlflow(-skinny|-tracing)?(?![\w.-])"
DIFFERING = 0.005  # of the rows; a cell such as `<0.5`, or one on a rule's edge, may be read otherwise


@dataclass(frozen=True)
class RemedyArtifact:
    """What to log. `deployed` is the URI of the model whose scores it corrects, or else they are in `score_columns`.

    `task` holds the target's rows; `before` and `after` are their scores in the audit.
    """

    formulas: dict[int, Formula]
    deployed: str | None
    score_columns: list[str]
    task: ScoringTask
    before: Floats
    after: Floats
    fitted: Fitted
    description: str


def register_remedy(workspace: Workspace, name: str, artifact: RemedyArtifact) -> str:
    """Log the model, check that it gives the audit's own scores, and only then register it. Returns its URI."""
    import mlflow

    store = mlflow_store.get_client(workspace)
    fitted = artifact.fitted
    links = {"audit_id": fitted.audit_id, "deployment": fitted.deployment}
    audits = mlflow_store.ensure_experiment(workspace, store, fitted.deployment)
    for run in store.search_runs([audits], f"tags.audit_id = '{fitted.audit_id}'"):
        links["audit_run_id"] = run.info.run_id
    experiment = mlflow_store.ensure_experiment(workspace, store, "models")
    with (
        TemporaryDirectory(dir=workspace.get_private_directory("scratch")) as directory,
        mlflow.start_run(experiment_id=experiment, run_name=name, tags=links),
        redirect_stderr(io.StringIO()),
    ):
        logged = mlflow.pyfunc.log_model(name="model", **_build_log_arguments(artifact, Path(directory)))
        _verify_scores(logged.model_uri, artifact)
        added = mlflow.register_model(logged.model_uri, name, tags=links)
    store.update_model_version(name, added.version, artifact.description)
    store.set_registered_model_alias(name, ALIAS, added.version)
    return f"models:/{name}/{added.version}"


def _build_log_arguments(artifact: RemedyArtifact, directory: Path) -> dict[str, object]:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    task, (table,) = artifact.task, artifact.task.tables
    terms = [term for one in artifact.formulas.values() for _, term in one.terms]
    own = list(dict.fromkeys([*artifact.score_columns, *formula.list_columns(artifact.formulas)]))
    conditions = [condition for term in terms if isinstance(term, Rule) for condition in term.conditions]
    cells = {name: build_model_input(Feature(name), [table[name]])[0] for name in own}
    outputs = ["score"] if artifact.after.ndim == 1 else list(map(str, task.classes or ()))
    settings: dict[str, object] = {
        "formulas": {str(index): _to_lists(asdict(one)) for index, one in artifact.formulas.items()},
        "score_columns": artifact.score_columns,
        "categories": sorted(
            {one.column for one in conditions if isinstance(one.value, str) or table[one.column].numbers.unread.any()}
        ),
        "missing": {name: sorted({*MISSING, *map(str.casefold, table.form.list_missing_values(name))}) for name in own},
        "outputs": outputs,
    }
    requirements = [f"{library}=={version(library)}" for library in ("mlflow", "numpy", "pandas")]
    artifacts = {}
    if artifact.deployed:
        scorer, artifacts["deployed"] = load_logged(artifact.deployed), _copy_model(artifact.deployed, directory)
        (frame,) = scorer.build_frames(task)
        cells |= dict(frame.items())
        settings |= _describe_call(scorer, frame, artifact.before, artifacts["deployed"])
        settings["text_gaps"] = {
            feature.name: get_missing_value(feature.known or ())
            for feature in scorer.list_features(task)
            if feature.name in frame and pd.api.types.is_string_dtype(frame[feature.name].dtype)
        }
        requirements = _merge_requirements(Path(artifacts["deployed"]), requirements)
    inputs = Schema([ColSpec(_choose_column_type(column), name) for name, column in cells.items()])
    (directory / "remedy.py").write_text(_build_source(), encoding="utf-8")
    return {
        "python_model": str(directory / "remedy.py"),
        "model_config": settings,
        "artifacts": artifacts or None,
        "signature": ModelSignature(inputs, Schema([ColSpec("double", name) for name in outputs])),
        "pip_requirements": requirements,
        "metadata": {FITTED: artifact.fitted.model_dump()},
    }


def _to_lists(value: Any) -> Any:
    """With lists for tuples, since MLflow keeps a model's settings as YAML."""
    if isinstance(value, dict):
        return {key: _to_lists(item) for key, item in value.items()}
    return list(map(_to_lists, value)) if isinstance(value, tuple | list) else value


def _build_source() -> str:
    from shiftaudit.integrations.mlflow import remedy_model

    model = re.sub(r"(?m)^from (__future__|shiftaudit)\b.*\n", "", inspect.getsource(remedy_model))
    return f"{inspect.getsource(formula)}\n\n{model}\n\nmlflow.models.set_model(RemediedModel())\n"


def _copy_model(uri: str, directory: Path) -> str:
    import mlflow

    (directory / "deployed").mkdir()
    copy = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(directory / "deployed")))
    for example in copy.rglob(EXAMPLES):
        example.unlink()
    saved: Any = mlflow.models.Model.load(str(copy))
    saved.saved_input_example_info = None
    saved.save(str(copy / "MLmodel"))
    return str(copy)


def _describe_call(scorer: Scorer, frame: pd.DataFrame, scores: Floats, copy: str) -> dict[str, object]:
    """How the audit called the deployed model, and which columns of its answer were the scores."""
    from mlflow.models import Model

    if scorer.method == SURVIVAL_METHOD:
        raise InputError("A remedy of a survival model cannot be registered. Apply its formula to the model's risk.")
    answer = scorer.call_model(frame).apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
    distances = [np.nanmean(np.abs(answer - own[:, None]), axis=0) for own in np.atleast_2d(scores.T)]
    return {
        "is_library": bool(LIBRARY_FLAVORS & Model.load(copy).flavors.keys()),
        "method": scorer.method or "predict",
        "answers": [int(np.nanargmin(distance)) for distance in distances],
        "inputs": [[name, _describe_dtype(column)] for name, column in frame.items()],
    }


def _describe_dtype(column: pd.Series) -> str | list[Any] | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.categories.tolist())
    return str(column.dtype) if column.dtype.kind == "f" or column.dtype == np.int32 else None


def _choose_column_type(column: pd.Series) -> Any:
    """MLflow refuses integers for doubles, and gaps among integers, so a column of those takes any type."""
    from mlflow.types.schema import AnyType

    if column.dtype.kind == "f" and (column % 1 > 0).any():
        return "double"
    return (
        "string" if pd.api.types.infer_dtype(column, skipna=False) == "string" and column.notna().all() else AnyType()
    )


def _merge_requirements(copy: Path, own: list[str]) -> list[str]:
    """The deployed model's requirements, with its options and URLs, and ours for the packages that it does not name.

    MLflow's version is always ours: an older one cannot load this model, and a newer one loads the deployed model.
    """
    listing = copy / "requirements.txt"
    lines = [line.strip() for line in listing.read_text().replace("\\\n", " ").splitlines()] if listing.exists() else []
    lines = [line for line in lines if line and not line.startswith("#") and not re.match(MLFLOW_REQUIREMENT, line)]
    # A constraints or requirements file is beside the deployed model's list.
    lines = [re.sub(r"^(-[cr]) +(?!/|\w+://)", lambda option: f"{option[1]} {copy}/", line) for line in lines]
    named = {re.split(r"[^\w.-]", line)[0].lower() for line in lines}
    return [*(line for line in own if line.partition("==")[0] not in named), *lines]


def _verify_scores(uri: str, artifact: RemedyArtifact) -> None:
    scores = load_logged(uri).score(replace(artifact.task, logged=None, output=None)).values
    is_same = scores.shape == artifact.after.shape
    known = np.isfinite(artifact.after)
    if not is_same or np.mean(~np.isclose(scores[known], artifact.after[known], rtol=1e-4, atol=1e-6)) > DIFFERING:
        raise AuditError(
            "Outside shiftaudit the remedy would give other scores, so it was not registered. Its columns need "
            "cleaning that a plain model cannot do, such as decimal commas. Export them as plain numbers and names."
        )
