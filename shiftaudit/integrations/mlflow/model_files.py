"""Loading models, from a saved file or from MLflow, ready to score. Either runs the model's code."""

from __future__ import annotations

import atexit
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from shiftaudit.data.features import Feature, Kind
from shiftaudit.data.scoring import Scorer
from shiftaudit.errors import AuditError, InputError, without_secrets

NOTES, FITTED = "shiftaudit_notes", "shiftaudit_fitted"  # keys of a model's metadata
LIBRARY_FLAVORS = {"sklearn", "xgboost", "lightgbm"}
KINDS: dict[str, tuple[Kind, str | None]] = {
    "string": ("text", None),
    "boolean": ("flag", "bool"),
    "datetime": ("time", None),
    "integer": ("number", "int32"),
    "long": ("number", "int64"),
    "float": ("number", "float32"),
    "double": ("number", "float64"),
}


def load_file(path: Path) -> Scorer:
    """From a joblib or pickle file, XGBoost's .json or .ubj, or LightGBM's .txt."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        with _collect_version_notes() as notes:
            model = _read_model(path)
    except ModuleNotFoundError as error:
        raise InputError(f"{path} needs {error.name}, which is not installed beside shiftaudit. Install it.") from error
    except Exception as error:
        raise InputError(
            f"{path} could not be loaded as a model ({type(error).__name__}). Save it with joblib.dump or the "
            "library's save_model, from the versions installed here."
        ) from error
    return Scorer(model, notes=tuple(notes))


def _read_model(path: Path) -> Any:
    if path.suffix in (".json", ".ubj"):
        import xgboost

        return _as_saved(xgboost.Booster(model_file=path))
    if path.suffix in (".txt", ".lgb"):
        import lightgbm

        return lightgbm.Booster(model_file=path)
    import joblib

    return joblib.load(path)


def _as_saved(model: Any) -> Any:
    """An XGBoost file from the scikit-learn interface stops at its best iteration there, but not as a Booster."""
    saved_by = model.attr("scikit_learn") if hasattr(model, "save_raw") else None
    if saved_by is None:
        return model
    import xgboost

    is_classifier = json.loads(saved_by).get("_estimator_type") == "classifier"
    restored = xgboost.XGBClassifier() if is_classifier else xgboost.XGBRegressor()
    restored.load_model(model.save_raw())
    return restored


@lru_cache(maxsize=4)
def load_logged(uri: str, digest: str = "") -> Scorer:
    """`digest` tells apart the models that have been saved at one path."""
    import mlflow

    try:
        with _collect_version_notes() as notes:
            if "python_function" not in mlflow.models.Model.load(uri).flavors:
                # MLflow gives that flavor to no model without `predict`, such as those of lifelines.
                return Scorer(mlflow.sklearn.load_model(uri))
            wrapped = mlflow.pyfunc.load_model(uri)
    except Exception as error:
        needed = error.name if isinstance(error, ModuleNotFoundError) else "what it requires"
        raise AuditError(
            f"The model {without_secrets(uri)} could not be loaded ({type(error).__name__}). Install {needed}."
        ) from error
    saved = wrapped.metadata
    notes += _describe_version(saved.flavors.get("sklearn", {}).get("sklearn_version"))
    notes += (saved.metadata or {}).get(NOTES, [])
    # MLflow's own `predict` gives a classifier's hard labels, and insists on the signature's types.
    is_library = bool(LIBRARY_FLAVORS & saved.flavors.keys())
    model = _as_saved(wrapped.get_raw_model()) if is_library else wrapped.predict
    return Scorer(model, _parse_signature(saved.get_input_schema(), not is_library), tuple(dict.fromkeys(notes)))


# A model that outlives XGBoost's library prints a traceback as Python exits.
atexit.register(load_logged.cache_clear)


def _parse_signature(schema: Any, enforced: bool) -> tuple[Feature, ...]:
    if not schema or not schema.has_input_names():
        return ()
    features = []
    for spec in schema.inputs:
        kind, dtype = KINDS.get(getattr(spec.type, "name", ""), (None, None))
        features.append(Feature(str(spec.name), kind, dtype=dtype if enforced else None, required=spec.required))
    return tuple(features)


@contextmanager
def _collect_version_notes() -> Iterator[list[str]]:
    """Libraries' warnings are hidden, since they can quote cells. This one must get through."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield notes
    for other in {getattr(warning.message, "original_sklearn_version", None) for warning in caught}:
        notes += _describe_version(other)


def _describe_version(saved_by: str | None) -> list[str]:
    if saved_by in (None, version("scikit-learn")):
        return []
    return [
        f"The model was saved by scikit-learn version {saved_by}, but runs here on version {version('scikit-learn')}, "
        "so its scores may differ. Install that version, or check them against logged scores."
    ]
