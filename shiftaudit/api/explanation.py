"""The record that `explain` gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from html import escape
from os import PathLike
from pathlib import Path

from shiftaudit.errors import InputError
from shiftaudit.records.audit import Assessment
from shiftaudit.reporting.text import format_audit


class SavedRecord(ABC):
    """A record that can be shown as a page, and saved as that or as JSON."""

    @abstractmethod
    def to_html(self) -> str: ...

    @abstractmethod
    def to_json(self) -> str: ...

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page or the JSON, as the name's ending says."""
        forms = {".html": self.to_html, ".htm": self.to_html, ".json": self.to_json}
        if (ending := Path(path).suffix.lower()) not in forms:
            raise InputError(f"Cannot save as {Path(path).name}. End the name in .html or .json.")
        text = forms[ending]()
        Path(path).write_text(text, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:48em;border:0"></iframe>'


class Explanation(Assessment, SavedRecord):
    """An audit's record, without the parts that belong to a workspace."""

    @classmethod
    def from_assessment(cls, assessment: Assessment) -> Explanation:
        return cls.model_construct(assessment.model_fields_set, **dict(assessment))

    def to_html(self) -> str:
        from shiftaudit.reporting.pages import render_explanation  # Jinja is slow to load, and text does without it.

        return render_explanation(self)

    def __str__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}", *format_audit(self, every_node=True)])

    __repr__ = __str__
