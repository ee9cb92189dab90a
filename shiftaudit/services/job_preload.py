"""Imported once by the fork server of the background jobs, so that each job starts with its libraries loaded."""

from importlib import import_module

from shiftaudit.flows.workers import LIBRARIES
from shiftaudit.storage.code_version import get_code_version

for module in (*LIBRARIES, "shiftaudit.services.job_worker", "shiftaudit.flows.remedy", "xgboost", "mlflow"):
    import_module(module)
get_code_version()  # Cached now, so that it describes the loaded code even after an upgrade on disk.
