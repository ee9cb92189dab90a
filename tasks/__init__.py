"""The steps of an audit as Prefect tasks, and the code that calls Great Expectations and MLflow."""

import shiftaudit.integrations  # noqa: F401  Disables telemetry before any task imports a library.
