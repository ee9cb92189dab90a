"""Hashes of content, for cache keys."""

from __future__ import annotations

import hashlib
import weakref
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

LIBRARIES = (
    "dvc", "great-expectations", "mlflow", "numpy", "pandas", "prefect", "pyarrow", "python-calamine",
    "lightgbm", "scikit-learn", "scipy", "xgboost", "xgboost-cpu",
)  # fmt: skip

_hashed: dict[int, str] = {}


def compute_fingerprint(value: Any) -> str:
    """Equal for equal content, in any process. Frames and arrays must not change once they have been hashed."""
    if isinstance(value, pd.DataFrame | np.ndarray):
        if id(value) not in _hashed:
            register_fingerprint(value, _hash_frame(value) if isinstance(value, pd.DataFrame) else _hash_array(value))
        return _hashed[id(value)]
    if value is None or isinstance(value, str | int | float | datetime | np.generic):
        return repr(value)
    if isinstance(value, BaseModel):
        parts: list[Any] = sorted(vars(value).items())
    elif is_dataclass(value):
        parts = [getattr(value, field.name) for field in fields(value) if field.compare]
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple | frozenset):
        parts = sorted(value) if isinstance(value, frozenset) else list(value)
    else:
        raise TypeError(f"{type(value).__name__} has no fingerprint")
    return _hash_bytes(f"{type(value).__name__}({','.join(map(compute_fingerprint, parts))})".encode())


def register_fingerprint(value: Any, digest: str) -> None:
    """Use a hash that is already known, such as DVC's, for as long as the value lives."""
    _hashed[id(value)] = digest
    weakref.finalize(value, _hashed.pop, id(value), None)


def _hash_array(array: np.ndarray) -> str:
    return _hash_bytes(f"{array.dtype}{array.shape}".encode(), np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def _hash_frame(frame: pd.DataFrame) -> str:
    parts = []
    for name, column in frame.items():
        parts.append(f"{name!r}{column.dtype}{_hash_column(column)}")
    return _hash_bytes(f"{len(frame)}{parts}".encode())


def _hash_column(column: pd.Series) -> str:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _hash_array(column.to_numpy())
    # Not `astype(str)`, which abridges long arrays.
    texts = column.map(lambda cell: repr(np.asarray(cell).tolist())) if column.dtype == object else column.astype(str)
    whole = pa.table({"cells": texts})["cells"].cast(pa.large_string()).combine_chunks()
    whole = pa.concat_arrays([whole])  # A slice would still have its whole buffer.
    lengths = pc.binary_length(whole).fill_null(-1).to_numpy()
    return _hash_bytes(lengths, whole.buffers()[2] or b"")


def _hash_bytes(*chunks: Any) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


@cache
def get_library_versions() -> dict[str, str]:
    return {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}


@cache
def hash_code(*directories: Path) -> str:
    """Of the Python source in the directories, and of the libraries' versions."""
    sources = [path.read_bytes() for directory in directories for path in sorted(directory.rglob("*.py"))]
    return _hash_bytes(repr(get_library_versions()).encode(), *sources)[:16]
