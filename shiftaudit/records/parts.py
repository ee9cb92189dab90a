"""What the sections of a record are made of. A figure is None where it is undefined or withheld."""

from __future__ import annotations

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

Verdict = Literal["ok", "watch", "cannot-assess", "act"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> str:
        """Without the sections that did not apply."""
        return self.model_dump_json(indent=1, exclude_unset=True)


class Figure(Part):
    """A value and its 95% interval."""

    value: float | None
    low: float | None
    high: float | None


class Compared(Part):
    """One metric on both sides."""

    source: Figure
    target: Figure
    change: Figure


class GroupShare(Part):
    """The share of each side's rows that are in one group."""

    name: str
    source: float | None
    target: float | None


class Reason(Part):
    """One finding."""

    verdict: Verdict
    text: str
    code: str | None = None
    """What it is, such as `labels.missing`, whatever the wording of `text`. Records from before codes have none."""
