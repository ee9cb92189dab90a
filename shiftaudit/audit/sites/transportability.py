"""Transportability: which site's model does worst at the other sites.

A change from its own site would blame a model for the other sites' harder patients. So each is compared with the local
model, on that site's held-out rows.
"""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.records import disclosure
from shiftaudit.records.comparison import MatrixFigure
from shiftaudit.records.disclosure import Rounding
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.rounding import round_step

LEVEL = 0.05  # shared among the sites


def estimate_excess_loss(visitor: EvaluationDataset, local: EvaluationDataset, metric: Metric) -> Estimate | None:
    """How much worse the visiting model does in the target. None where that has no meaning, or must be withheld."""
    if not metric.ranks_models:
        return None
    if any(dataset.find_obstacle(metric) or disclosure.is_disclosive(dataset, metric) for dataset in (visitor, local)):
        return None
    return _estimate_loss(visitor, metric) - _estimate_loss(local, metric)


def _estimate_loss(dataset: EvaluationDataset, metric: Metric) -> Estimate:
    """Higher is worse. Observed over expected is best at 1."""
    found = dataset.estimate_sample(metric, 1)
    if metric.worse == "either":
        return found.shift_by(-1).scale_by(1 if found.value >= 1 else -1)
    return found.scale_by(metric.orient_change(1))


def publish_mean_losses(losses: Mapping[str, list[Estimate]], metric: Metric) -> dict[str, MatrixFigure]:
    """Of each site's model over the sites that it visited, whose patients are independent."""
    found = {}
    for site, own in losses.items():
        mean = Estimate.from_variance(fmean(one.value for one in own), sum(one.error**2 for one in own) / len(own) ** 2)
        coarsest = max((Rounding.from_estimate(one, metric) for one in own), key=lambda rounding: rounding.step)
        step, noise_scale = round_step(coarsest.step / len(own)), coarsest.noise_scale / len(own)
        rounding = Rounding(step, noise_scale=noise_scale, cell_key=sum(one.cell_key for one in own))
        found[site] = MatrixFigure(
            clear=mean.is_significant(LEVEL / len(losses)), **dict(rounding.publish_estimate(mean))
        )
    return found
