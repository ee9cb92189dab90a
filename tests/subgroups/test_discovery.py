import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

from audits import audit_frames
from reference import WEIGHTED
from shiftaudit import InputError, find_groups
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.contrasts import Residuals, contrast_groups
from shiftaudit.simulation.hospital import GRAPH
from shiftaudit.simulation.wards import Ward, odds

COLUMNS = {"graph": GRAPH, "label": "died", "score": "risk"}
SOURCE = Ward().patients(8000, 0)


def select_young_women(table):
    return table["female"] & (table["age"] < 55)


def compute_jaccard(group, truth, table):
    found, true = group.contains(table), truth(table).to_numpy()
    return (found & true).sum() / (found | true).sum()


def test_a_planted_group_is_found_with_its_size_effect_metrics_and_mechanism():
    target = odds(4, select_young_women).patients(8000, 1)
    (group,) = find_groups(SOURCE, target, threshold=0.2, **COLUMNS).groups
    assert compute_jaccard(group, select_young_women, Ward().patients(5000, 9)) > 0.85
    assert (group.history, group.mechanism, group.along) == ("new", "outcome", None)
    assert 1 < group.effect.low < 4 < group.effect.high
    inside = target[group.contains(target)]
    assert group.rows == (group.contains(SOURCE).sum(), len(inside))
    ratio = group.metrics["observed_expected"][1]
    assert ratio.value == pytest.approx(WEIGHTED["observed_expected"](inside["died"], inside["risk"]))
    plain = (inside["died"] - ratio.value * inside["risk"]).sem() / inside["risk"].mean()
    assert ratio.high - ratio.value > 1.5 * 1.96 * plain


@pytest.mark.parametrize(
    ("truth", "factor", "rule"),
    [
        (lambda t: t["bilirubin"].isna(), 3.5, "bilirubin is missing"),
        (lambda t: t["ethnicity"] == "black", 0.2, "ethnicity = black"),
        (lambda t: t["female"], 2.2, "female = 1"),
        (lambda t: ~t["female"], 2.2, "female = 0"),
    ],
)
def test_gaps_categories_and_either_half_can_be_the_group(truth, factor, rule):
    assert find_groups(SOURCE, odds(factor, truth).patients(8000, 1), **COLUMNS).groups[0].rule == rule


@pytest.mark.parametrize(
    "ward",
    [Ward(), Ward({"mean_age": 72}), odds(2), Ward(added=lambda t: -0.45 * (logit(t["risk"]) + 2))],
    ids=["unchanged", "older", "everyone", "flatter"],
)
def test_no_group_is_named_where_all_fare_alike(ward):
    assert find_groups(SOURCE, ward.patients(5000, 1), **COLUMNS).groups == []


def test_an_old_flaw_is_told_from_a_new_one_and_a_corrected_one_is_neither():
    flawed = odds(4, select_young_women)
    both = Ward(added=lambda t: flawed.added(t) + np.log(3.5) * (t["ethnicity"] == "black"))
    found = find_groups(flawed.patients(8000, 0), both.patients(8000, 1), **COLUMNS)
    assert [group.rule for group in found.groups] == ["ethnicity = black"]
    assert compute_jaccard(found.old_flaws[0], select_young_women, SOURCE) > 0.8
    assert find_groups(flawed.patients(8000, 0), Ward().patients(8000, 1), **COLUMNS).to_frame().empty


def test_a_huge_flaw_is_laid_at_its_own_group_and_not_at_the_others():
    ward = odds(40, lambda t: t["ethnicity"] == "asian")
    old = find_groups(ward.patients(3000, 0), ward.patients(3000, 1), subgroups="ethnicity", **COLUMNS)
    new = find_groups(SOURCE, ward.patients(6000, 2), subgroups="ethnicity", **COLUMNS)
    assert [old.old_flaws[0].rule] == [group.rule for group in new.groups] == ["ethnicity = asian"]


def test_a_kind_of_patient_that_the_source_lacks_can_be_the_group():
    target = odds(4, lambda t: t.index < 400).patients(5000, 1)
    target["ethnicity"] = target["ethnicity"].mask(target.index < 400, "Newcomer")
    (group,) = find_groups(SOURCE, target, **COLUMNS).groups
    assert (group.rule, group.rows, group.mechanism) == ("ethnicity = newcomer", (0, 400), "demographics")


def test_patients_who_return_are_not_a_group():
    def returning(seed):
        table = Ward().patients(2500, seed).assign(patient=lambda t: t.index + 10_000 * seed)
        return table.loc[table.index.repeat(np.random.default_rng(seed).geometric(0.25, len(table)))]

    found = [find_groups(returning(seed), returning(seed + 1), patient="patient", **COLUMNS) for seed in (0, 2, 4, 6)]
    assert [one.groups for one in found] == [[]] * 4


def test_a_listed_subgroup_is_tested_with_more_power_than_the_search():
    target = odds(2.1, lambda t: t["ethnicity"] == "black").patients(8000, 1)
    searched, listed = (
        find_groups(SOURCE, target, subgroups=names, **COLUMNS).groups[0] for names in ([], ["ethnicity"])
    )
    assert searched.rule == listed.rule == "ethnicity = black"
    assert listed.p_value < searched.p_value / 2


def test_a_rule_reads_another_table_however_it_was_saved():
    group = find_groups(SOURCE, odds(5, lambda t: t["ethnicity"] == "black").patients(4000, 1), **COLUMNS).groups[0]
    typed = pd.DataFrame({" Ethnicity": ["BLACK ", "white", None, "martian"]}, index=list("abcd"))
    assert group.contains(typed).tolist() == [True, False, False, False]
    with pytest.raises(InputError, match="no column 'ethnicity'"):
        group.contains(SOURCE[["age"]])


def test_no_rule_or_figure_is_of_a_few_patients():
    target = Ward().patients(4000, 1)
    few, some = target.index < 10, target.index.isin(range(100, 160))
    target["ethnicity"] = np.select([few, some], ["tiny", "small"], target["ethnicity"])
    target["died"] = np.where(few | (some & (target.index >= 104)), 1, np.where(some, 0, target["died"]))
    record = audit_frames(SOURCE, target, subgroups="ethnicity")
    assert "tiny" not in str(record)
    (group,) = record["groups"]
    assert (group["rule"], group["effect"], set(group["metrics"].values())) == ("ethnicity = small", None, {None})


@pytest.mark.parametrize("as_ranges", [False, True])
def test_merged_subgroups_are_neighbours(as_ranges):
    tables = [Ward().patients(500, seed) for seed in (0, 1)]
    if as_ranges:
        tables = [
            t.assign(age=[f"[{age // 10 * 10:.0f}-{age // 10 * 10 + 10:.0f})" for age in t["age"]]) for t in tables
        ]
    rows = audit_frames(*tables, subgroups="age")["subgroups"]["age"]
    names = [name for row in rows for name in row["name"].split(" + ") if name != "other"]
    starts = [0 if name[0] == "<" else float(name.strip("[≥").replace("-", " ").split()[0]) for name in names]
    assert starts == sorted(starts)
    assert 1 < len(rows) < len(names)


def test_listed_subgroups_show_what_becomes_of_alerts_whatever_the_metrics():
    target = Ward().patients(8000, 1)
    women = audit_frames(SOURCE, target, threshold=0.2, metrics="brier", subgroups="female")["subgroups"]["female"][1]
    inside = target[target["female"]]
    for name, truth in {
        "alert_rate": (inside["risk"] >= 0.2).mean(),
        "ppv": inside.query("risk >= 0.2")["died"].mean(),
    }.items():
        assert women["metrics"][name]["target"]["value"] == pytest.approx(truth, abs=0.01)


def test_the_test_of_a_group_is_the_likelihood_ratio_of_its_four_cells():
    trials, events, probability = np.array([200, 3000, 150, 2000]), np.array([35, 300, 9, 230]), 0.1
    outcome = np.concatenate([np.arange(n) < k for n, k in zip(trials, events, strict=True)])
    weights = np.full(len(outcome), probability * (1 - probability))
    samples = PooledSamples(pd.DataFrame(index=range(len(outcome))), 3200)
    members = np.repeat([1, 0, 1, 0], trials)[None].astype(np.float32)
    found = contrast_groups(
        Residuals(samples, outcome - probability, weights, weights * (1 - 2 * probability), True), members
    )

    def deviance(design):
        def loss(beta):
            fitted = expit(design @ beta)
            return -2 * np.sum(events * np.log(fitted) + (trials - events) * np.log(1 - fitted))

        return minimize(loss, np.full(design.shape[1], -1.0)).fun

    additive = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1], [1, 0, 1]])
    # The source's cells are given a little more information than they have, so the two differ slightly.
    assert found.scores[0] == pytest.approx(-np.sqrt(deviance(additive) - deviance(np.eye(4))), rel=0.08)
