"""What `draft_graph` returns: a graph that can also be saved as a commented file, or drawn."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from os import PathLike
from pathlib import Path

import pandas as pd

from shiftaudit.config.params import format_flow_line
from shiftaudit.records.origins import GraphDraft
from shiftaudit.reporting.pages import render_draft

HEADER = """\
# A draft to review. Each node depends on all before it, so move a line to change the order.
# Columns that one team would act on belong in one node.
#
# Above each node are the earlier ones that it goes with in the data. Why they come first is:
#   supported  any order with that edge reversed needs more shifts
#   fixed      by your tiers, or since the label comes last
#   a guess    the data fit both directions, so check it
"""
DIRECTIONS = {"supported": "supported", "given": "fixed", "guess": "a guess"}


class Draft(dict[str, dict[str, list[str]]]):
    """Each node's `columns` and `parents`, as `graph=` takes them. `found` has what the data say of them."""

    def __init__(self, found: GraphDraft) -> None:
        super().__init__(
            {name: {"columns": [*node.columns], "parents": [*node.parents]} for name, node in found.nodes.items()}
        )
        self.found = found

    def to_frame(self) -> pd.DataFrame:
        """One row for each dependence that the data show."""
        return pd.DataFrame(map(dict, self.found.edges), columns=["parent", "child", "direction"])

    def to_yaml(self) -> str:
        return HEADER + "".join(self._iterate_lines())

    def to_html(self) -> str:
        return render_draft(self.found)

    def save(self, path: str | PathLike[str]) -> None:
        """As the page if the name ends in .html, and otherwise as the file for `--graph`."""
        Path(path).write_text(self.to_html() if Path(path).suffix == ".html" else self.to_yaml(), encoding="utf-8")

    def _iterate_lines(self) -> Iterator[str]:
        for name, node in self.found.nodes.items():
            parents = {word: self.found.list_parents(name, direction) for direction, word in DIRECTIONS.items()}
            remarks = [f"after {', '.join(own)} ({word})" for word, own in parents.items() if own]
            if node.shifted:
                remarks.append("it shifted" + f", starting at {', '.join(node.origins[:5])}" * bool(node.origins))
            yield "\n" + f"# {' '.join('; '.join(remarks).split())}\n" * bool(remarks)
            yield f"- {format_flow_line(name, node.columns)}\n"

    def _repr_html_(self) -> str:
        height = 260 + 50 * len(self)
        return (
            f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:{height}px;border:0"></iframe>'
        )
