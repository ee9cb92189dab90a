"""Printing. Answers go to standard output; progress and errors go to standard error."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from pathlib import Path

    from shiftaudit.records.audit import AuditRecord

COLOURS = {"ok": "green", "watch": "yellow", "act": "red", "failed": "red"}


def print_lines(*lines: str, err: bool = False, **style: Any) -> None:
    for line in lines:
        # Names come from users' files, and must not be able to steer the terminal.
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
        typer.secho(text, err=err, **style)


def print_progress(text: str) -> None:
    print_lines(text, err=True)


def print_error(text: str) -> None:
    print_lines(f"Error: {text}", err=True)


def show_verdict(subject: str, status: str) -> None:
    print_lines(f"{subject}: {status}", bold=True, fg=COLOURS.get(status))


def show_audit(record: AuditRecord, report: Path) -> None:
    from shiftaudit.reporting.text import format_audit, format_validation

    when = f" as of {record.as_of[:10]}" if record.trigger == "backfill" else ""
    show_verdict(record.deployment + when, record.status)
    print_lines(*format_audit(record), *format_validation(record), f"  Report: {report}", "")
