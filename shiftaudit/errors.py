"""The errors that users are meant to read. Their messages never hold a cell's value."""

import os
import re
import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, graph or settings cannot be used as they are."""


class EncodingError(InputError):
    """A file that is not text in the encoding that was set."""


class ConflictError(InputError):
    """A request that the current state rules out, such as a decision on a finding that has since changed."""


class AuditError(RuntimeError):
    """Something that the audit depends on, such as a snapshot or a model, could not be had."""


class TransientError(AuditError):
    """A failure that may pass, and so is tried again."""


def suggest_name(name: object, known: Iterable[object]) -> str:
    """Return a sentence that suggests the entry of `known` that is closest to the mistyped `name`."""
    names = [str(candidate) for candidate in known]
    if close := get_close_matches(str(name), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def explain_failure(error: BaseException) -> str:
    """Return a message for `error` that is safe to record. Other libraries' messages can quote cells and secrets."""
    if isinstance(error, InputError | AuditError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There was not enough memory. Audit fewer rows or columns."
    if isinstance(error, OSError) and error.errno:
        return (
            f"{os.strerror(error.errno)}{f': {error.filename}' if error.filename else ''}. Fix that and run it again."
        )
    frames = list(traceback.walk_tb(error.__traceback__))
    own_frames = [entry for entry in frames if entry[0].f_globals.get("__name__", "").startswith("shiftaudit.")]
    locations = [f" at {os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in own_frames or frames]
    kind, location = type(error).__name__, "".join(locations[-1:])
    return f"Unexpected {kind}{location}. Set SHIFTAUDIT_DEBUG=1 for a traceback; it can hold patient data."


def is_debugging() -> bool:
    return bool(os.environ.get("SHIFTAUDIT_DEBUG"))


def without_secrets(text: str) -> str:
    """The text with the user, password and query taken out of every URL in it."""
    return re.sub(r"(://)(?:[^/\s:]*:\S*@|[^/\s]*@)?([^\s?]*)(?:\?\S*)?", r"\1\2", text)


_withheld: dict[str, str] = {}


def withhold_secrets(uri: str) -> str:
    """Return `uri` without its secrets, for a flow's parameter, which Prefect stores. `restore_secrets` reverses it."""
    _withheld[without_secrets(uri)] = uri
    return without_secrets(uri)


def restore_secrets(uri: str) -> str:
    return _withheld.get(uri, uri)
