"""Reading the columns that say how labels were observed: follow-up, review, treatment and sample weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.data.labels import COMPETING
from shiftaudit.data.outcomes import Outcomes
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_numbers
from shiftaudit.errors import InputError
from shiftaudit.incomplete_labels.follow_up import MIN_UNCENSORED_SHARE, FollowUp, Status
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.rounding import round_significant

MIN_EFFECTIVE_ROWS = 50  # by Kish's formula
DAY = np.timedelta64(1, "D")
MISMATCH_ERRORS, MISMATCH_SHARE = 5.0, 0.25  # by which the rows that the labelled ones stand for can miss the count


@dataclass(frozen=True)
class StayColumns:
    """The columns of one sample's stays, from `log` or else from their rows in the `outcomes` table (NaN for none).

    An `is_source` may lack a column, since it often predates the reviews or the treatment.
    """

    log: Table
    outcomes: Table | None
    outcome_rows: Floats
    is_source: bool

    def read_numbers(self, name: str | None) -> Floats | None:
        if name is None:
            return None
        if self.outcomes is not None and name in self.outcomes and name not in self.log:
            return pd.Series(as_numbers([self.outcomes[name]])).reindex(self.outcome_rows).to_numpy()
        if name not in self.log and (self.is_source or not len(self.log)):
            return None
        return as_numbers([self.log[name]])

    def reject_rows(self, is_invalid: Flags, name: str | None, problem: str) -> None:
        if is_invalid.any():
            cells = self.log[str(name)] if name in self.log else self.log[self.log.names[0]]
            location = cells.locate_first(is_invalid)
            raise InputError(f"Column {name!r} of the {self.log.side} {problem}. The first such row is {location}.")


def add_outcome_columns(outcomes: Outcomes, columns: StayColumns, rules: Rules) -> Outcomes:
    """Return `outcomes` with the weights, review probabilities, proxy labels and treatment that `rules` name."""
    weights, proxy = columns.read_numbers(rules.sample_weight), columns.read_numbers(rules.proxy_label)
    if weights is not None:
        columns.reject_rows(~(weights > 0), rules.sample_weight, "is `sample_weight`, but is missing or not above 0")
        if weights.sum() ** 2 < min(MIN_EFFECTIVE_ROWS, len(weights) / 10) * (weights @ weights):
            problem = f"is `sample_weight`, but a few weights are so large that under {MIN_EFFECTIVE_ROWS} rows count"
            columns.reject_rows(weights == weights.max(), rules.sample_weight, problem)
    if proxy is not None:
        columns.reject_rows((proxy < 0) | (proxy > 1), rules.proxy_label, "is `proxy_label`, but is not from 0 to 1")
    if rules.label_probability:
        outcomes = replace(outcomes, label_probabilities=_read_label_probabilities(outcomes, columns, rules))
    treatment = columns.read_numbers(rules.treatment)
    if treatment is not None:
        is_invalid = outcomes.is_estimable & ~np.isin(treatment, (0, 1))
        columns.reject_rows(is_invalid, rules.treatment, "is `treatment`, but is missing or is not 0/1 or yes/no")
    is_treated = None if treatment is None else treatment == 1
    return replace(outcomes, sample_weights=weights, proxy_labels=proxy, is_treated=is_treated)


def _read_label_probabilities(outcomes: Outcomes, columns: StayColumns, rules: Rules) -> Floats | None:
    name, is_observed = rules.label_probability, outcomes.is_observed
    probabilities = columns.read_numbers(name) if is_observed.any() else None
    if probabilities is None or (columns.is_source and np.isnan(probabilities).all()):
        return None
    is_invalid = is_observed & ~((probabilities > 0) & (probabilities <= 1))
    columns.reject_rows(is_invalid, name, "is `label_probability`, but is not above 0 and at most 1 beside a label")
    weights, row_count = 1 / probabilities[is_observed], outcomes.is_mature.sum()
    if (weights == 1).all():
        return None
    if abs(weights.sum() - row_count) > max(
        MISMATCH_ERRORS * np.sqrt(weights @ (weights - 1)), MISMATCH_SHARE * row_count
    ):
        raise InputError(
            f"By {name!r}, the labelled rows of the {columns.log.side} stand for about "
            f"{round_significant(weights.sum() / row_count, 2):g} times its rows. With `label_probability`, give every "
            "row that could have been reviewed and no other. For a table of sampled rows alone, use `sample_weight`."
        )
    return probabilities


def read_follow_up(
    labels: Floats, stays: pd.DataFrame, columns: StayColumns, rules: Rules, exported_at: np.datetime64
) -> FollowUp | None:
    """Return each stay's follow-up as it was known at `exported_at`, or None if this sample does not record it.

    Args:
        labels: 1 for the event, COMPETING for a competing event, 0 for neither, and NaN where there is none.
        stays: Where there are times, each stay's `start` and, with `event_time`, when its label was `known`.
    """
    assert rules.follow_up_days is not None
    ages = (exported_at - stays["start"].to_numpy()) / DAY if "start" in stays else np.full(len(labels), np.inf)
    if rules.event_time and "known" in stays:
        days = (stays["known"] - stays["start"]).to_numpy() / DAY
        is_undated = np.isin(labels, (1, COMPETING)) & np.isnan(days)
        columns.reject_rows(is_undated, rules.event_time, "is `event_time`, but is missing beside an event")
        is_unexplained = np.isnan(labels) & (days <= ages)
        columns.reject_rows(is_unexplained, rules.event_time, "is `event_time`, but has a time beside a blank label")
        problem = "is `event_time`, but is before the score. List a placeholder date under `files.missing` (--missing)"
        columns.reject_rows(days <= -1, rules.event_time, problem)
        days = np.where(np.isnan(days + labels), np.inf, np.maximum(days, 0))
    elif (durations := columns.read_numbers(rules.duration)) is not None:
        is_invalid = ~np.isnan(labels) & ~(durations >= 0)
        columns.reject_rows(is_invalid, rules.duration, "is `duration`, but is missing or negative beside a label")
        problem = "is `duration`, but has a value beside a blank label. Give a censored row the label for no event"
        columns.reject_rows(np.isnan(labels) & (durations > 0), rules.duration, problem)
        days = np.where(np.isnan(labels), np.nan, durations)
    else:
        return None
    followed = np.minimum(ages, rules.follow_up_days)
    has_ended, days = days <= followed, np.minimum(days, followed)
    status = np.select(
        [has_ended & (labels == 1), has_ended & (labels == COMPETING), days >= rules.follow_up_days],
        [Status.EVENT, Status.COMPETING_EVENT, Status.REACHED_HORIZON],
        Status.CENSORED,
    )
    return FollowUp(days, status, rules.follow_up_days)


def describe_short_follow_up(follow_up: FollowUp | None, sample_name: str) -> str | None:
    """Return why `follow_up` cannot support its horizon, if it cannot."""
    if follow_up is None or (supported_days := follow_up.find_supported_days()) >= follow_up.horizon_days:
        return None
    return (
        f"horizon_days={follow_up.horizon_days:g} exceeds the follow-up of the {sample_name}: after about "
        f"{round_significant(supported_days, 2):g} days, under {MIN_UNCENSORED_SHARE:.0%} of its patients, or ten or "
        "fewer, are still followed."
    )
