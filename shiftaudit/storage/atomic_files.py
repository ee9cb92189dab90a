"""Files that are either whole or absent."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Default = TypeVar("Default")


@contextmanager
def open_atomically(path: Path, mode: int = 0o666) -> Iterator[BufferedRandom]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "w+b") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, mode: int = 0o666) -> None:
    """A file that exists is made no easier to read than it was."""
    with open_atomically(path, mode & path.stat().st_mode if path.exists() else mode) as file:
        file.write(text.encode())


def to_json(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False)


def read_state(path: Path, kind: type[T], default: Default) -> T | Default:
    """For state that can be rebuilt: the default stands in for a file that is absent or damaged."""
    from pydantic import TypeAdapter  # Slow to load, and `--help` does without it.

    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return default
