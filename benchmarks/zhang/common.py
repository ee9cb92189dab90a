from pathlib import Path

import pandas as pd
from matplotlib import pyplot

from shiftaudit import attribute

FIGURES = Path(__file__).parents[2] / "docs/figures"
METHODS = ("importance", "robust")


def compute_shares(tables, graph, label, metric, **options):
    """Each method's attributions, as columns."""
    results = {
        m: attribute(*tables, graph=graph, label=label, score="risk", metric=metric, method=m, **options)
        for m in METHODS
    }
    return pd.DataFrame({method: result.to_frame()["attribution"] for method, result in results.items()})


def create_panels(count, rows=1, width=3.3, **options):
    return pyplot.subplots(
        rows, count // rows, squeeze=False, **options, figsize=(width * count // rows, 2.9 * rows), layout="constrained"
    )[1].flat


def save(name):
    pyplot.savefig(FIGURES / f"{name}.png", dpi=80)
    pyplot.close()


def plot_curves(ax, by_value, title, xlabel):
    """`by_value` maps each value of a parameter to a frame of nodes by methods, which may include "true"."""
    table = pd.concat(by_value, names=["value", "node"])
    for index, (node, rows) in enumerate(table.groupby("node")):
        for column, style in {"true": "-", "robust": "o", "importance": "x:"}.items():
            if column in rows:
                ax.plot(
                    list(by_value),
                    rows[column],
                    style,
                    color=f"C{index}",
                    label=node if column == "robust" else None,
                    ms=4,
                )
    ax.set(title=title, xlabel=xlabel)
    ax.legend(fontsize=7, title="— true  ● robust  × importance", title_fontsize=7)
    return table


def compute_distance(table):
    """Each method's root mean square distance from the true vector."""
    errors = table.drop(columns="true").sub(table["true"].fillna(0), axis=0) ** 2
    return errors.groupby("value").sum().mean() ** 0.5


def plot_heat_map(ax, table, title, limit):
    ax.imshow(table, cmap="RdBu_r", vmin=-limit, vmax=limit)
    for row, values in enumerate(table.to_numpy()):
        for column, value in enumerate(values):
            ax.text(
                column,
                row,
                "" if pd.isna(value) else f"{value:.3f}",
                ha="center",
                va="center",
                fontsize=7,
                color="white" if abs(value) > 0.6 * limit else "black",
            )
    ax.set_xticks(range(table.shape[1]), table.columns, fontsize=7)
    ax.set_yticks(range(len(table)), table.index, fontsize=7)
    ax.set(title=title, xlabel=table.columns.name, ylabel=table.index.name)
