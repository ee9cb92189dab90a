"""The order of columns in which the fewest have to have changed (the sparse-shift principle; Perry et al. 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log

from shiftaudit.attribution.origins.moments import Moments

BEAM, TRIED = 3, 8  # orders kept at each step, and the most moved columns tried next in each
MAX_ORIGINS = 12  # of a node; between real hospitals nearly every column has some shift of its own
MAX_SHIFTED = 40
MAX_UNSHIFTED = 20  # columns that did not move, to condition on
UNSHIFTED_SIGNAL = 4.0  # a signal under which a column is safe to condition on: p above 0.05


@dataclass(frozen=True)
class Step:
    """An origin, with the columns that can come before it, and the moments given those that do."""

    name: str
    known: tuple[str, ...]
    moments: Moments


@dataclass(frozen=True)
class Order:
    """`moved` has the signals of the columns that are not yet explained, and `watched` are only carried along.

    `faint` has the least signal so far of those that may have moved: an origin that explains them is the likelier.
    """

    moments: Moments
    moved: dict[str, float]
    watched: tuple[str, ...]
    known: tuple[str, ...]
    bar: float
    faint: dict[str, float] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    left_over: float = 0.0

    @property
    def least_cost(self) -> float:
        """The bar for each origin, and what is left of the signals of the columns that are done with."""
        return self.bar * len(self.steps) + self.left_over

    @property
    def cost(self) -> float:
        """With a guess for what is still to explain."""
        guesses = (self.bar * (1 + log(max(signal / self.bar, 1))) / 2 for signal in self.moved.values())
        return self.least_cost + sum(self.faint.values()) + sum(guesses)

    def append_origin(self, origin: str) -> Order:
        others = {name: signal for name, signal in self.moved.items() if name != origin}
        return replace(
            self,
            moments=self.moments.adjust_for([origin], [*others, *self.faint, *self.watched]),
            moved=others,
            known=(*self.known, origin),
            steps=(*self.steps, Step(origin, (*self.known, *self.faint), self.moments)),
        ).drop_explained()

    def drop_explained(self) -> Order:
        """Set aside the columns that no longer move, and condition on those that clearly do not."""
        signals = {name: self.moments.measure_signal(name) for name in (*self.moved, *self.faint)}
        moved = {
            name: signals[name].face
            for name, before in self.moved.items()
            if signals[name].is_unexplained(self.bar, before)
        }
        rest = {
            name: min(one.face, self.faint.get(name, 2 * self.bar))
            for name, one in signals.items()
            if name not in moved
        }
        still = [name for name in rest if signals[name].net < UNSHIFTED_SIGNAL]
        moved, faint = (
            _keep_largest(moved),
            _keep_largest({name: signal for name, signal in rest.items() if name not in still}),
        )
        known = self.moments.find_most_related(still, list(moved), MAX_UNSHIFTED)
        order = replace(
            self,
            moments=self.moments.adjust_for(known, [*moved, *faint, *self.watched]),
            moved=moved,
            faint=faint,
            known=(*self.known, *known),
            left_over=self.left_over + sum(rest[name] for name in still),
        )
        return order.drop_explained() if known else order


def _keep_largest(signals: dict[str, float]) -> dict[str, float]:
    return dict(sorted(signals.items(), key=lambda item: -item[1])[:MAX_SHIFTED])


def find_sparsest_order(
    moments: Moments, names: Sequence[str], known: Sequence[str], watched: Sequence[str], bar: float
) -> Order:
    """A beam search among the names, given the `known` columns."""
    start = Order(
        moments.adjust_for(known, [*names, *watched]), dict.fromkeys(names, 0.0), tuple(watched), tuple(known), bar
    )
    beam, whole = [start.drop_explained()], list[Order]()
    for _ in range(MAX_ORIGINS):
        whole += [order for order in beam if not order.moved]
        least = min((order.cost for order in whole), default=float("inf"))
        longer = [
            order.append_origin(name)
            for order in beam
            if order.least_cost + bar < least
            for name in list(order.moved)[:TRIED]
        ]
        best = {frozenset(step.name for step in order.steps): order for order in sorted(longer, key=lambda o: -o.cost)}
        beam = sorted(best.values(), key=lambda order: order.cost)[:BEAM]
    return min([*whole, *beam], key=lambda order: order.cost)
