"""A validation as text."""

from __future__ import annotations

from shiftaudit.records.first_validation import FirstValidation
from shiftaudit.records.number_format import format_number
from shiftaudit.reporting.text import align_columns
from shiftaudit.stats.metrics import get_recorded_metric


def format_first_validation(record: FirstValidation) -> list[str]:
    """The lines below the verdict: each finding, each metric, and what to do."""
    rows = []
    for name, figure in record.metrics.items():
        value = interval = ""
        if figure:
            value, low, high = (format_number(end, figure.value) for end in (figure.value, figure.low, figure.high))
            interval = f"({low} to {high})"
        rows.append([get_recorded_metric(name).title, value or "withheld", interval])
    return [
        f"  {record.summary}",
        *align_columns(rows, "    "),
        *(f"  Also: {reason.text}" for reason in record.reasons[1:]),
        *(f"  Note: {note}" for note in record.warnings),
        f"  Next: {record.next_step}",
    ]
