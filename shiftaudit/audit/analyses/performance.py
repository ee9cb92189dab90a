"""The model's performance in both samples, as the record shows it."""

from __future__ import annotations

from shiftaudit.audit.findings import Result
from shiftaudit.audit.state import AuditState


def analyse_performance(audit: AuditState) -> Result:
    if (found := audit.estimates) is None:
        return Result()
    overall = {name: measured.published for name, measured in found.measured.items()}
    return Result(found.performance.model_copy(update={"performance": overall}))
