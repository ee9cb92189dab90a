"""The alternative hypotheses along each direction, and their daily log likelihood ratios on a log's rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.monitoring.directions import LEVEL, Direction, Material
from shiftaudit.monitoring.events import Events
from shiftaudit.monitoring.likelihood_ratios import (
    SIZES,
    AlternativeHypothesis,
    DailyLogLikelihoodRatios,
    ResidualTerms,
    Role,
)
from shiftaudit.residuals.contrasts import compute_flawless_precision
from shiftaudit.stats.arrays import Floats, Ints, apply_weights, select_optional, sum_by_code, to_float32
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.glm import compute_moments, fit_glm

MIN_INFORMATION = 3.0  # about as many outcomes expected of a direction in the source, for it to be watched
CLEAR_FLAW = 2.0  # standard errors, from which a move back to good calibration is allowed for
CALIBRATED_OFFSETS = np.array([-0.2, 0.2, -0.6, 0.6])  # in units; within the tolerance of calibration
MAX_OUTCOME_RETURN = np.log(2.5)  # in log odds; a model that is further off is calibrated only by new scores


@dataclass(frozen=True)
class _Rows:
    """One kind of event in both samples. `day` indexes the log's days.

    `lift` is how far the log odds would move for everyone if the model became calibrated, where that is clear.
    `rescaling` is each day's evidence that the scores moved by that much, where an improvement requires it.
    Unless `are_labels_final`, each hypothesis must lie along one vector at all of its sizes.
    """

    events: Events
    source_count: int
    day: Ints
    day_count: int
    weights: Floats
    within_patient_covariance: Floats
    lift: float
    rescaling: Floats | float
    are_labels_final: bool = True


@dataclass
class _Columns:
    """`vectors` are sparse: the rows that each reaches, and its values there."""

    hypotheses: list[AlternativeHypothesis] = field(default_factory=list)
    evidence: list[Floats] = field(default_factory=list)
    information: list[Floats] = field(default_factory=list)
    repeats: list[Floats] = field(default_factory=list)
    baseline_variance: list[float] = field(default_factory=list)
    vectors: list[tuple[Ints, Floats]] = field(default_factory=list)
    vector_indices: list[int] = field(default_factory=list)
    gains: list[Floats] = field(default_factory=list)


def compute_likelihood_ratios(
    samples: PooledSamples,
    kinds: list[Events],
    covariances: list[Floats],
    directions: list[Direction],
    days: np.ndarray,
    material: Material,
) -> DailyLogLikelihoodRatios:
    """`samples` holds inputs only.

    `days` are those of its target's rows, and `covariances` has an array for each of `kinds`.
    """
    distinct, day = np.unique(days, return_inverse=True)
    found = _Columns()
    for events, covariance in zip(kinds, covariances, strict=True):
        _add_events(found, _build_rows(samples, events, covariance, day, len(distinct)), samples, directions, material)
    return _stack_columns(found, distinct)


def compute_expected_ratios(
    samples: PooledSamples,
    events: Events,
    covariance: Floats,
    directions: list[Direction],
    day: Ints,
    calendar: np.ndarray,
    material: Material,
) -> tuple[DailyLogLikelihoodRatios, ResidualTerms]:
    """Return the same for `events` whose log rows have their risks as labels, and how residuals would change it.

    `day` indexes the `calendar` for each of those rows.
    """
    found, rows = (
        _Columns(),
        replace(_build_rows(samples, events, covariance, day, len(calendar)), are_labels_final=False),
    )
    _add_events(found, rows, samples, directions, material)
    vectors = np.zeros((len(found.vectors), len(samples)), np.float32)
    for vector, (reached, values) in zip(vectors, found.vectors, strict=True):
        vector[reached] = values
    of_source, of_log = np.split(vectors, [rows.source_count], axis=1)
    information = [sum_by_code(day, rows.weights[rows.source_count :] * one**2, len(calendar)) for one in of_log]
    terms = ResidualTerms(
        of_source,
        of_log,
        to_float32(np.reshape(information, (len(vectors), len(calendar)))),
        np.array(found.vector_indices, dtype=int),
        to_float32(np.reshape(found.gains, (-1, len(SIZES)))),
    )
    return _stack_columns(found, calendar), terms


def _build_rows(samples: PooledSamples, events: Events, covariance: Floats, day: Ints, day_count: int) -> _Rows:
    weights = apply_weights(compute_moments(events.linear_predictor, True)[1], events.weights)
    source = np.arange(samples.source_count)
    variance = _compute_variance(weights[source].sum(), covariance[source].sum())
    lift = _shrink_flaw(_fit_offsets(events, source, np.ones(samples.source_count))[1], variance)
    rescaling = _score_rescaling(events, samples.source_count, day, day_count, lift)
    return _Rows(events, samples.source_count, day, day_count, weights, covariance, lift, rescaling)


def _add_events(
    found: _Columns, rows: _Rows, samples: PooledSamples, directions: list[Direction], material: Material
) -> None:
    for direction in [LEVEL] if rows.events.kind == "large errors" else directions:
        values = direction.compute_values(samples.table, rows.events.curve_log_odds, rows.weights[: rows.source_count])
        _add_direction(found, rows, direction, values, material.get_unit(direction.shape))


def _stack_columns(found: _Columns, days: np.ndarray) -> DailyLogLikelihoodRatios:
    shape = len(found.hypotheses), len(days)
    return DailyLogLikelihoodRatios(
        hypotheses=found.hypotheses,
        days=days,
        evidence=to_float32(np.reshape(found.evidence, (shape[0], len(SIZES), shape[1]))),
        information=to_float32(np.reshape(found.information, shape)),
        repeats=to_float32(np.reshape(found.repeats, shape)),
        baseline_variance=np.array(found.baseline_variance),
    )


def _score_rescaling(events: Events, source_count: int, day: Ints, day_count: int, lift: float) -> Floats | float:
    """Return each day's Gaussian log likelihood ratio, up to 1, that the scores' log odds moved by `-lift`."""
    if events.score_log_odds is None or abs(lift) < MAX_OUTCOME_RETURN:
        return 0.0
    source, log = np.split(events.score_log_odds, [source_count])
    ratios = -lift * (log - source.mean() + lift / 2) / max(source.var(), 1)
    return np.minimum(sum_by_code(day, ratios, day_count), 1)


def _add_direction(found: _Columns, rows: _Rows, direction: Direction, values: Floats, unit: float) -> None:
    """Add the hypotheses of one direction. Offsets are in log odds per unit of `values`, from the outcome model."""
    events, reached = rows.events, np.flatnonzero(values)
    source, log = np.split(reached, [np.searchsorted(reached, rows.source_count)])
    if rows.weights[source] @ values[source] ** 2 < MIN_INFORMATION:
        return
    own, flaw = _fit_offsets(events, source, values[source])
    baseline, variance, dispersion = _estimate_baseline(rows, direction, source, values[source], own)
    is_centred = direction.shape in ("slope", "trend")
    lift = 0 if is_centred else rows.lift
    to_calibration = lift + _shrink_flaw(flaw - lift, variance)
    covariance = rows.within_patient_covariance[log] + (dispersion - 1) * rows.weights[log]
    row_weights, happened = select_optional(events.weights, log), events.happened[log]
    if is_centred and rows.lift * events.linear_predictor[source].mean() < 0:
        # Odds that came right, and so nearer to even, would be no harm but bring more noise along every input.
        probabilities = to_probability(events.linear_predictor[log])
        covariance = covariance + apply_weights((happened - probabilities) * (1 - 2 * probabilities), row_weights)
    day, along, linear_predictor = (
        rows.day[log - rows.source_count],
        to_float32(values[log]),
        to_float32(events.linear_predictor[log]),
    )
    information, repeats = (
        sum_by_code(day, part * (unit * along) ** 2, rows.day_count) for part in (rows.weights[log], covariance)
    )

    def sum_by_day(of_rows: Floats) -> Floats:
        return sum_by_code(day, apply_weights(of_rows, row_weights), rows.day_count)

    seen = sum_by_day(along * happened)

    @cache
    def compute_likelihood(offset: float) -> Floats:
        shifted = np.minimum(linear_predictor + np.float32(offset) * along, 80)
        return offset * seen - sum_by_day(np.log1p(np.exp(shifted)))

    def add_evidence(sign: int, role: Role, evidence: Floats, gains: Floats) -> None:
        found.hypotheses.append(AlternativeHypothesis(events.kind, events.column, direction, sign, role))
        found.evidence.append(evidence)
        found.information.append(information)
        found.repeats.append(repeats)
        found.baseline_variance.append(variance / unit**2)
        found.vector_indices.append(len(found.vectors) - 1)
        found.gains.append(gains)

    def add_hypothesis(sign: int, role: Role, offsets: Floats, null: float) -> None:
        evidence = np.array(list(map(compute_likelihood, offsets))) - compute_likelihood(null)
        add_evidence(sign, role, evidence + (rows.rescaling if role == "calibrated" else 0), offsets - null)

    found.vectors.append((reached, values[reached]))
    for sign in (1,) if events.kind == "large errors" else (1, -1):
        steps = sign * unit * SIZES
        if sign * to_calibration <= 0:
            add_hypothesis(sign, "harm", baseline + steps, baseline)
            continue
        # Calibration lies this way. Past it is harm in any case, and short of it unless the model ends up calibrated.
        calibrated = baseline + to_calibration
        add_hypothesis(sign, "harm", calibrated + steps, calibrated)
        add_hypothesis(sign, "unless calibrated", baseline + steps, baseline)
        if events.has_calibrated_slope and (direction is LEVEL or abs(rows.lift) < unit):
            add_hypothesis(sign, "calibrated", calibrated + unit * CALIBRATED_OFFSETS, baseline)
    if direction is LEVEL and events.score_log_odds is not None:
        # The scores as they are, as after a recalibration that corrected their slope too.
        to_scores = events.score_log_odds - events.linear_predictor
        offsets = to_scores[log] + unit * CALIBRATED_OFFSETS[:, None] * rows.are_labels_final
        evidence = np.array([sum_by_day(one * happened - np.logaddexp(0, linear_predictor + one)) for one in offsets])
        found.vectors.append((reached, to_scores - baseline))
        add_evidence(0, "calibrated", evidence - compute_likelihood(baseline) + rows.rescaling, np.ones(len(SIZES)))


def _estimate_baseline(
    rows: _Rows, direction: Direction, source: Ints, values: Floats, own: float
) -> tuple[float, float, float]:
    """Return the source's offset along a direction, that estimate's variance, and the residuals' overdispersion.

    `own` is the maximum likelihood offset. Along an input with no sign of a flaw it is shrunk towards zero.
    """
    events, squares = rows.events, values**2
    means, weights = compute_moments(events.linear_predictor[source] + own * values, True)
    row_weights = select_optional(events.weights, source)
    weights, residuals = (apply_weights(one, row_weights) for one in (weights, events.happened[source] - means))
    information, observed = float(weights @ squares), squares * residuals**2
    modelled = float(rows.weights[source] @ squares)
    dispersion = max(information, observed.sum() - CLEAR_FLAW * np.linalg.norm(observed - weights * squares)) / modelled
    variance = (
        _compute_variance(modelled, float(rows.within_patient_covariance[source] @ squares))
        * max(dispersion, 1)
        * (modelled / information) ** 2
    )
    prior_precision = 0.0
    if direction.term and not events.model.is_misspecified and events.model.columns.isdisjoint(direction.term.columns):
        prior_precision = float(compute_flawless_precision(own / variance, 1 / variance))
    shrinkage = 1 / (1 + prior_precision * variance)
    return shrinkage * own, shrinkage * variance, max(dispersion, 1)


def _compute_variance(information: float, repeats: float) -> float:
    return max(1, 1 + repeats / information) / information


def _fit_offsets(events: Events, source: Ints, values: Floats) -> tuple[float, float]:
    """The source's own departure from its curve along these values, and how far from that a calibrated model is."""
    offset, row_weights = events.linear_predictor[source], select_optional(events.weights, source)
    own, calibrated = (
        float(fit_glm(values[None], outcome[source], offset, True, row_weights=row_weights).coefficients[0])
        for outcome in (events.happened, events.calibrated)
    )
    return own, calibrated - own


def _shrink_flaw(flaw: float, variance: float) -> float:
    """Breiman's garrote: nothing of a flaw that may be chance, and nearly all of a plain one."""
    return flaw - CLEAR_FLAW**2 * variance / flaw if flaw**2 > CLEAR_FLAW**2 * variance else 0.0
