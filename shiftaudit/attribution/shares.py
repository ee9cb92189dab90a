"""From coalition values to each node's share, its interval, and whether it is a cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from shiftaudit.attribution.game import CoalitionValues, Game
from shiftaudit.attribution.result import Attribution, JointShare, NodeShare
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.stats import shapley
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric

CAUSE_LEVEL = 0.05  # shared among the players
MIN_OVERLAPPING_ROWS = 100  # effective ones, below which a node under one without overlap cannot be tested
# A share's prior variance, in units of its noise, is PRIOR_FLOOR + (evidence / PRIOR_KNEE) ** PRIOR_POWER, where the
# evidence is a squared z score. The three were chosen on the cases of benchmarks/cases.py.
PRIOR_FLOOR = 0.3
PRIOR_KNEE = 7
PRIOR_POWER = 3
FLAT_PRIOR = 1e6  # as good as infinite, and still safe to invert


@dataclass(frozen=True)
class Change:
    source: Estimate
    target: Estimate
    change: Estimate

    def without_influences(self) -> Change:
        return Change(*(estimate.without_influences() for estimate in (self.source, self.target, self.change)))


def estimate_change(dataset: EvaluationDataset, metric: Metric) -> Change:
    source, target = (
        dataset.estimate_sample(metric, side, dataset.compute_variance_shortfall(metric, side)) for side in (0, 1)
    )
    return Change(source, target, target - source)


def compute_attributions(
    game: Game, metrics: Sequence[Metric], changes: Sequence[Change], coalition_results: Sequence[CoalitionValues]
) -> list[Attribution]:
    """Compute each metric's Shapley attributions, with intervals."""
    return [_attribute_metric(game, *of_metric) for of_metric in zip(metrics, changes, coalition_results, strict=True)]


def _attribute_metric(game: Game, metric: Metric, observed: Change, coalition_result: CoalitionValues) -> Attribution:
    players, count = list(game.players), len(game.players)
    estimates = np.array([shapley.apply_contrast(contrast, coalition_result.values) for contrast in game.contrasts])
    covariance = coalition_result.covariance[:count, :count] + game.compute_sampling_covariance(coalition_result.values)
    plain = dict(zip(players, map(Estimate.from_variance, estimates, covariance.diagonal()), strict=True))
    p_values = np.array([game.mechanisms[player].p_value for player in players])
    sharpened = dict(zip(players, shrink_shares(estimates[:count], covariance, p_values).tolist(), strict=True))
    joint = None
    if game.unresolved:
        members = np.isin(players, game.unresolved).astype(float)
        together = Estimate.from_variance(members @ estimates[:count], members @ covariance @ members)
        joint = JointShare(game.unresolved, together.center_on(float(members @ list(sharpened.values()))))
    change = observed.change
    # Where any change is harm, a share that pulls against the change is help.
    against = -np.sign(change.value) if metric.worse == "either" and abs(change.value) > change.error else 0
    nodes = {}
    for index, (name, mechanism) in enumerate(game.mechanisms.items(), start=count):
        variances = coalition_result.covariance[np.ix_([index, -1], [index, -1])]
        regained = Estimate.from_variance(estimates[index] - estimates[-1], variances.trace() - 2 * variances[0, 1])
        share = evidence = Estimate(0.0, 0.0, 0.0)
        if name in plain:
            share, evidence = plain[name].center_on(sharpened[name]), plain[name]
        if joint and name in joint.nodes:
            if name not in plain:
                share = _bound_tied_share(game, joint.share, regained)
            elif mechanism.overlap == "none" and not evidence.is_significant(CAUSE_LEVEL / count):
                evidence = together
        cause = mechanism.shifted and evidence.is_significant(CAUSE_LEVEL / count)
        nodes[name] = NodeShare(
            share=share,
            shifted=game.has_shifted(name),
            cause=cause,
            harmful=cause and metric.orient_change(evidence.value) > 0 and bool(np.sign(evidence.value) != against),
            overlap="none" if name in game.unresolved else mechanism.overlap,
            p_value=mechanism.p_value,
            effective_rows=mechanism.effective_rows,
            undone=Estimate.from_variance(estimates[index], variances[0, 0]),
            regained=regained,
        )
    everyone_plays = len(game.get_nodes(frozenset(players))) == len(nodes)
    remainder = 0.0 if everyone_plays else change.value - float(estimates[:count].sum())
    warnings = (_describe_nonidentification(game),) if joint else ()
    return Attribution(
        metric=metric.name,
        source=observed.source.value,
        target=observed.target.value,
        low=change.low,
        high=change.high,
        remainder=remainder,
        nodes=nodes,
        joint=joint,
        warnings=warnings,
    )


def shrink_shares(estimates: Floats, covariance: Floats, p_values: Floats) -> Floats:
    """Shrink the shares of mechanisms with little sign of a shift, keeping their sum.

    Each share gets a normal prior around zero, as wide as its own noise where the evidence is about 2.5 standard
    errors and soon flat beyond. Errors are correlated, so this corrects the other shares too. Intervals do not use it.
    """
    variances = covariance.diagonal()
    noisy = variances > 1e-12 * variances.max()
    if not noisy.any():
        return estimates
    scale = np.sqrt(variances[noisy])
    scores, correlation = estimates[noisy] / scale, covariance[np.ix_(noisy, noisy)] / np.outer(scale, scale)
    evidence = np.maximum(scores**2, chdtri(1, np.maximum(p_values[noisy], 1e-300)))
    prior = np.diag(np.minimum(PRIOR_FLOOR + (evidence / PRIOR_KNEE) ** PRIOR_POWER, FLAT_PRIOR))
    gain = prior @ np.linalg.inv(prior + correlation)
    shrunk, uncertainty = scale * (gain @ scores), variances[noisy] * (gain @ correlation).diagonal()
    sharpened = estimates.copy()
    sharpened[noisy] = shrunk + uncertainty / uncertainty.sum() * (estimates[noisy].sum() - shrunk.sum())
    return sharpened


def _bound_tied_share(game: Game, joint: Estimate, regained: Estimate) -> Estimate:
    """Nothing, by convention. Where too few rows overlap to test the node, it could hold all of the joint share."""
    bounds = [0.0, -regained.low, -regained.high]
    if any(min(game.mechanisms[node].effective_rows) < MIN_OVERLAPPING_ROWS for node in game.unresolved):
        bounds += [joint.low, joint.high]
    return Estimate(0.0, min(bounds), max(bounds))


def _describe_nonidentification(game: Game) -> str:
    unsupported = [node for node in game.unresolved if game.mechanisms[node].overlap == "none"]
    return (
        f"Source and target do not overlap in {', '.join(unsupported)}, so the split "
        f"among {', '.join(game.unresolved)} "
        "is not identified. Rely on their joint share."
    )
