"""A remedy's formula as SQL, for an analyst to type into a health record system."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.data.tables.cells import TRUTHS, RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.stats.formula import ClippedLinearTerm, Condition, Formula, Term

MAX_WRITTEN_TERMS = 6  # terms
BOOLEAN_SPELLINGS = {"true": ("true", "1"), "false": ("false", "0")}
OPERATORS = {"≥": ">=", "≠": "<>", "is missing": "IS NULL", "is recorded": "IS NOT NULL"}


def write_sql(formulas: dict[int, Formula], raw: Table, typed: pd.DataFrame) -> list[str]:
    """In SQL's words, which health record systems share. Nothing for a long formula, or for several classes.

    `raw` and `typed` are the same rows as the file has them and as the audit read them. The SQL is for the former.
    """
    if len(formulas) != 1 or len((formula := next(iter(formulas.values()))).terms) > MAX_WRITTEN_TERMS:
        return []
    low, high = (f"{bound:f}".rstrip("0") for bound in (formula.floor, 1 - formula.floor))
    bounded = f"LEAST(GREATEST(score, {low}), {high})"
    old = "LN(p / (1 - p))" if formula.on_log_odds else "score"
    parts = [(formula.slope, old), *((weight, _write_term(term, raw, typed)) for weight, term in formula.terms)]
    total = f"{formula.intercept:g}" + "".join(
        f" {'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} * '}{text}"
        for weight, text in parts
    )
    if not formula.on_log_odds:
        return [f"new_score = {total}"]
    return [f"p = {bounded}", f"z = {total}", "new_score = 1 / (1 + EXP(-z))"]


def _write_term(term: Term, raw: Table, typed: pd.DataFrame) -> str:
    if isinstance(term, ClippedLinearTerm):
        number = _write_number(raw[term.column])
        bounded = f"LEAST(GREATEST(COALESCE({number}, {term.usual:.12g}), {term.low:.12g}), {term.high:.12g})"
        return f"LN({bounded})" if term.logged else bounded
    tests = [_write_condition(condition, raw[condition.column], typed) for condition in term.conditions]
    return f"(CASE WHEN {' AND '.join(tests)} THEN 1 ELSE 0 END)"


def _write_number(cells: RawColumn) -> str:
    """The codes of `files.missing` count as NULL."""
    expression = _quote_name(cells.name)
    for code in RawColumn.from_values(cells.form.list_missing_values(cells.name)).numbers.values:
        expression = expression if np.isnan(code) else f"NULLIF({expression}, {code:.12g})"
    return expression


def _write_condition(condition: Condition, cells: RawColumn, typed: pd.DataFrame) -> str:
    is_category = isinstance(typed[condition.column].dtype, pd.CategoricalDtype)
    is_flag = not is_category and typed[condition.column].nunique() <= 2 and cells.spellings.texts.isin(TRUTHS).any()
    if not is_flag and (not is_category or cells.values.dtype.kind in "iuf"):
        value = "" if condition.value is None else f" {float(condition.value):.12g}"
        return f"{_write_number(cells)} {OPERATORS.get(condition.test, condition.test)}{value}"
    # Only the spellings of the condition's own value and of missing values are listed, never a rare category.
    is_negated = condition.test in ("≠", "is recorded")
    spellings = set(cells.values[condition.select_rows(typed) != is_negated].dropna().astype(str).str.strip(" "))
    # A database holds a Boolean column as a bit or as a word.
    spellings |= {name for text in spellings for name in BOOLEAN_SPELLINGS.get(text.lower(), ())}
    literals = ", ".join(sorted(set(map(_write_literal, spellings))))
    name = _quote_name(condition.column)
    test = f"LOWER(TRIM(CAST({name} AS VARCHAR(255)))) {'NOT IN' if is_negated else 'IN'} ({literals})"
    if condition.test == "is missing":
        return f"({name} IS NULL OR {test})" if spellings else f"{name} IS NULL"
    return test if spellings else f"{name} IS NOT NULL" if is_negated else "1 = 0"


def _write_literal(text: str) -> str:
    """Databases differ in which letters beyond ASCII they fold, so those are left to the database."""
    quoted = "'" + text.replace("'", "''") + "'"
    return quoted.lower() if text.isascii() else f"LOWER({quoted})"


def _quote_name(column: str) -> str:
    return column if column.isidentifier() else '"' + column.replace('"', '""') + '"'
