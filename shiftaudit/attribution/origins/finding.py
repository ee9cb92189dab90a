"""Each node's origins: searched for on the moments, confirmed on the rows, and put into blocks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from shiftaudit.attribution.classifiers import fit_ridge_logistic
from shiftaudit.attribution.origins.blocks import are_alike, find_rivals, group_into_blocks
from shiftaudit.attribution.origins.links import Link, find_changed_links
from shiftaudit.attribution.origins.moments import KEPT, Aspect, Column, Moments, flag_heaped_value
from shiftaudit.attribution.origins.search import Step, find_sparsest_order
from shiftaudit.attribution.terms import build_shift_terms
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import get_critical_value
from shiftaudit.stats.features import Features, encode_features
from shiftaudit.stats.graph import Graph

COLUMN_LEVEL, LINK_LEVEL = 0.006, 0.002  # the probability of naming any where nothing shifted
MAX_PARENTS = 60  # columns that a node's are taken given
MAX_CONFIRMING = 8  # columns that an origin is confirmed given
LOOSE = 0.1  # a correlation that is as good as none
ALIKE = 1.0025  # the inflation from columns that hardly differ between the samples, for which no ratio is needed
CONFIRMING = 5  # times the search's level, since this test pays for kinds of shift that were not claimed
PLAIN = 6  # times the bar, from which a shift that others do little to explain needs no second test
SCORES = "\0scores"  # a name that no column has


@dataclass(frozen=True)
class Origin:
    """One column, a block that moves as one, or the end or ends of a `link`. `rises` is for the first column.

    `size` is in standard deviations, given what comes before it, and `effect` is what that does to the scores'.
    `rivals` are columns that fit the data as well in its place, and `followers` those whose shifts it helps explain.
    """

    node: str
    columns: tuple[str, ...]
    change: Aspect | Literal["link", "flag"]
    rises: bool
    size: float
    effect: float = 0.0
    rivals: tuple[str, ...] = ()
    followers: tuple[str, ...] = ()
    link: Link | None = None

    @property
    def is_scrambled(self) -> bool:
        """Whether one column has lost all its ties to the others, as after a broken join."""
        link = self.link
        return bool(link and link.starts_first and abs(link.correlations[1]) < LOOSE < abs(link.correlations[0]) / 2.5)


@dataclass(frozen=True)
class Shifts:
    """A sample of the rows, with each column's features and their moments."""

    samples: PooledSamples
    columns: dict[str, Column]
    moments: Moments

    @classmethod
    def from_samples(cls, samples: PooledSamples, scores: Floats | None = None) -> Shifts:
        sample = samples.subsample
        columns = {
            name: Column.from_features(sample, sample.table[name], sample.encode_column(name))
            for name in sorted(sample.table)
        }
        if scores is not None:
            one_each = scores if scores.ndim == 1 else scores[:, scores.mean(axis=0).argmax()]
            table = pd.DataFrame({SCORES: one_each[samples.subsample_mask]})
            columns[SCORES] = Column.from_features(sample, table[SCORES], encode_features(table, [SCORES]))
        return cls(sample, columns, Moments.from_columns(sample, columns))

    def filter_names(self, names: Collection[str]) -> list[str]:
        return [name for name in self.moments.indices if name in names]


def find_origins(shifts: Shifts, graph: Graph, label: str | None, skipped: Collection[str] = ()) -> list[Origin]:
    """Of every node but the `skipped`, each given its parents. The largest come first."""
    inputs = [name for name in shifts.filter_names(graph.all_columns) if name != label]
    found: list[Origin] = []
    for node in (node for node in graph.nodes if node not in skipped):
        if own := [name for name in inputs if name in graph.columns[node]]:
            parents = shifts.filter_names([name for parent in graph.parents[node] for name in graph.columns[parent]])
            known = shifts.moments.find_most_related(parents, own, MAX_PARENTS)
            of_columns = list(_find_column_origins(shifts, node, own, known, COLUMN_LEVEL / len(inputs)))
            moved = [name for origin in (*found, *of_columns) for name in origin.columns]
            found += [
                *of_columns,
                *_find_link_origins(shifts, node, own, known, moved, LINK_LEVEL * len(own) / len(inputs)),
            ]
    return sorted(found, key=lambda origin: -origin.size)


def _find_column_origins(shifts: Shifts, node: str, own: list[str], known: list[str], level: float) -> Iterator[Origin]:
    watched, bar = shifts.filter_names([SCORES]), get_critical_value(level) ** 2
    steps = {step.name: step for step in find_sparsest_order(shifts.moments, own, known, watched, bar).steps}
    steps = {name: step for name, step in steps.items() if _is_confirmed(shifts, step, level)}
    if not steps:
        return
    moments = shifts.moments.adjust_for(known, own)
    followers = [name for name in own if name not in steps and moments.measure_signal(name).net > bar]
    blocks = group_into_blocks(moments, list(steps), followers)
    followers = [name for name in followers if not any(name in block for block in blocks)]
    for block in blocks:
        parts = [step for name, step in steps.items() if name in block]
        rivals = find_rivals(parts[0], followers, bar) if len(block) == 1 else []
        twins = [
            name for name in followers if any(are_alike(moments, step.name, name) for step in parts) and name in rivals
        ]
        scores = [step.moments.compute_z_scores(step.name) for step in parts]
        lead = int(np.abs(scores[0]).argmax())
        change, rises = _classify_change(shifts, parts[0].name, lead, float(scores[0][lead]))
        yield Origin(
            node=node,
            columns=tuple(dict.fromkeys([parts[0].name, *block, *twins])),
            change=change,
            rises=rises,
            size=float(np.linalg.norm(np.concatenate(scores)) / np.sqrt(moments.rows)),
            effect=float(np.linalg.norm(sum(_measure_effect(step) for step in parts))) if watched else 0.0,
            rivals=tuple(name for name in rivals if name not in twins),
            followers=tuple(name for name in followers if name not in rivals and _is_follower(moments, name, block)),
        )


def _is_confirmed(shifts: Shifts, step: Step, level: float) -> bool:
    """By the mechanisms' own test, which allows for curved links, uneven noise and patients with several rows."""
    plain = max(PLAIN * get_critical_value(level) ** 2, KEPT * shifts.moments.measure_signal(step.name).face)
    if shifts.samples.patients is None and step.moments.measure_signal(step.name).net > plain:
        return True
    samples, known = shifts.samples, shifts.moments.find_most_related(step.known, [step.name], MAX_CONFIRMING)
    own, parents = (
        Features.concatenate_parts(map(samples.encode_column, names), len(samples)) for names in ([step.name], known)
    )
    if "heap" in shifts.columns[step.name].aspects:
        own = replace(own, indicators=np.vstack([own.indicators, flag_heaped_value(samples, samples.table[step.name])]))
    terms, offset = (
        build_shift_terms(samples, own, parents),
        np.full(len(samples), np.log(samples.sizes[1] / samples.source_count)),
    )
    if shifts.moments.adjust_for(known, []).inflation > ALIKE:
        design = np.vstack([np.ones(len(samples)), terms.of_parents], dtype=np.float32)
        offset = fit_ridge_logistic(samples, design, np.ones(len(design)), offset, np.zeros(1))[1]
    return terms.test_shift(samples, offset) < CONFIRMING * level


def _classify_change(shifts: Shifts, name: str, lead: int, score: float) -> tuple[Aspect | Literal["flag"], bool]:
    """The kind of change, and whether it is a rise. An indicator marks the rarer state, whichever that is."""
    column, aspect = shifts.samples.table[name], shifts.columns[name].aspects[lead]
    if (
        "heap" in shifts.columns[name].aspects
        and aspect != "missing"
        and abs(shifts.moments.compute_z_scores(name)[-1]) > abs(score) / 2
    ):
        return "heap", bool(flag_heaped_value(shifts.samples, column)[0, shifts.samples.source_count :].mean() > 0)
    if aspect == "spread":
        before, after = (column[side] for side in shifts.samples.sides)
        # The spread is tested about both samples' centre, from which a sample that moved far away lies far too.
        if abs(after.median() - before.median()) > max(before.std(), after.std()):
            return "level", bool(after.median() > before.median())
    is_flag = aspect == "mix" and column.dtype.kind == "f" and column.dropna().isin([0, 1]).all() and not column.hasnans
    if aspect != "missing" and not is_flag:
        return aspect, score > 0
    before, after = ((column if is_flag else column.isna())[side].mean() for side in shifts.samples.sides)
    return "flag" if is_flag else aspect, bool(after > before)


def _measure_effect(step: Step) -> Floats:
    """What the scores' features moved through this column."""
    before, after = step.moments, step.moments.adjust_for([step.name], [SCORES])
    return before.difference[before.get_aspect_indices([SCORES])] - after.difference[after.get_aspect_indices([SCORES])]


def _is_follower(moments: Moments, name: str, block: Sequence[str]) -> bool:
    return moments.adjust_for(block, [name]).measure_signal(name).face < moments.measure_signal(name).face / 2


def _find_link_origins(
    shifts: Shifts, node: str, own: list[str], known: list[str], moved: list[str], level: float
) -> Iterator[Origin]:
    columns = {name: shifts.columns[name] for name in dict.fromkeys([*own, *known, *moved])}
    for link in find_changed_links(shifts.samples, columns, own, moved, level):
        before, after = link.correlations
        ends = link.columns[: 1 if link.starts_first else 2]
        felt = shifts.moments.compute_correlations(
            shifts.moments.get_aspect_indices(ends),
            shifts.moments.get_aspect_indices(shifts.filter_names([SCORES]))[:1],
        )
        effect = float(np.abs(felt).max(initial=0)) * abs(after - before)
        yield Origin(node, ends, "link", abs(after) > abs(before), abs(after - before), effect, link=link)
