"""Results in a notebook."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def render_html(heading: str, frame: pd.DataFrame, warnings: Iterable[str]) -> str:
    notes = "".join(f"<p><em>{escape(warning)}</em></p>" for warning in warnings)
    return f"<p>{escape(heading)}</p>{frame.to_html(float_format='{:.4f}'.format)}{notes}"


def plot_bars(
    value: pd.Series, low: pd.Series, high: pd.Series, start: pd.Series, marked: pd.Series, ax: Axes | None
) -> Axes:
    from matplotlib import pyplot

    ax = ax or pyplot.subplots(figsize=(6.4, 1.2 + 0.4 * len(value)), layout="constrained")[1]
    colours = ["#b3261e" if mark else "#b9c1cb" for mark in marked]
    ax.barh(range(len(value)), value, left=start, xerr=[value - low, high - value], color=colours, capsize=3)
    ax.set_yticks(range(len(value)), value.index, parse_math=False)
    ax.use_sticky_edges = False
    ax.invert_yaxis()
    return ax
