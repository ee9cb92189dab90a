"""Pairs of tables whose shifts start at known columns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

import real
from shiftaudit.simulation import hospital, textbook

VITALS = set(hospital.GRAPH["vitals"]["columns"])


@dataclass(frozen=True)
class Case:
    """`planted` has the columns of each shift. `draw(seed)` gives the source and the target."""

    draw: Callable
    planted: list = field(default_factory=list)

    def grade(self, named):
        innocent = set(named) - set().union(*self.planted)
        found = all(shift & set(named) for shift in self.planted)
        return {"right": found and not innocent, "found": found, "innocent": len(innocent)}


def _draw_ward(spoil, rows, changes, seed):
    source, target = hospital.patients(5000, 2 * seed + 1), hospital.patients(rows, 2 * seed + 2, **changes)
    return source, spoil(target, np.random.default_rng(seed))


def build_ward_case(*planted, spoil=lambda table, rng: table, rows=3000, **changes):
    return Case(partial(_draw_ward, spoil, rows, changes), [{one} if isinstance(one, str) else one for one in planted])


def _mask_panel(table, rng):
    is_untested = rng.random(len(table)) < 0.25
    return table.assign(**{name: table[name].mask(is_untested) for name in ("sodium", "potassium", "bicarbonate")})


def _shift_mix(table, rng):
    return table.assign(ethnicity=table["ethnicity"].mask(rng.random(len(table)) < 0.12, "asian"))


def _add_correlation(table, rng):
    """Sodium keeps its own distribution, and now goes with the white count."""
    order = np.argsort(np.argsort(np.log(table["wbc"]) + rng.normal(0, 1, len(table))))
    return table.assign(sodium=np.sort(table["sodium"])[order])


def _draw_random(shifted, rows, seed):
    world = textbook.random_world(seed % 1000, 13)
    source, target = world.sample(rows, 2 * seed + 1), world.sample(rows, 2 * seed + 2, shifted)
    return tuple(table.rename(columns={"y": "died"}) for table in (source, target))


def build_random_case(rows=4000, **shifted):
    """Another graph of twelve columns for each seed, with curved links, heavy tails and flags."""
    return Case(partial(_draw_random, shifted, rows), [{f"{node}_0"} for node in shifted])


def _draw_faces(shifted, seed):
    source, target = textbook.FACES.sample(8000, 2 * seed + 1), textbook.FACES.sample(8000, 2 * seed + 2, shifted)
    return tuple(table.assign(died=table["narrow_eyes"]).drop(columns="narrow_eyes") for table in (source, target))


def build_faces_case(**shifted):
    return Case(partial(_draw_faces, shifted), [{name} for name in shifted])


SHIFTED = {
    "older": build_ward_case("age", mean_age=70),
    "older, 300 rows": build_ward_case("age", mean_age=70, rows=300),
    "older, 40,000 rows": build_ward_case("age", mean_age=74, rows=40_000),
    "an assay": build_ward_case("bun", assay=1.5),
    "a new unit": build_ward_case("bun", spoil=lambda t, rng: t.assign(bun=6 * t["bun"])),
    "older, and a new unit": build_ward_case(
        "age", "bun", mean_age=68, spoil=lambda t, rng: t.assign(bun=2.8 * t["bun"])
    ),
    "sicker": build_ward_case(VITALS, acuity=0.6),
    "more varied": build_ward_case(VITALS, variety=1.8),
    "older and sicker": build_ward_case("age", VITALS, mean_age=68, acuity=0.6),
    "a noisier monitor": build_ward_case(
        "heart_rate", spoil=lambda t, rng: t.assign(heart_rate=rng.normal(t["heart_rate"], 12))
    ),
    "fewer tests": build_ward_case("bilirubin", untested=0.3),
    "a panel goes missing": build_ward_case({"sodium", "potassium", "bicarbonate"}, spoil=_mask_panel),
    "another mix": build_ward_case("ethnicity", spoil=_shift_mix),
    "more surgery, and older": build_ward_case("elective", "age", elective=0.8, mean_age=66),
    "a new link": build_ward_case({"sodium", "wbc"}, spoil=_add_correlation),
    "four at once": build_ward_case(
        "age", "sodium", "bilirubin", VITALS, mean_age=66, sodium_bias=2, untested=0.3, acuity=-0.5
    ),
    "random: a root": build_random_case(n00={"by": 0.7}),
    "random: two levels": build_random_case(n02={"by": 0.6}, n07={"by": -0.6}),
    "random: a level and a spread": build_random_case(n01={"by": -0.6}, n05={"by": 0.3, "scale": 1.7}),
    "flags: a root": build_faces_case(male={"base": 0.8}),
    "flags: three": build_faces_case(young={"base": -0.7}, smiling={"base": 0.6}, mustache={"base": 1}),
}

UNSHIFTED = {
    "unchanged": build_ward_case(),
    "150 rows": build_ward_case(rows=150),
    "only the outcome": build_ward_case(excess=0.8),
    "random": build_random_case(rows=1500),
    "flags": build_faces_case(),
}


@cache
def _load_patients(name):
    """One row a patient."""
    table, graph, label = real.LOADERS[name]()
    table = table.drop_duplicates("patient_nbr") if "patient_nbr" in table else table
    table = table[[*real.list_inputs(graph, label), label]].rename(columns={label: "died"})
    return table.reset_index(drop=True).assign(risk=np.random.default_rng(0).uniform(0.1, 0.3, len(table)))


def _split_patients(name, spoil, seed):
    rng, table = np.random.default_rng(seed), _load_patients(name)
    source, target = np.array_split(rng.permutation(len(table))[:16_000], 2)
    return table.iloc[source], spoil(table.iloc[target], rng)


def build_real_case(name, *planted, spoil=lambda table, rng: table):
    return Case(partial(_split_patients, name, spoil), [{column} for column in planted])


def resample_by(probability):
    """Real patients are kept by one column alone, so every other column only follows it."""
    return lambda table, rng: table[rng.random(len(table)) < probability(table)]


def _resample_older(column):
    return resample_by(lambda t: 1 / (1 + np.exp(-(t[column] - t[column].median()) / 10)))


REAL_SHIFTED = {
    "stroke: older": build_real_case("stroke", "AGE", spoil=_resample_older("AGE")),
    "stroke: fewer alert patients": build_real_case(
        "stroke", "RCONSC", spoil=resample_by(lambda t: np.where(t["RCONSC"] == "F", 0.4, 1))
    ),
    "stroke: another cuff": build_real_case("stroke", "RSBP", spoil=lambda t, rng: t.assign(RSBP=t["RSBP"] + 8)),
    "intensive care: older": build_real_case("icu", "Age", spoil=_resample_older("Age")),
    "intensive care: older, and an assay": build_real_case(
        "icu",
        "Age",
        "Na_last",
        spoil=lambda t, rng: _resample_older("Age")(t, rng).assign(Na_last=lambda t: t["Na_last"] + 2),
    ),
    "intensive care: fewer tests": build_real_case(
        "icu", "WBC_last", spoil=lambda t, rng: t.assign(WBC_last=t["WBC_last"].mask(rng.random(len(t)) < 0.15))
    ),
    "readmission: longer stays": build_real_case(
        "readmission", "time_in_hospital", spoil=resample_by(lambda t: 0.1 + t["time_in_hospital"] / 10)
    ),
    "readmission: more emergencies": build_real_case(
        "readmission",
        "admission_source_id",
        spoil=resample_by(lambda t: np.where(t["admission_source_id"] == "7", 1, 0.4)),
    ),
}

REAL_UNSHIFTED = {name: build_real_case(name) for name in ("stroke", "icu", "readmission")}
