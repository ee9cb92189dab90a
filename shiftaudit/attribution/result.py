"""What `attribute` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from shiftaudit.attribution.origins.finding import Origin
from shiftaudit.attribution.ratios import Overlap
from shiftaudit.config.file_format import ColumnType
from shiftaudit.notebook import plot_bars, render_html
from shiftaudit.stats.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class NodeShare:
    """`undone` is the target's metric with this shift alone undone, and `regained` its distance from the target's."""

    share: Estimate
    shifted: bool
    cause: bool
    harmful: bool
    overlap: Overlap
    p_value: float
    effective_rows: tuple[float, float]
    undone: Estimate
    regained: Estimate


@dataclass(frozen=True)
class JointShare:
    """The share of nodes that the data cannot tell apart, because one of them has no overlap."""

    nodes: tuple[str, ...]
    share: Estimate


@dataclass(frozen=True)
class Attribution:
    """A change in one metric, target minus source, split among the nodes. `columns` has each column's type."""

    metric: str
    source: float
    target: float
    low: float
    high: float
    remainder: float
    nodes: dict[str, NodeShare]
    joint: JointShare | None = None
    warnings: tuple[str, ...] = ()
    columns: dict[str, ColumnType] = field(default_factory=dict)
    origin_details: tuple[Origin, ...] = ()

    @property
    def change(self) -> float:
        return self.target - self.source

    @property
    def causes(self) -> list[str]:
        """The harmful causes, largest first."""
        harmful = [name for name, node in self.nodes.items() if node.harmful]
        return sorted(harmful, key=lambda name: -abs(self.nodes[name].share.value))

    @property
    def origins(self) -> list[str]:
        """The input columns at which shifts start, the largest first. `origin_details` has them in their blocks."""
        return list(dict.fromkeys(column for origin in self.origin_details for column in origin.columns))

    def to_frame(self) -> pd.DataFrame:
        """One row a node, in causal order."""
        joint = self.joint
        rows = {
            name: {
                "attribution": node.share.value,
                "low": node.share.low,
                "high": node.share.high,
                "shifted": node.shifted,
                "cause": node.cause,
                "harmful": node.harmful,
                "overlap": node.overlap,
                "joint": joint.share.value if joint and name in joint.nodes else float("nan"),
                "p_value": node.p_value,
                "effective_source": node.effective_rows[0],
                "effective_target": node.effective_rows[1],
                "undone": node.undone.value,
                "undone_low": node.undone.low,
                "undone_high": node.undone.high,
            }
            for name, node in self.nodes.items()
        }
        return pd.DataFrame(list(rows.values()), index=pd.Index(rows, name="node"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """A waterfall from the source's value to the target's, with each node's interval."""
        frame = self.to_frame()
        starts = self.source + frame["attribution"].cumsum() - frame["attribution"]
        ax = plot_bars(frame["attribution"], frame["low"], frame["high"], starts, frame["harmful"], ax)
        for value, style, name in ((self.source, "--", "source"), (self.target, "-", "target")):
            ax.axvline(value, color="black", linestyle=style, linewidth=0.8, label=name)
        ax.set_xlabel(self.metric)
        ax.legend()
        return ax

    def _repr_html_(self) -> str:
        return render_html(self._format_heading(), self.to_frame().loc[:, :"overlap"], self._list_notes())

    def __str__(self) -> str:
        table = self.to_frame().loc[:, :"overlap"].to_string(float_format="{:+.4f}".format)
        return "\n".join([self._format_heading(), table, *self._list_notes()])

    def _list_notes(self) -> list[str]:
        return [*([f"Shifts start at: {', '.join(self.origins)}"] if self.origins else []), *self.warnings]

    def _format_heading(self) -> str:
        return (
            f"{self.metric}: {self.source:.4f} → {self.target:.4f}, "
            f"a change of {self.change:+.4f} ({self.low:+.4f} to {self.high:+.4f})"
        )
