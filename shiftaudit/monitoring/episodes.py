"""From daily evidence to episodes of harm: an onset, an alarm and, perhaps, a recovery."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.special import log_softmax, logsumexp

from shiftaudit.monitoring.change_point import ChangePoint, compute_onset_likelihoods
from shiftaudit.monitoring.likelihood_ratios import (
    SIZES,
    TO_POLYNOMIAL,
    AlternativeHypothesis,
    DailyLogLikelihoodRatios,
    Role,
    build_size_powers,
)
from shiftaudit.monitoring.partial_follow_up import EvidenceHistory
from shiftaudit.monitoring.shiryaev_roberts import (
    CumulativeSums,
    compute_control_limits,
    compute_cumulative_sum,
    compute_statistic,
    list_onset_blocks,
)
from shiftaudit.monitoring.timing_changes import TimingChange, find_timing_change
from shiftaudit.stats.arrays import Floats

HARMFUL_ROLES: tuple[Role, ...] = ("harm", "unless calibrated")
# Evidence from follow-up accrues in smaller steps, so it overshoots the limit less.
# Set on unchanged years of real patients; benchmarks/incomplete_labels.py measures it on simulated ones.
FOLLOW_UP_LIMIT_FACTOR = 1.4
RECOVERED = 6.5  # log likelihood; harm that goes on would pass for a recovery once in some years
PLAUSIBLE = -12.0  # the log probability of a hypothesis, under which it cannot hold a recovery back
DATING_DAYS = 60  # with rows, after an alarm, that still sharpen its onset; later changes would blur it
ODDS_OVER_IMPROVEMENT = 8.0  # by which a change short of calibration must beat one that ends calibrated
DOUBTFUL = 0.1  # of the limit; a healthy site is past it on about one night in a hundred


@dataclass(frozen=True)
class Episode:
    """`alarm` and `cleared` are the last days of rows that it took to see the harm, and to see it gone.

    One that `gave_way` ended only because another kind of harm took its place.
    """

    hypothesis: AlternativeHypothesis
    onset: ChangePoint
    alarm: date
    recovery: ChangePoint | None = None
    cleared: date | None = None
    gave_way: bool = False


@dataclass(frozen=True)
class MonitoringResult:
    """`evidence` is the statistic over its limit on each day. `suspected` is a hypothesis short of an alarm now."""

    episodes: list[Episode]
    evidence: Floats
    suspected: AlternativeHypothesis | None
    timing_change: TimingChange | None = None

    @property
    def open_episode(self) -> Episode | None:
        return next((episode for episode in self.episodes if episode.recovery is None), None)


def detect_change_points(
    latest: DailyLogLikelihoodRatios, alarms_a_year: float, history: EvidenceHistory | None = None
) -> MonitoringResult:
    """Return the episodes of harm. An alarm depends on no later day, and the statistic restarts after a recovery.

    With a `history`, each day's statistic uses only the follow-up that was known on that day.
    """
    daily = latest.select_roles(*HARMFUL_ROLES)
    if not len(days := daily.days) or not daily.hypotheses:
        return MonitoringResult([], np.zeros(len(days)), None)
    sums, evidence, timing_change = CumulativeSums.from_daily(daily), np.zeros(len(days)), None
    episodes: list[Episode] = []
    origin = cleared = 0
    while True:
        if history is None:
            parts = _compute_parts(latest, alarms_a_year, origin, np.arange(cleared, len(days)))
        else:
            as_known = ((history.compute_as_known(latest, day), np.array([day])) for day in range(cleared, len(days)))
            parts = np.hstack(
                [_compute_parts(known, alarms_a_year / FOLLOW_UP_LIMIT_FACTOR, origin, day) for known, day in as_known]
            )
        evidence[cleared:] = parts.sum(axis=0)
        if not (evidence[cleared:] >= 1).any():
            suspected = daily.hypotheses[parts[:, -1].argmax()] if evidence[-1] > DOUBTFUL else None
            return MonitoringResult(episodes, evidence, suspected)
        waited = int(np.argmax(evidence[cleared:] >= 1))
        alarm = cleared + waited
        at_alarm = history.compute_as_known(latest, alarm).select_roles(*HARMFUL_ROLES) if history else daily
        posteriors = CumulativeSums.from_daily(at_alarm).compute_log_posteriors(np.arange(origin, alarm + 1), alarm + 1)
        first = origin + int(posteriors.max(axis=(0, 1)).argmax())
        if history and not history.waits_for_horizon:
            timing_change = find_timing_change(history, daily, int(posteriors.max(axis=(1, 2)).argmax()), first, alarm)
            if timing_change and timing_change.is_retracted:
                history = replace(history, waits_for_horizon=True)
                on_mature_labels = detect_change_points(history.compute_latest(), alarms_a_year, history)
                return replace(on_mature_labels, timing_change=timing_change)
        ending = _find_recovery(daily, sums, first, alarm)
        episode = _date_onset(daily, sums, range(origin, alarm + 1), first, ending.first if ending else len(days))
        # Harm that is clear on the very day when the last was seen to be gone never let up.
        if episodes and not waited:
            last = episodes.pop()
            if last.hypothesis.key == episode.hypothesis.key:
                episode = last
            else:
                episodes.append(replace(last, gave_way=True))
        if ending is None:
            episodes.append(replace(episode, recovery=None, cleared=None))
            return MonitoringResult(episodes, evidence, None, timing_change)
        episodes.append(replace(episode, recovery=ending.dated, cleared=days[ending.cleared].item()))
        origin, cleared = ending.first, ending.cleared


def _compute_parts(daily: DailyLogLikelihoodRatios, alarms_a_year: float, origin: int, days: np.ndarray) -> Floats:
    """Return each harmful hypothesis's part of the statistic over its limit, `(hypotheses, days)`."""
    harms, improvements = daily.select_roles(*HARMFUL_ROLES), daily.select_roles("calibrated")
    sums = CumulativeSums.from_daily(harms)
    limits = compute_control_limits(harms, sums, alarms_a_year, days)
    parts = compute_statistic(sums, origin, days).sum(axis=1) / limits
    is_conditional = np.array([hypothesis.role != "harm" for hypothesis in harms.hypotheses])
    if is_conditional.any() and improvements.hypotheses:
        improved = compute_statistic(CumulativeSums.from_daily(improvements), origin, days).sum(axis=(0, 1))
        parts[is_conditional] /= 1 + ODDS_OVER_IMPROVEMENT * improved / limits
    return np.asarray(parts)


def _date_onset(
    daily: DailyLogLikelihoodRatios, sums: CumulativeSums, starts: range, likeliest: int, end: int
) -> Episode:
    """`starts` run up to the alarm. The hypothesis is chosen on the later span with the strongest evidence."""
    ends = np.arange(starts.stop, min(end, starts.stop + DATING_DAYS) + 1)
    scores = sums.compute_log_posteriors(likeliest, ends)
    hypothesis, _, last = map(int, np.unravel_index(scores.argmax(), scores.shape))
    evidence = _deflate_evidence(daily, hypothesis, slice(starts.start, ends[last]))
    onset = ChangePoint.from_likelihoods(daily.days, compute_onset_likelihoods(evidence, len(starts)), starts.start)
    return Episode(daily.hypotheses[hypothesis], onset, daily.days[starts[-1]].item())


def _deflate_evidence(daily: DailyLogLikelihoodRatios, hypothesis: int, span: slice) -> Floats:
    """`(sizes, days)` of evidence, less what it owes to patients with several rows."""
    inflation = 1 + daily.repeats[hypothesis, span].sum() / max(daily.information[hypothesis, span].sum(), 1e-9)
    return daily.evidence[hypothesis, :, span] / max(inflation, 1)


@dataclass(frozen=True)
class _Recovery:
    """`first` is the first day without the harm."""

    first: int
    cleared: int
    dated: ChangePoint


def _find_recovery(daily: DailyLogLikelihoodRatios, sums: CumulativeSums, began: int, alarm: int) -> _Recovery | None:
    """The days since some day must favour the source over every plausible hypothesis and size of the harm.

    Each is taken a unit smaller, since an alarm overstates it, and harm to a few is faint in any one direction.
    """
    ends = np.arange(alarm + 1, len(daily.days) + 1)
    probabilities = log_softmax(sums.compute_log_posteriors(began, ends), axis=(0, 1))
    plausible = probabilities.max(axis=(1, 2)) > PLAUSIBLE
    of_plausible = CumulativeSums(**{name: values[plausible] for name, values in vars(sums).items()})
    lesser = replace(of_plausible, evidence=build_size_powers(SIZES - 1) @ TO_POLYNOMIAL @ of_plausible.evidence)
    gone, since = np.zeros(len(ends)), ends.copy()
    for firsts, held in zip(*list_onset_blocks(alarm + 1, ends), strict=True):
        before = probabilities[plausible][..., np.maximum(firsts - ends[0], 0)]
        evidence = np.where(
            held > 0, -logsumexp(before + lesser.compute_log_bayes_factors(firsts, ends), axis=(0, 1)), 0
        )
        since = np.where(evidence > gone, firsts, since)
        gone = np.maximum(evidence, gone)
    if not (gone >= RECOVERED).any():
        return None
    waited = int(np.argmax(gone >= RECOVERED))
    at_its_end = probabilities[..., since[waited] - ends[0]]
    hypothesis, size = map(int, np.unravel_index(at_its_end.argmax(), at_its_end.shape))
    harm = compute_cumulative_sum(_deflate_evidence(daily, hypothesis, slice(alarm + 1, alarm + waited))[size])
    return _Recovery(
        alarm + 1 + int(harm.argmax()), alarm + waited, ChangePoint.from_likelihoods(daily.days, harm, alarm + 1)
    )
