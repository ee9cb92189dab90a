import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Two test processes share the machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tests start many processes, which would otherwise compile the libraries anew each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# The libraries hold so many objects that collecting at the default threshold takes a good part of the tests' time.
gc.set_threshold(200_000, 20, 100)

pytest_plugins = ["flow_fixtures"]

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets named by SHIFTAUDIT_DATA. They are not part of the repository."""
    directory = Path(os.environ.get("SHIFTAUDIT_DATA", "/nonexistent"))
    if not directory.is_dir():
        pytest.skip("set SHIFTAUDIT_DATA to a folder with the public data sets")
    return directory.resolve()
