"""Signs of a broken feed, which need no labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from shiftaudit.attribution.ratios import Mechanism
from shiftaudit.audit.findings import Finding, Kind, build_feed_finding
from shiftaudit.audit.verdict import FOR_FEEDS, NIGHTS
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data_quality.input_correction import is_used_by_scores
from shiftaudit.data_quality.input_faults import MORE_MISSING, Fault, detect_stuck_value
from shiftaudit.messages import feeds as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.records import disclosure
from shiftaudit.records.causes import Movement
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.graph import SCORE, SCORE_NODES, Graph

LEVEL = FOR_FEEDS / NIGHTS / 3  # for each of overlap, missingness and the alert rate


def measure_missingness_change(missing: Flags, samples: PooledSamples, level: float) -> float:
    """The change in the share of rows that are missing if it is material and clear, and otherwise zero."""
    before, after = (missing[side].mean() for side in samples.sides)
    if abs(after - before) < MORE_MISSING:
        return 0.0
    from scipy.stats import hypergeom  # Slow to load, and seldom needed.

    sources, targets = (size * samples.inverse_design_effect for size in samples.sizes)
    *urn, drawn = np.round([sources + targets, before * sources + after * targets, targets, after * targets])
    return float(after - before) * bool(2 * min(hypergeom.cdf(drawn, *urn), hypergeom.sf(drawn - 1, *urn)) < level)


def find_missing_scores(scored: Flags, samples: PooledSamples, subject: str) -> list[Finding]:
    """A model that has stopped scoring leaves only the rows that it can still handle to be judged."""
    if not scored.any() or not min(samples.sizes) or measure_missingness_change(~scored, samples, LEVEL / 2) <= 0:
        return []
    return [build_feed_finding(Kind.NO_SCORES, messages.describe_missing_scores(subject), (SCORE,))]


def find_stuck_scores(scores: Floats, samples: PooledSamples, subject: str) -> list[Finding]:
    if scores.ndim > 1:
        return []
    source, target = (pd.Series(scores[side]) for side in samples.sides)
    fault = detect_stuck_value(source, target, samples.inverse_design_effect)
    # Few distinct inputs give most patients one score, but never all of them.
    if fault and (fault.is_sure or target.nunique() == 1):
        return [build_feed_finding(Kind.NO_SCORES, messages.describe_stuck_scores(subject), (SCORE,))]
    return []


def build_fault_findings(faults: Sequence[Fault], graph: Graph, subject: str) -> list[Finding]:
    return [
        build_feed_finding(
            Kind.FEED,
            messages.describe_input_fault(subject, fault),
            (str(graph.find_node(fault.column)),),
            column=fault.column,
        )
        for fault in faults
    ]


def list_unsupported_nodes(mechanisms: dict[str, Mechanism]) -> list[str]:
    return [node for node, m in mechanisms.items() if m.overlap == "none" and m.p_value < LEVEL / len(mechanisms)]


def find_feed_faults(
    dataset: EvaluationDataset, mechanisms: dict[str, Mechanism], movements: dict[str, list[Movement]], subject: str
) -> Iterator[Finding]:
    """Nodes without overlap, and columns that went missing or appeared. `subject` is what to call the rows.

    They are `act` only if the scores depend on the column, and it has neither appeared nor gained a category.
    """
    samples, unsupported = (
        dataset.samples,
        [node for node in list_unsupported_nodes(mechanisms) if node not in SCORE_NODES],
    )

    def build_finding(message: Message, node: str, column: str, is_addition: bool) -> Finding:
        is_harmful = not is_addition and is_used_by_scores(samples, dataset.predictions, column)
        return build_feed_finding(Kind.FEED, message, (node,), "act" if is_harmful else "watch", column)

    for node in unsupported:
        moved = movements[node][0]
        before, after = (samples.table[moved.column][side].isna().mean() for side in samples.sides)
        is_addition = bool(moved.new_categories) or before - after > MORE_MISSING
        yield build_finding(messages.describe_unseen_values(subject, moved), node, moved.column, is_addition)
    for name, column in samples.table.items():
        missing, node = column.isna().to_numpy(), str(dataset.graph.find_node(name))
        if node not in unsupported and (
            change := measure_missingness_change(missing, samples, LEVEL / 2 / samples.table.shape[1])
        ):
            share = disclosure.publish_sample_shares(missing, samples)[1]
            message = messages.describe_missingness(subject, str(name), node, change > 0, share)
            yield build_finding(message, node, str(name), change < 0)
