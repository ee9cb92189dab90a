"""The time as of which a backfill audits each past snapshot."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

import pandas as pd

from shiftaudit.config.sections import Deployment
from shiftaudit.config.windows import to_local, to_midnight
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import AuditError
from shiftaudit.integrations import snapshots
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.steps import sanitize_errors

LOADED_TOGETHER = timedelta(hours=6)  # between two commits; exports that come by themselves are a night apart


def list_snapshot_times(workspace: Workspace, deployment: Deployment, since: str | None) -> dict[str, datetime]:
    """By commit. It is the commit's own time, but for old exports of a dated log that were loaded in one sitting."""
    times = {commit: time for commit, time, _ in snapshots.list_versions(workspace, deployment.target, since)}
    for (commit, time), (_, following) in pairwise(list(times.items())):
        if deployment.time and following - time < LOADED_TOGETHER:
            with suppress(AuditError):  # Its audit says why.
                times[commit] = min(
                    time, sanitize_errors(partial(_find_end_of_rows, workspace, deployment, commit))() or time
                )
    return times


def _find_end_of_rows(workspace: Workspace, deployment: Deployment, commit: str) -> datetime | None:
    """The midnight after the last, since that row's own time would be one patient's."""
    target = deployment.target
    pinned = snapshots.pin_snapshot(workspace, target.model_copy(update={"rev": commit}))
    table = snapshots.pull_snapshot(pinned, deployment.files.build_format(target.files))
    last = pd.Series(parse_local_times(table[str(deployment.time)], deployment.zone)).max()
    return None if pd.isna(last) else to_local(to_midnight(last) + timedelta(days=1), deployment.zone)
