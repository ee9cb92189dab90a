"""Adapters for DVC, git, databases and export directories."""

import os

# Set before any of those libraries is imported, since some report home on import.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    DVC_STUDIO_OFFLINE="true",
    GX_ANALYTICS_ENABLED="false",
    ITERATIVE_DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",  # or its driver probes the cloud providers' metadata services
)
