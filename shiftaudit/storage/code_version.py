"""The digest of the code that computed a result."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from shiftaudit.storage.fingerprint import hash_code


@cache
def get_code_version() -> str:
    """In a checkout, `shiftaudit.tasks` is outside the directory of `shiftaudit`."""
    specs = map(find_spec, ("shiftaudit", "shiftaudit.tasks"))
    return hash_code(*(Path(str(spec.origin)).parent for spec in specs if spec))
