"""The methods' results as they stand in a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shiftaudit.attribution.game import CoalitionValues, Game
from shiftaudit.attribution.result import Attribution, NodeShare
from shiftaudit.attribution.shares import Change, estimate_change
from shiftaudit.audit.verdict import Judgement, Limits
from shiftaudit.calibration.expected_performance import Split
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.records import disclosure
from shiftaudit.records.causes import JointShare, MetricResult, NodeResult, Share
from shiftaudit.records.disclosure import Rounding
from shiftaudit.records.parts import Compared, Figure
from shiftaudit.records.sections import Contribution, DriversResult, Suppression
from shiftaudit.root_causes.result import Drivers
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.metrics import Metric, get_recorded_metric

WITHHELD = Figure(value=None, low=None, high=None)
FEWEST_EFFECTIVE_ROWS = 15  # below which the figure, rounded to 10, could read as a small count


@dataclass(frozen=True)
class Measured:
    """One metric in both samples: exact, and as it is published. `published` is None where it is withheld."""

    name: str
    exact: Change
    published: Compared | None
    rounding: Rounding

    @property
    def metric(self) -> Metric:
        return get_recorded_metric(self.name)


def measure_metrics(dataset: EvaluationDataset, metrics: Sequence[Metric]) -> dict[str, Measured]:
    """Measure each metric in both samples."""
    found = {}
    for metric in metrics:
        observed = estimate_change(dataset, metric)
        published, rounding = disclosure.publish_change(observed.source, observed.target, metric)
        is_withheld = disclosure.is_disclosive(dataset, metric)
        found[metric.name] = Measured(
            metric.name, observed.without_influences(), None if is_withheld else published, rounding
        )
    return found


def publish_metric(
    measured: Measured,
    result: Attribution,
    coalition_result: CoalitionValues,
    judgement: Judgement,
    split: Split | None,
    limits: Limits,
) -> MetricResult:
    """A withheld metric keeps its verdict and causes, and loses every figure."""
    shown, rounding = measured.published, measured.rounding
    words = {"verdict": judgement.verdict, "clear": judgement.clear, "withheld": shown is None}
    if shown is None:
        hidden = {name: _publish_share(node, WITHHELD, None, None) for name, node in result.nodes.items()}
        return MetricResult.model_validate(dict.fromkeys(MetricResult.model_fields) | words | {"attributions": hidden})
    remainder = rounding(result.remainder)
    total = (shown.change.value or 0) - (remainder or 0)
    figures = rounding.publish_parts(total, {name: node.share for name, node in result.nodes.items()})
    shares = {}
    for name, node in result.nodes.items():
        regained = rounding.scale_to(node.regained).publish_estimate(node.regained)
        undone = rounding.publish_estimate(node.undone, round((shown.target.value or 0) + (regained.value or 0), 12))
        shares[name] = _publish_share(node, figures[name], undone, regained)
    joint = None
    if result.joint:
        together = round(sum(figures[name].value or 0 for name in result.joint.nodes), 12)
        joint = JointShare(
            nodes=list(result.joint.nodes), **dict(rounding.publish_estimate(result.joint.share, together))
        )
    coalitions = {
        "".join("01"[node in c] for node in result.nodes): rounding(v) for c, v in coalition_result.values.items()
    }
    ends = {"0" * len(shares): shown.source.value, "1" * len(shares): shown.target.value}
    parts = {}
    if split and measured.metric.needs_label:
        parts = rounding.publish_parts(shown.change.value or 0, {"foreseen": split.foreseen, "unforeseen": split.rest})
    return MetricResult(
        source=shown.source.value,
        target=shown.target.value,
        change=shown.change.value,
        low=shown.change.low,
        high=shown.change.high,
        verdict=judgement.verdict,
        clear=judgement.clear,
        withheld=False,
        tolerance=float(f"{limits.get_tolerance(measured.metric, shown.source.value or 0):.4g}"),
        precision=rounding.step,
        foreseen=parts.get("foreseen"),
        unforeseen=parts.get("unforeseen"),
        remainder=remainder,
        joint=joint,
        attributions=shares,
        coalitions=coalitions | ends,
    )


def _publish_share(node: NodeShare, share: Figure, undone: Figure | None, regained: Figure | None) -> Share:
    return Share(
        attribution=share.value,
        low=share.low,
        high=share.high,
        shifted=node.shifted,
        cause=node.cause,
        harmful=node.harmful,
        overlap=node.overlap,
        undone=undone,
        regained=regained,
    )


def publish_nodes(graph: Graph, game: Game) -> dict[str, NodeResult]:
    graph = graph.with_score(game.mechanisms)
    return {
        name: NodeResult(
            parents=list(graph.parents[name]),
            shifted=game.has_shifted(name),
            p_value=disclosure.publish_p_value(mechanism.p_value),
            overlap="none" if name in game.unresolved else mechanism.overlap,
            effective_rows=[round(n, -1) if n > FEWEST_EFFECTIVE_ROWS else None for n in mechanism.effective_rows],
        )
        for name, mechanism in game.mechanisms.items()
    }


def publish_drivers(drivers: Drivers, cell_key: int) -> DriversResult:
    """Everything but the local values, which belong to single rows."""
    rounding = Rounding.from_patient_count(drivers.patients, cell_key)
    figures = {name: rounding.publish_estimate(share) for name, share in drivers.contributions.items()}
    suppressions = [
        Suppression(
            nodes=list(pair.nodes),
            pairwise_additive=rounding(pair.restricted_interaction.value),
            covariance=rounding(pair.covariance),
        )
        for pair in drivers.suppressions
    ]
    pairwise, additive = (
        {
            str(first): {str(second): rounding(value) for second, value in row.items()}
            for first, row in matrix.iterrows()
        }
        for matrix in (drivers.pairwise, drivers.pairwise_additive)
    )
    return DriversResult(
        contributions={name: Contribution(contribution=f.value, low=f.low, high=f.high) for name, f in figures.items()},
        explained=rounding(drivers.explained.value),
        interactions=rounding(drivers.interactions),
        pairwise=pairwise,
        pairwise_additive=additive,
        suppressions=suppressions,
        warnings=list(drivers.warnings),
    )
