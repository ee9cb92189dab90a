"""What `find_groups` returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.data.column_schema import ColumnSchema
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.notebook import render_html
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.estimates import Z95, Estimate
from shiftaudit.stats.formula import Rule
from shiftaudit.stats.metrics import Metric
from shiftaudit.subgroups.discovery import History, SubgroupResult


@dataclass(frozen=True)
class Group:
    """Its intervals and `p_value` allow for the search. `rows` and each of `metrics` are the source's and the target's.

    `effect` is the odds ratio against the other patients or, for a numeric outcome, the difference. For an old flaw
    it is the source's, and otherwise its change since. With `along`, it grows along that input, and the rule only
    marks the far end. With `is_of_ranking`, it sets the group's high scores against its low ones.
    """

    rule: str
    rows: tuple[int, int]
    effect: Estimate
    p_value: float
    history: History
    mechanism: str | None
    along: str | None
    is_of_ranking: bool
    metrics: dict[str, tuple[Estimate, Estimate]]
    _rule: Rule = field(repr=False)
    _retyping: ColumnSchema = field(repr=False)

    @classmethod
    def from_result(
        cls, found: SubgroupResult, dataset: EvaluationDataset, metrics: list[Metric], retyping: ColumnSchema
    ) -> Group:
        effect_test, part = found.effect, dataset.select_rows(found.members)
        measured = {metric.name: estimate_change(part, metric) for metric in metrics if all(part.samples.sizes)}
        stretch = effect_test.critical / Z95
        return cls(
            rule=str(effect_test.rule),
            rows=part.samples.sizes,
            effect=get_effect_size(found),
            p_value=effect_test.p_value,
            history=found.history,
            mechanism=found.mechanism,
            along=effect_test.trend.column if effect_test.trend else None,
            is_of_ranking=effect_test.is_of_ranking,
            metrics={
                name: (one.source.widen_interval(stretch), one.target.widen_interval(stretch))
                for name, one in measured.items()
            },
            _rule=effect_test.rule,
            _retyping=retyping,
        )

    def contains(self, table: pd.DataFrame) -> Flags:
        """A flag for each row of a table that has the rule's columns."""
        return self._rule.select_rows(self._retyping.convert_columns(table, self._rule.columns))


def get_effect_size(found: SubgroupResult) -> Estimate:
    estimate = found.effect.estimate
    if found.unit:
        return estimate.scale_by(1 / found.unit)
    value, low, high = np.exp(np.clip([estimate.value, estimate.low, estimate.high], -20, 20)).tolist()
    return Estimate(value, low, high)


@dataclass(frozen=True)
class GroupSearch:
    """`groups` are hurt since the source, the clearest first. `old_flaws` were served as badly in the source."""

    groups: list[Group]
    old_flaws: list[Group]

    def to_frame(self) -> pd.DataFrame:
        """One row a group."""
        rows = [
            {
                "rule": group.rule,
                "history": group.history,
                "source_rows": group.rows[0],
                "target_rows": group.rows[1],
                "effect": group.effect.value,
                "low": group.effect.low,
                "high": group.effect.high,
                "p_value": group.p_value,
                "mechanism": group.mechanism,
                "along": group.along,
            }
            for group in (*self.groups, *self.old_flaws)
        ]
        return pd.DataFrame(rows, columns=None if rows else ["rule", "history", "effect", "low", "high"]).set_index(
            "rule"
        )

    def _format_heading(self) -> str:
        return f"Groups hurt since the source: {len(self.groups) or 'none is clear'}"

    def _repr_html_(self) -> str:
        return render_html(self._format_heading(), self.to_frame(), ())

    def __str__(self) -> str:
        frame = self.to_frame()
        return "\n".join(
            [self._format_heading(), *([frame.to_string(float_format="{:.3g}".format)] if len(frame) else [])]
        )
