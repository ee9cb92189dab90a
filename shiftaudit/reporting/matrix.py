"""The matrix of sites in words, for the page and the terminal alike."""

from __future__ import annotations

from shiftaudit.records.comparison import Matrix
from shiftaudit.records.number_format import format_number, format_signed, join_names
from shiftaudit.reporting.text import align_columns
from shiftaudit.stats.metrics import get_recorded_metric

MAX_NAMED = 40  # columns


def describe_matrix(matrix: Matrix) -> str:
    name, like = get_recorded_metric(matrix.metric).name_in_text, matrix.cells[0].home
    if not matrix.abroad:
        return f"The models cannot be ranked by {name} here."
    if matrix.worst is None:
        return f"No model travels clearly badly: none is worse than the other sites' own models in {name}."
    loss = matrix.abroad[matrix.worst]
    text = (
        f"The model trained at {matrix.worst} travels worst. At the other sites it is worse than their own models in "
        f"{name} by {format_number(loss.value, like)} on average ({format_number(loss.low, like)} "
        f"to {format_number(loss.high, like)})."
    )
    near = [site for site, one in matrix.abroad.items() if site != matrix.worst and (one.high or 0) >= (loss.low or 0)]
    return text + (f" Its interval overlaps that of {join_names(near)}." if near else "")


def describe_data(matrix: Matrix) -> dict[str, str]:
    data = matrix.data
    sites = ", ".join(f"{site} ({rows:,})" for site, rows in data.rows.items())
    if data.other_sites:
        sites += f". Left out for fewer rows or too few outcomes: {data.other_sites} more"
    lines = {
        "File": data.file,
        "Sites": f"By {data.site}, with their labelled rows: {sites}",
        "Outcome": data.label + (f" is {' or '.join(data.event)}" if data.event else ""),
        "Numbers": _join_some([name for name in matrix.inputs if name not in data.categories]),
        "Categories": _join_some(data.categories),
        "Not used": _join_some([f"{name} ({why})" for name, why in data.unused.items()]),
        "Models": "Linear, each fitted to half of its site's patients",
    }
    return {title: text for title, text in lines.items() if text}


def _join_some(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if names[MAX_NAMED:] else "")


def format_matrix(matrix: Matrix) -> list[str]:
    like = matrix.cells[0].home
    lines = [describe_matrix(matrix), *(f"  {title}: {text}" for title, text in describe_data(matrix).items()), ""]
    lines += [
        f"Change in {get_recorded_metric(matrix.metric).title}, from the site of training (rows) to another (columns)."
    ]
    for part, title in {"change": "Total", "inputs": "P(X)", "outcome": "P(Y given X)"}.items():
        rows = [[title, *matrix.sites]]
        for home in matrix.sites:
            cells = {away: matrix.get_cell(home, away) for away in matrix.sites if away != home}
            texts = {
                away: format_signed(getattr(cell, part).value, like) if cell else "too few"
                for away, cell in cells.items()
            }
            rows.append([home, *(texts.get(away, "") for away in matrix.sites)])
        lines += ["", *align_columns(rows)]
    return lines
