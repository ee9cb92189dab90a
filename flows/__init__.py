"""Prefect flows and their schedules."""

import shiftaudit.integrations  # noqa: F401  Disables telemetry before any flow imports Prefect.
