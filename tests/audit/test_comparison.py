from itertools import zip_longest

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audits import audit_frames, match_published, prepare_cohort
from reference import WEIGHTED
from shiftaudit.audit.comparison.model_comparison import ScoredModel, compare_models
from shiftaudit.audit.sites.matrix import build_site_matrix
from shiftaudit.audit.window import AuditRunContext
from shiftaudit.config.sections import Model
from shiftaudit.config.windows import get_current_time
from shiftaudit.data.scoring import Scores
from shiftaudit.data.tables.table import Table
from shiftaudit.records.provenance import ModelOrigin
from shiftaudit.reporting.pages import render_matrix
from shiftaudit.simulation.hospital import model_risk, patients
from shiftaudit.simulation.wards import Ward, odds


def compare_columns(source, target, columns, thresholds=(), deployed=None, **options):
    entrants = {
        name: ScoredModel(
            Model(score=name),
            Scores(np.r_[source[name], target[name]]),
            ModelOrigin(label=name),
            threshold,
            name == deployed,
        )
        for name, threshold in zip_longest(columns, thresholds)
    }
    return compare_models(
        prepare_cohort(source, target, **options), entrants, AuditRunContext(get_current_time())
    ).model_dump()


@pytest.fixture(scope="module")
def tables():
    """`fragile` leans on sodium, which has no bearing on death and then drifts."""
    plain = patients(5000, 0), patients(5000, 1, sodium_bias=5)
    return [t.assign(copy=t["risk"], fragile=expit(logit(t["risk"]) + 0.12 * (t["sodium"] - 138.5))) for t in plain]


def test_the_more_exposed_model_is_found(tables):
    record = compare_columns(*tables, ["risk", "fragile"], subgroups=["female"])
    brier, target = record["differences"]["fragile"]["brier"], tables[1]
    assert {node: found["worse"] for node, found in brier["attributions"].items() if found["clear"]} == {
        "labs": "fragile"
    }
    assert "fragile is more exposed than risk to the shift in labs" in " ".join(record["conclusions"])
    paired = (target["died"] - target["fragile"]) ** 2 - (target["died"] - target["risk"]) ** 2
    margin = 1.96 * paired.sem()
    assert [brier["target"][key] for key in ("low", "high")] == pytest.approx(
        [paired.mean() - margin, paired.mean() + margin], abs=margin / 3
    )
    women = record["subgroups"]["female"][1]["differences"]["fragile"]["brier"]
    assert women["value"] == pytest.approx(paired[target["female"]].mean(), abs=paired[target["female"]].sem())


def test_a_model_and_its_copy_do_not_differ(tables):
    record = compare_columns(*tables, ["risk", "copy"], threshold=0.2, metrics=["brier", "auroc", "ppv"])
    figures = [
        d
        for metric in record["differences"]["copy"].values()
        for d in (metric["target"], *metric["attributions"].values())
    ]
    assert {(d["value"], d["low"], d["high"], d["worse"]) for d in figures} == {(0, 0, 0, None)}
    assert all("cannot tell" in sentence for sentence in record["conclusions"])


def test_only_rows_that_all_scored_are_used_and_thresholds_are_matched_or_given(tables):
    source, target = (table.assign(fragile=table["fragile"].where(table.index >= 500)) for table in tables)
    options = {"threshold": 0.2, "metrics": ["alert_rate", "auroc"]}
    record = compare_columns(source, target, ["risk", "fragile"], **options)
    first, second = (model["metrics"] for model in record["models"].values())
    assert record["rows"]["target"]["labelled"] == 4500
    assert first["auroc"]["target"] == match_published(
        WEIGHTED["auroc"](target["died"][500:], target["risk"][500:]), first["auroc"]
    )
    assert first["alert_rate"]["target"] == pytest.approx(second["alert_rate"]["target"], abs=0.002)
    given = compare_columns(source, target, ["risk", "fragile"], [0.1, 0.3], **options)["models"]["fragile"]
    assert given["metrics"]["alert_rate"]["target"] == match_published(
        (target["fragile"][500:] >= 0.3).mean(), given["metrics"]["alert_rate"]
    )


@pytest.mark.parametrize(
    ("ward", "deployed", "decision", "model"),
    [(odds(2), "risk", "switch", "higher"), (odds(2), "higher", "stay", "higher"), (Ward(), "risk", "stay", "risk")],
)
def test_the_recommendation_is_about_the_deployed_model(ward, deployed, decision, model):
    tables = [t.assign(higher=expit(logit(t["risk"]) + 0.7)) for t in (patients(3000, 0), ward.patients(3000, 1))]
    record = compare_columns(*tables, ["higher", "risk"], deployed=deployed)
    assert (record["recommendation"]["decision"], record["recommendation"]["model"]) == (decision, model)
    assert f"{deployed} (deployed)" in record["recommendation"]["text"]


def test_the_deployed_model_keeps_its_threshold_and_its_alerts_that_save_patients():
    tables = patients(6000, 0), odds(0.3, lambda t: t["risk"] >= 0.2).patients(6000, 1)
    tables = [t.assign(refitted=np.minimum(t["risk"], 0.12 + t["risk"] / 10)) for t in tables]
    record = compare_columns(*tables, ["refitted", "risk"], deployed="risk", threshold=0.2)
    assert record["models"]["risk"]["threshold"] == 0.2
    assert record["differences"]["risk"]["brier"]["target"]["worse"] == "risk"
    assert (record["recommendation"]["decision"], record["recommendation"]["model"]) == ("stay", "risk")


def test_a_clear_gain_under_the_tolerances_is_too_close_to_call():
    tables = [patients(12_000, seed) for seed in (0, 1)]
    tables = [t.assign(blunt=model_risk(t.assign(pao2_fio2=285, heart_rate=88))) for t in tables]
    record = compare_columns(*tables, ["blunt", "risk"], deployed="blunt")
    assert record["differences"]["risk"]["brier"]["target"]["high"] < 0
    assert record["recommendation"]["decision"] == "too close to call"
    assert not any("does better" in sentence for sentence in record["conclusions"])


@pytest.mark.slow
def test_a_win_that_is_owed_to_a_broken_feed_is_no_reason_to_switch():
    tables = patients(6000, 0), Ward(feed=lambda t: t.assign(bun=t["bun"] * 6)).patients(6000, 1)
    tables = [t.assign(no_urea=model_risk(t.assign(bun=20))) for t in tables]
    record, alone = compare_columns(*tables, ["risk", "no_urea"], deployed="risk"), audit_frames(*tables)
    assert record["differences"]["no_urea"]["brier"]["target"]["worse"] == "risk"
    assert record["recommendation"]["decision"] == "stay"
    assert "Fix the feed first: bun is about" in record["recommendation"]["text"]
    assert set(record["warnings"]) >= {*alone["warnings"], *(f"risk: {reason['text']}" for reason in alone["reasons"])}


def test_the_matrix_tells_other_patients_from_other_outcomes():
    sites = {"home": {}, "older": {"mean_age": 72}, "deadlier": {"excess": 1.0}}
    tables = [patients(4000, seed, **change).assign(site=name) for seed, (name, change) in enumerate(sites.items())]
    matrix = build_site_matrix(
        Table(pd.concat([*tables, patients(9, 9).assign(site="tiny")]).drop(columns="risk")), site="site", label="died"
    )
    clear = {cell.judged: (cell.inputs.clear, cell.outcome.clear) for cell in matrix.cells if cell.trained == "home"}
    assert clear == {"older": (True, False), "deadlier": (False, True)}
    marked = sum(part.clear for cell in matrix.cells for part in (cell.change, cell.inputs, cell.outcome))
    assert render_matrix(matrix).count("<b>") == marked < 18
    assert (sorted(matrix.sites), matrix.left_out) == (sorted(sites), True)
    # Its Brier score is better at the others than at home, but it is the one that is wrong for them.
    assert matrix.worst == "deadlier"
    assert matrix.get_cell("deadlier", "home").change.value < 0
    gaps = []
    for table in tables[:2]:
        risk = table["risk"]
        gaps.append(((expit(logit(risk) + 1) - risk) ** 2).mean())
    assert matrix.abroad["deadlier"].value == pytest.approx(np.mean(gaps), rel=0.3)


def test_the_matrix_names_no_model_among_like_sites_and_takes_no_wards_number_as_an_input():
    tables = [patients(1500, seed).assign(site=seed, place=lambda t: 10 * t["site"] + t.index % 3) for seed in range(3)]
    matrix = build_site_matrix(Table(pd.concat(tables).drop(columns="risk")), site="site", label="died")
    assert (matrix.worst, list(matrix.data.unused), matrix.data.rows["0"]) == (None, ["place"], 1500)


def test_the_matrix_has_a_page_when_some_cells_are_withheld():
    tables = [
        patients(rows, seed).assign(site=name)
        for seed, (name, rows) in enumerate({"a": 4000, "b": 4000, "c": 300}.items())
    ]
    table = Table(pd.concat(tables).drop(columns="risk"))
    matrix = build_site_matrix(table, site="site", label="died", metric="sensitivity", threshold=0.25)
    assert 2 <= len(matrix.cells) < 6
    assert render_matrix(matrix).count("<small>") == 3 * len(matrix.cells) + len(matrix.abroad)


def test_a_better_model_is_refused_at_a_threshold_that_lowers_net_benefit():
    tables = [t.assign(higher=expit(logit(t["risk"]) + 0.9)) for t in (patients(3000, 0), odds(2.5).patients(3000, 1))]
    options = {"deployed": "risk", "threshold": 0.15, "metrics": ["brier", "observed_expected"]}
    low, high = (
        compare_columns(*tables, ["risk", "higher"], [0.15, threshold], **options)["recommendation"]
        for threshold in (0.15, 0.5)
    )
    assert (low["decision"], high["decision"], "lower net benefit" in high["text"]) == ("switch", "stay", True)
    caught = 1000 * ((tables[1]["higher"] >= 0.5) * tables[1]["died"]).mean()
    assert high["at_threshold"]["caught"]["remedied"] == pytest.approx(caught, abs=3)


def test_compared_alert_rates_count_unlabelled_rows(tables):
    source, target = tables
    is_labelled = (target["risk"] >= 0.15) | (np.random.default_rng(0).random(len(target)) < 0.4)
    target = target.assign(died=target["died"].where(is_labelled))
    record = compare_columns(source, target, ["risk", "fragile"], [0.15, 0.15], threshold=0.15)
    expected = {name: (target[name] >= 0.15).mean() for name in ("risk", "fragile")}
    rates = {name: model["metrics"]["alert_rate"]["target"] for name, model in record["models"].items()}
    assert rates == pytest.approx(expected, abs=0.01)
    difference = record["differences"]["fragile"]["alert_rate"]["target"]["value"]
    assert difference == pytest.approx(expected["fragile"] - expected["risk"], abs=0.01)
