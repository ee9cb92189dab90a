"""Running a suite with Great Expectations. A blocking expectation stops an audit; the others are findings."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import normalize_header
from shiftaudit.data.predictions import read_scores
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.errors import InputError
from shiftaudit.integrations.validation.expectations import Expectation, Side, compute_sampling_margin
from shiftaudit.records.provenance import FailedExpectation, Validation

TEXT_EXPECTATIONS = r"regex|length|like_pattern|strftime|dateutil|json"
WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.0)?")  # without the leading zeros of a code


def build_samples(prepared: TypedCohort, scores: list[str]) -> list[Side]:
    tables, label, columns = prepared.cohort.select_stay_rows(prepared.keep), prepared.settings.label, prepared.columns
    added = {name: read_scores(tables, name) for name in scores} | ({label: prepared.cohort.labels} if label else {})
    categories = [name for name, column in columns.table.items() if isinstance(column.dtype, pd.CategoricalDtype)]
    spelled = {name: _as_spelled(columns.table[name], tables) for name in categories}
    typed, sources = columns.table.assign(**spelled | added), len(tables[0])
    taken, sides = set(map(normalize_header, typed.columns)), []
    for table, rows in zip(tables, (slice(sources), slice(sources, None)), strict=True):
        others = table.frame.loc[:, [normalize_header(str(name)) not in taken for name in table.frame.columns]]
        whole = pd.concat([typed[rows].reset_index(drop=True), others.reset_index(drop=True)], axis=1)
        patients = None if columns.patients is None else columns.patients[rows]
        sides.append(Side(whole, list(columns.table), patients, table.form, prepared.settings.zone))
    return sides


def _as_spelled(column: pd.Series, tables: Sequence[Table]) -> pd.Series:
    """Each category as the source most often spells it, or else the target. Plain integers are numbers."""
    codes = np.split(column.cat.codes.to_numpy(), [len(tables[0])])
    spellings: dict[int, object] = {}
    for table, own in reversed(list(zip(tables, codes, strict=True))):
        cells = pd.DataFrame({"code": own, "cell": table[str(column.name)].values.to_numpy()})
        spellings |= dict(cells.groupby(["code", "cell"]).size().sort_values(kind="stable").index)
    texts = [str(spellings.get(code, key)).strip() for code, key in enumerate(column.cat.categories)]
    names = [int(float(text)) if WHOLE_NUMBER.fullmatch(text) else text for text in texts]
    return column.cat.rename_categories(names if len(set(names)) == len(names) else texts)


def _convert_named_columns(side: Side, suite: list[Expectation]) -> pd.DataFrame:
    """Return the table with numbers and times in the text columns that `suite` names, in any of its arguments."""
    arguments = json.dumps([expectation.kwargs for expectation in suite], ensure_ascii=False)
    typed = {}
    for name, column in side.table.items():
        if isinstance(column.dtype, pd.StringDtype) and str(name) in arguments:
            cells = RawColumn(column, str(name), form=side.form)
            if not (cells.numbers.unread.any() or cells.numbers.doubtful):
                typed[str(name)] = cells.numbers.values
                continue
            with suppress(InputError):
                typed[str(name)] = parse_local_times(cells, side.timezone)
    return side.table.assign(**typed)


def _is_about_text(expectation: Expectation) -> bool:
    """Whether it concerns how cells are spelled, and so needs them as the file has them."""
    listed = expectation.kwargs.get("value_set")
    has_text_values = isinstance(listed, list) and any(isinstance(value, str) for value in listed)
    return has_text_values or bool(re.search(TEXT_EXPECTATIONS, expectation.type))


def validate_samples(source: Side, target: Side, suite: list[Expectation]) -> Validation:
    """Check the target against the suite, and the source against our expectations of its size, label and scores."""
    structure = [own for own in suite if own.is_ours and "mostly" not in own.kwargs]
    asked = {"source": (source, structure), "target": (target, suite if len(target.table) else structure)}
    definition = _create_batch_definition()
    findings = [
        finding
        for name, (side, listed) in asked.items()
        for finding in _validate_sample(definition, name, side, listed)
    ]
    checked = sum(len(listed) for _, listed in asked.values())
    return Validation(success=not any(finding.structural for finding in findings), checked=checked, findings=findings)


def _validate_sample(definition: Any, name: str, side: Side, suite: list[Expectation]) -> list[FailedExpectation]:
    of_text = [expectation for expectation in suite if not expectation.is_ours and _is_about_text(expectation)]
    of_values = [expectation for expectation in suite if expectation not in of_text]
    typed = _convert_named_columns(side, [expectation for expectation in of_values if not expectation.is_ours])
    findings = _find_failures(definition, name, typed, of_values)
    return findings + _find_failures(definition, name, side.table, of_text) if of_text else findings


def _create_batch_definition() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    # Its log can quote cells.
    logger = logging.getLogger("great_expectations")
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    # A context is not safe to share, and a new one costs little.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("rows").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("rows")
    )


def _find_failures(
    definition: Any, side: str, table: pd.DataFrame, suite: list[Expectation]
) -> list[FailedExpectation]:
    import great_expectations as gx

    built = [_build_expectation(expectation, index, table) for index, expectation in enumerate(suite)]
    outcome = definition.get_batch({"dataframe": table}).validate(
        gx.ExpectationSuite(side, built), result_format="BOOLEAN_ONLY"
    )
    failed = {result["expectation_config"]["meta"]["index"]: result for result in outcome.results if not result.success}
    return [
        _describe_failure(side, suite[index], type(built[index]).__name__, _has_exception(failed[index]))
        for index in sorted(failed)
    ]


def _build_expectation(expectation: Expectation, index: int, table: pd.DataFrame) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    kwargs: dict[str, object] = dict(expectation.kwargs)
    if expectation.is_ours and isinstance(mostly := kwargs.get("mostly"), float):
        # A small target strays further by chance.
        rows = len(table) if expectation.type.endswith("null") else int(table[expectation.column].count())
        kwargs["mostly"] = max(0.0, mostly - compute_sampling_margin(mostly, max(rows, 1)))
    try:
        if expectation.column in table and table[expectation.column].dtype.kind == "M":
            bounds = {key: value for key in ("min_value", "max_value") if isinstance(value := kwargs.get(key), str)}
            kwargs |= {key: pd.Timestamp(value).to_pydatetime() for key, value in bounds.items()}
        return ExpectationConfiguration(expectation.type, kwargs, meta={"index": index}).to_domain_obj()
    except Exception:
        raise InputError(
            f"Great Expectations does not accept {expectation.type} as the suite in gx/expectations has it. "
            "Check its name and arguments."
        ) from None


def _has_exception(result: Any) -> bool:
    """It reports one exception, or one for each of its metrics."""
    info = result.exception_info or {}
    return bool(info.get("raised_exception", info))


def _describe_failure(side: str, expectation: Expectation, kind: str, raised: bool) -> FailedExpectation:
    """In our own words or the user's, since Great Expectations' results quote cells."""
    column = expectation.column
    subject = f"{kind} on {column}" if column else kind
    if raised:
        text = f"{subject} could not be checked in the {side}. Is the column there, and of that type?"
    else:
        says = expectation.meta.get("says") or getattr(expectation, "description", None)
        text = str(says or f"The {{side}} fails {subject}.").replace("{side}", side)
    return FailedExpectation(
        side=side, expectation=kind, column=column, structural=expectation.blocking, success=False, text=text
    )
