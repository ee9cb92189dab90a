"""The rows of one audit, chosen from the snapshots by site and time, and reduced to stays."""

from __future__ import annotations

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from shiftaudit.config.fields import Filter
from shiftaudit.config.file_format import normalize_header
from shiftaudit.config.sections import Analysis, Period
from shiftaudit.config.windows import parse_window, resolve_span, to_local_naive
from shiftaudit.data.cohort import LATER, OUTSIDE, Cohort, CohortSample, ScoreTimes
from shiftaudit.data.labels import COMPETING, find_impossible_labels, read_known_labels
from shiftaudit.data.outcome_columns import StayColumns, add_outcome_columns, describe_short_follow_up, read_follow_up
from shiftaudit.data.outcomes import Outcomes
from shiftaudit.data.predictions import is_text, list_classes, reject_new_labels
from shiftaudit.data.reviews import add_reviews
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.shared_rows import find_shared_rows, measure_duplicate_share
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.times import find_isolated_times, parse_local_times
from shiftaudit.data.tables.typed import as_keys, match_values
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Flags, Ints
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.steps import Run

ISOLATED = "dated far from all other rows"


def count_source(log: Table, outcomes: Table | None, period: Period, settings: Rules) -> tuple[int, int]:
    """Count the source's rows in a log, and those of them that have a label there or in the outcomes."""
    for where in filter(None, (settings.where, period.where)):
        log = log.select_rows(_match_filter(log, where))
    if settings.time:
        log = log.select_rows(select_period(log, settings.time, period, settings.zone))
    if (outcomes := _select_outcomes(outcomes, settings)) is not None and settings.outcomes:
        logged, listed = as_keys(log[settings.outcomes.key], outcomes[settings.outcomes.key])
        return len(log), int(np.isin(logged, listed).sum())
    has_label = settings.label is not None and settings.label in log
    return len(log), int((log[str(settings.label)].spellings.codes >= 0).sum()) if has_label else 0


def select_period(log: Table, time: str, period: Period, timezone: str) -> Flags:
    """By each row's own time."""
    return np.asarray(_match_period(pd.Series(parse_local_times(log[time], timezone)), period, timezone, datetime.max))


def choose_cohort(
    tables: dict[str, Table], periods: list[Period], one_log: bool, settings: Analysis, as_of: datetime, run: Run
) -> Cohort:
    """`tables` are the source and the target, and any `outcomes`, `source_outcomes` and `reviews`."""
    rules = Rules.from_settings(settings)
    dated = settings.time or settings.label_time or (settings.outcomes and settings.outcomes.closed)
    moment = to_local_naive(as_of, settings.zone) if dated else datetime.max
    return run("select", select_rows, tables, periods, one_log, rules, moment)


def select_rows(
    tables: dict[str, Table],
    periods: list[Period],
    one_log: bool,
    settings: Rules,
    as_of: datetime,
) -> Cohort:
    """Choose the site's rows in each window, join their labels and reduce them to stays."""
    label, outcomes = settings.label, tables.get("outcomes")
    if label and outcomes is None and label not in tables["source"] and "reviews" not in tables:
        raise InputError(
            f"{tables['source'].describe_missing_column(label)} A label in another table "
            "needs `outcomes` in the settings."
        )
    labelled = [
        table[label]
        for table in ([outcomes] if outcomes is not None else [tables["source"], tables["target"]])
        if label and label in table
    ]
    classes, are_classes = settings.classes, settings.classes is not None
    if settings.from_model and labelled and classes is None:
        classes = list_classes(labelled)
        are_classes = settings.event is None and len(classes or ()) > 2 and is_text(labelled[0])
    rules = {"source": _get_source_rules(tables["source"], periods[0], settings), "target": settings}
    joined = {name: tables.get(f"{name}_outcomes", outcomes) for name in rules}
    source, target = (
        _build_sample(
            tables[name],
            _select_outcomes(joined[name], settings),
            period,
            rules[name],
            classes if are_classes else None,
            as_of,
            name == "source",
            [tables[other] for other in rules if joined[other] is joined[name] and tables[other] is not tables[name]],
        )
        for name, period in zip(rules, periods, strict=True)
    )
    if settings.review_key:
        source, target = (add_reviews(sample, tables["reviews"], settings.review_key) for sample in (source, target))
    if not len(source.rows):
        cause = source.describe_future_dates("source", settings.time) or "Check its file, `where` and its window."
        raise InputError(f"No row of the source is selected. {cause}")
    # A dated target that is still young is monitored, and judged once its follow-up has grown.
    for name, sample in {"source": source, **({} if settings.time else {"target": target})}.items():
        if shortfall := describe_short_follow_up(sample.outcomes.follow_up, name):
            raise InputError(f"{shortfall} Use scores for a shorter horizon, or wait for more follow-up.")
    has_both_labels = label and outcomes is None and label in source.rows and label in target.rows
    if settings.event is not None and label and has_both_labels and not settings.follow_up_days:
        reject_new_labels(source.rows[label], target.rows[label])
    notes = _check_shared_rows(source, target, one_log, rules["source"])
    is_impossible = [find_impossible_labels(source.outcomes.labels, side.outcomes.labels) for side in (source, target)]
    if any(flags.any() for flags in is_impossible):
        notes.append(f"A few values of {label!r} lie impossibly far from the others, so they count as missing.")
        source, target = (
            side.replace_labels(np.where(flags, np.nan, side.outcomes.labels))
            for side, flags in zip((source, target), is_impossible, strict=True)
        )
    short = [name for name, table in tables.items() if table.is_short]
    notes += [f"The {name} has fewer rows than its footer counts. Check that the export is whole." for name in short]
    return Cohort(source, target, classes, are_classes, tuple(notes))


def _select_outcomes(outcomes: Table | None, settings: Rules) -> Table | None:
    if outcomes is None or not (settings.outcomes and settings.outcomes.where):
        return outcomes
    if not (is_kept := _match_filter(outcomes, settings.outcomes.where)).any() and len(outcomes):
        raise InputError(
            f"No row of the outcomes matches `outcomes.where`, {settings.outcomes.where}. Check its values."
        )
    return outcomes.select_rows(is_kept)


def _get_source_rules(source: Table, period: Period, settings: Rules) -> Rules:
    needs_times = period.window or period.last_days or period.exclude or settings.encounters
    return settings.without_times() if settings.time and settings.time not in source and not needs_times else settings


def _build_sample(
    log: Table,
    outcomes: Table | None,
    period: Period,
    settings: Rules,
    classes: list[str] | None,
    as_of: datetime,
    is_source: bool,
    other_logs: list[Table],
) -> CohortSample:
    """`other_logs` have the rest of the stays that `outcomes` can list."""
    logs = [log, *other_logs]
    for where in filter(None, (settings.where, period.where)):
        log = log.select_rows(_match_filter(log, where))
    labels = read_known_labels(log, outcomes, settings, classes, as_of)
    index = pd.DataFrame({"label": labels.values, "stay": np.arange(len(log)), "matched": labels.matched})
    excluded: dict[str, int] = {}
    latest = None

    def exclude_rows(reason: str, rows: pd.Series | Flags) -> None:
        nonlocal index
        if rows.any():
            excluded[reason] = int(rows.sum())
            index = index[~rows]

    if settings.time:
        index["time"] = index["start"] = parse_local_times(log[settings.time], settings.zone)
        if labels.times is not None:
            index["known"] = labels.times
        if labels.cut_offs is not None:
            index["cut_off"] = labels.cut_offs
        if settings.encounters:
            (keys,) = as_keys(log[settings.encounters.id])
            index["stay"] = np.where(keys < 0, -1, pd.factorize(keys)[0])
            exclude_rows("no encounter id", index["stay"] < 0)
        exclude_rows("no time", index["time"].isna())
        exclude_rows(LATER, index["time"] > as_of)
        exclude_rows(ISOLATED, find_isolated_times(index["time"].to_numpy()))
        recorded = pd.concat([index[name] for name in ("time", "known") if name in index])
        recorded_times = recorded[recorded <= as_of].to_numpy()
        latest = recorded_times[~find_isolated_times(recorded_times)].max() if len(index) else None
        if settings.encounters:
            index["start"] = index.groupby("stay")["time"].transform("min")
            index["label"] = index.groupby("stay")["label"].transform("max")
        if settings.event_time and "known" in index:
            has_ended = index["label"].isin((1, COMPETING))
            exclude_rows("after the event", has_ended & (index["known"].dt.normalize() < index["time"].dt.normalize()))
        exclude_rows(OUTSIDE, ~_match_period(index["start"], period, settings.zone, as_of))
        index = index.sort_values(["stay", "time"], kind="stable")
        if "cut_off" in index:
            exclude_rows("after the cut-off", _find_scores_after_cut_off(index))
    stay = pd.factorize(index["stay"])[0] if settings.encounters else np.arange(len(index))
    stays = index[np.diff(stay, prepend=-1) > 0]
    if len(index) > len(stays):
        excluded["further scores of the same stay"] = len(index) - len(stays)
    mature = np.ones(len(stays), dtype=bool)
    if settings.horizon_days:
        mature = (stays["start"] <= as_of - timedelta(days=settings.horizon_days)).to_numpy()
    matched, recorded_dates = None, np.full(len(stays), "NaT", "datetime64[D]")
    if outcomes is not None and (join := settings.outcomes):
        matched = stays["matched"].to_numpy(dtype=bool)[mature]
        if join.events_only:
            listed, *logged = as_keys(outcomes[join.key], *(one[join.key] for one in logs if join.key in one))
            matched = np.isin(listed, np.concatenate(logged))
        if join.events_only and settings.time:
            dated = stays["known"].fillna(stays["start"]) if settings.label_time else stays["start"]
            recorded_dates = dated.where(stays["matched"]).to_numpy().astype("datetime64[D]")
    rows = log.select_rows(index.index.to_numpy() if settings.time else slice(None))
    start = stays["start"].to_numpy() if settings.time else None
    label = np.where(mature, stays["label"], np.nan)
    outcome_rows = np.full(len(stays), np.nan) if labels.outcome_rows is None else labels.outcome_rows[stays.index]
    first_rows = rows if len(rows) == len(stays) else log.select_rows(stays.index.to_numpy())
    columns, follow_up = StayColumns(first_rows, outcomes, outcome_rows, is_source), None
    if settings.follow_up_days:
        exported_at = np.datetime64(as_of)
        if settings.event_time and latest is not None:
            exported_at = min(exported_at, latest.astype("datetime64[D]") + np.timedelta64(1, "D"))
        follow_up = read_follow_up(label, stays, columns, settings, exported_at)
        label = follow_up.labels if follow_up else np.where(label == COMPETING, 0, label)
    delay = ((stays["known"] - stays["start"]) / timedelta(days=1)).to_numpy() if "known" in stays else None
    attributes = pd.DataFrame(index=range(len(log))) if labels.event_attributes is None else labels.event_attributes
    return CohortSample(
        rows,
        stay,
        add_outcome_columns(Outcomes(label, mature, delay, recorded_dates, follow_up), columns, settings),
        start,
        excluded,
        matched,
        latest,
        attributes.iloc[stays.index],
        _read_score_times(index, stay, settings) if settings.encounters else None,
    )


def _read_score_times(rows: pd.DataFrame, stay: Ints, settings: Rules) -> ScoreTimes:
    """`rows` is sorted by stay and time."""
    onset = "cut_off" if "cut_off" in rows else "known" if settings.event_time and "known" in rows else None
    hours = (rows["time"] - rows["start"]) / timedelta(hours=1)
    onsets = ((rows[onset] - rows["start"]) / timedelta(hours=1)).groupby(stay).min().to_numpy() if onset else None
    return ScoreTimes(hours.to_numpy(), onsets)


def _find_scores_after_cut_off(rows: pd.DataFrame) -> pd.Series:
    """`rows` is sorted by stay and time. A cut-off at midnight may be a date, whose time of day is unknown.

    Scores of that date may come after the event, so they are dropped. A stay's first score is kept, or every stay with
    an event on its first day would be lost.
    """
    cut_offs = rows.groupby("stay")["cut_off"].transform("min")
    is_first_on_that_date = (rows["time"].dt.normalize() == cut_offs) & ~rows["stay"].duplicated()
    return (rows["time"] >= cut_offs) & ~is_first_on_that_date


def _match_filter(log: Table, where: Filter) -> Flags:
    return np.asarray(np.all([match_values(log[name], values) >= 0 for name, values in where.items()], axis=0))


def _match_period(times: pd.Series, period: Period, timezone: str, as_of: datetime) -> pd.Series:
    inside = times.between(*resolve_span(period.window, period.last_days, timezone, as_of), inclusive="left")
    for window in period.exclude:
        inside &= ~times.between(*parse_window(window, timezone), inclusive="left")
    return inside


def list_stable_columns(first: Table, second: Table, settings: Rules) -> list[str]:
    """Those by which a row is known again. It is the same row after its label has arrived."""
    of_outcome = [settings.label, settings.label_time, settings.duration, settings.label_probability]
    late = set(
        map(normalize_header, [*of_outcome, settings.proxy_label, settings.outcomes and settings.outcomes.closed])
    )
    return [
        name
        for name in first.names
        if normalize_header(name) not in late and first.is_unique(name) and second.is_unique(name)
    ]


def _check_shared_rows(source: CohortSample, target: CohortSample, one_log: bool, settings: Rules) -> list[str]:
    """Refuse rows that are known to be in both samples, and remark on rows that look it."""
    if stays := settings.encounters:
        keys = as_keys(source.select_stay_rows("first")[stays.id], target.select_stay_rows("first")[stays.id])
        starts = zip(keys, (source.start, target.start), strict=True)
        first, second = (pd.MultiIndex.from_arrays(stay) for stay in starts)
        on_both, repeats = int(second.isin(first).sum()), 0.0
    else:
        tables = source.rows, target.rows
        names = list_stable_columns(*tables, settings)
        on_both = len(find_shared_rows(*tables, names))
        repeats = max(measure_duplicate_share(table, names) for table in tables) if on_both else 0.0
    # Rows that never repeat within a sample are known by their content, given a time or a file in common.
    if on_both and bool(one_log) + bool(settings.time) + (not repeats) >= 2:
        raise InputError(
            "Some rows fall in both the source and the target. Give them other revisions, or windows that do not "
            "meet (--source-window, --target-window). A target's `last_days` may reach back into the source."
        )
    if on_both > max(SMALL_CELL, (0.01 + 5 * repeats) * target.stay_count):
        return ["Some rows are identical on both sides. If they are the same patients, changes are understated."]
    return []
