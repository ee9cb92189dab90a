"""Wards in which a verdict, a group or a remedy has a right answer, and the simulation of Singh et al. 2025."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shiftaudit.simulation import hospital
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import Year


@dataclass(frozen=True)
class Case:
    """`group` is who is hurt, where only some are. `verdicts` are the right ones."""

    after: Ward
    rows: int
    before: Ward = Ward()
    group: Callable | None = None
    verdicts: tuple = ()
    graph = hospital.GRAPH
    source_rows: int = 8000

    def tables(self, seed):
        return self.before.patients(self.source_rows, 2 * seed + 1), self.after.patients(self.rows, 2 * seed + 2)

    def future(self):
        """Later patients without labels, and their true risks."""
        table, risks = self.after.with_truth(20_000, 0)
        return table.drop(columns="died"), risks


def build_subgroup_case(rows, factor, group, **more):
    return Case(odds(factor, group), rows, group=group, **more)


def select_young_men(t):
    return ~t["female"] & (t["age"] < 58)


def select_black_patients(t):
    return t["ethnicity"] == "black"


class Singh:
    """Ten N(0, 2²) inputs. The first one's coefficient falls from 0.8 to 0.2 where it is beyond ±3.5."""

    weights = np.array([0.8, 0.5, 1, *[0.1] * 7])
    names = [f"x{number}" for number in range(1, 11)]
    graph = {"inputs": {"columns": names}, "outcome": {"columns": ["died"], "parents": ["inputs"]}}

    def draw(self, rows, seed, shifted):
        rng = np.random.default_rng([seed, shifted])
        table = pd.DataFrame(rng.normal(0, 2, (rows, 10)), columns=self.names)
        log_odds = table.to_numpy() @ self.weights
        risks = expit(log_odds - shifted * 0.6 * table["x1"] * self.group(table)).to_numpy()
        return table.assign(risk=expit(log_odds), died=1 * (rng.random(rows) < risks)), risks

    def group(self, table):
        return table["x1"].abs() > 3.5

    def tables(self, seed):
        return self.draw(2000, seed + 1, 0)[0], self.draw(2000, seed + 1, 1)[0]

    def future(self):
        table, risks = self.draw(20_000, 0, 1)
        return table.drop(columns="died"), risks


OLDER = Ward({"mean_age": 71, "acuity": 0.2})
FLATTER = Ward(added=lambda t: -0.45 * (logit(t["risk"]) + 2))
AGE_IDLE = Ward(added=lambda t: -0.038 * (t["age"] - 60))
SODIUM_MATTERS = Ward(added=lambda t: 0.13 * (t["sodium"] - 138.5) - 0.1)
NEW_UNIT = Ward(feed=lambda t: t.assign(bun=t["bun"] / 2.8))
CALM, ACT = ("ok", "watch"), ("act",)

VERDICTS = {
    "unchanged": Case(Ward(), 8000, verdicts=("ok",)),
    "older": Case(OLDER, 5000, verdicts=CALM),
    "more alike": Case(Ward({"variety": 0.2}), 8000, Ward({"variety": 2.2}), verdicts=CALM),
    "came right": Case(Ward(), 8000, odds(0.5), verdicts=CALM),
    "wrong all along": Case(odds(2.8), 8000, odds(2.8), verdicts=("watch", "act")),
    "more of a blind spot": Case(
        odds(5, lambda t: t["bilirubin"].isna(), untested=0.5),
        5000,
        odds(5, lambda t: t["bilirubin"].isna()),
        verdicts=ACT,
    ),
    "one group": build_subgroup_case(8000, 3.5, select_young_men, verdicts=ACT),
    "groups cancel": Case(Ward(added=lambda t: np.where(t["female"], 0.55, -0.6)), 8000, verdicts=ACT),
    "an input starts to matter": Case(SODIUM_MATTERS, 5000, verdicts=ACT),
    "more deaths": Case(odds(1.8), 3000, verdicts=ACT),
    "older and worse": Case(odds(1.7, **OLDER.mix), 3000, verdicts=ACT),
    "flatter": Case(FLATTER, 6000, verdicts=ACT),
    "new unit": Case(NEW_UNIT, 2000, verdicts=ACT),
    "stuck": Case(Ward(feed=lambda t: t.assign(gcs=15)), 2000, verdicts=ACT),
}

GROUPS = {
    "one category": build_subgroup_case(3000, 2.5, select_black_patients),
    "one tail": build_subgroup_case(3000, 2.3, lambda t: t["heart_rate"] > 105),
    "not tested": build_subgroup_case(4000, 2.5, lambda t: t["bilirubin"].isna()),
    "young men": build_subgroup_case(5000, 3, select_young_men),
    "two labs": build_subgroup_case(4000, 2.8, lambda t: (t["sodium"] < 137) & (t["potassium"] > 4.2)),
    "fewer deaths": build_subgroup_case(5000, 0.35, lambda t: t["female"] & (t["bun"] > 22)),
    "three conditions": build_subgroup_case(
        8000, 4, lambda t: select_black_patients(t) & (t["elective"] == 0) & (t["wbc"] > 11)
    ),
    "Singh et al.": Singh(),
}

NO_GROUP = {
    "unchanged": Case(Ward(), 5000),
    "older": Case(OLDER, 5000),
    "everyone": Case(odds(1.8), 5000),
    "flatter": Case(FLATTER, 5000),
    "came right": Case(Ward(), 8000, odds(0.5)),
    "an old flaw": Case(odds(3, select_young_men), 5000, odds(3, select_young_men)),
    "an old flaw, small source": Case(
        odds(2, select_black_patients), 15_000, odds(2, select_black_patients), source_rows=1500
    ),
}

REMEDIES = {
    "unchanged": Case(Ward(), 1500),
    "older": Case(OLDER, 2000),
    "more deaths, few rows": Case(odds(2), 500),
    "fewer deaths": Case(odds(0.5), 4000),
    "flatter": Case(FLATTER, 3000),
    "age stops mattering": Case(AGE_IDLE, 3000),
    "an input starts to matter": Case(SODIUM_MATTERS, 2500),
    "one category": build_subgroup_case(4000, 3.5, select_black_patients),
    "young men": build_subgroup_case(6000, 3.5, select_young_men),
    "new unit": Case(NEW_UNIT, 1000),
}

QUIET_YEARS = {
    "4 a day": Year(4),
    "30 a day": Year(30),
    "winters": Year(80, winter={"mean_age": 70, "acuity": 0.6}),
    "odds 5% higher": Year(120, odds(1.05)),
    "a small source": Year(40, source_rows=1500),
    "old flaws": Year(40, before=Ward(added=lambda t: 0.9 * select_black_patients(t) - 0.02 * (t["age"] - 60) - 0.3)),
}

HARMFUL_YEARS = {
    "more deaths, 6 a day": Year(6, odds(2)),
    "more deaths, 30 a day": Year(30, odds(1.6)),
    "more deaths, 120 a day": Year(120, odds(2)),
    "fewer deaths": Year(30, odds(0.5)),
    "creeping": Year(40, odds(2.2), ramp=150),
    "flatter": Year(40, FLATTER),
    "an input starts to matter": Year(40, SODIUM_MATTERS),
    "age stops mattering": Year(40, AGE_IDLE),
    "one category": Year(40, odds(3.5, select_black_patients)),
    "young men": Year(60, odds(3.5, select_young_men)),
}
