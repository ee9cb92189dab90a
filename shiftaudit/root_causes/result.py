"""What `root_cause` returns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from shiftaudit.notebook import plot_bars, render_html
from shiftaudit.stats.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Suppression:
    """Two nodes that explain more together than apart, even additively. Theorem B: Wʳ ≤ −2·covariance."""

    nodes: tuple[str, str]
    restricted_interaction: Estimate
    covariance: float


@dataclass(frozen=True)
class Drivers:
    """Each node's share of the response's variance.

    `pairwise` is W and `pairwise_additive` is Wʳ: below zero is redundancy, above zero complex interaction.
    `patients` is how many independent rows it rests on.
    """

    contributions: dict[str, Estimate]
    explained: Estimate
    complex_share: Estimate
    pairwise: pd.DataFrame
    pairwise_additive: pd.DataFrame
    suppressions: tuple[Suppression, ...]
    warnings: tuple[str, ...]
    local_values: pd.DataFrame
    patients: float

    @property
    def interactions(self) -> float:
        """φ_I, the share that only complex interactions explain."""
        return self.complex_share.value

    def to_frame(self) -> pd.DataFrame:
        rows = [(share.value, share.low, share.high) for share in self.contributions.values()]
        return pd.DataFrame(rows, pd.Index(self.contributions, name="node"), ["contribution", "low", "high"])

    def local(self, rows: Sequence[Hashable]) -> pd.DataFrame:
        """For the rows with these index labels, how far each node moves the expected response from its mean."""
        return self.local_values.loc[list(rows)]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each node's contribution, with its interval."""
        frame = self.to_frame()
        ax = plot_bars(frame["contribution"], frame["low"], frame["high"], 0 * frame["low"], frame["low"] > 0, ax)
        ax.set_xlabel("share of the variance")
        return ax

    def _repr_html_(self) -> str:
        return render_html(self._format_heading(), self.to_frame(), self.warnings)

    def __str__(self) -> str:
        return "\n".join(
            [self._format_heading(), self.to_frame().to_string(float_format="{:.3f}".format), *self.warnings]
        )

    def _format_heading(self) -> str:
        return (
            f"The nodes explain {self.explained.value:.1%} of the variance; "
            f"complex interactions hold {max(self.interactions, 0):.1%}."
        )
