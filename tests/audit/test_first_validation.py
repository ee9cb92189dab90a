"""A model judged on one table, and net benefit in an audit."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from shiftaudit import InputError, attribute, explain, validate
from shiftaudit.simulation import hospital

COLUMNS = {"label": "died", "score": "risk"}


def compute_net_benefit(table, threshold):
    alerted = table[table["risk"] >= threshold]
    true_count = alerted["died"].sum()
    return (true_count - (len(alerted) - true_count) * threshold / (1 - threshold)) / len(table)


def list_codes(record):
    return [reason.code for reason in record.reasons]


def test_metrics_equal_those_of_other_libraries():
    table = hospital.patients(3000, 1, excess=0.4)
    found = validate(table, **COLUMNS, threshold=0.2)
    fit = sm.Logit(table["died"], sm.add_constant(logit(table["risk"].to_numpy()))).fit(disp=0, cov_type="HC0")
    slope = found.metrics["calibration_slope"]
    assert [slope.value, slope.low, slope.high] == pytest.approx(
        [fit.params.iloc[1], *fit.conf_int().iloc[1]], abs=2e-3
    )
    assert found.metrics["auroc"].value == pytest.approx(roc_auc_score(table["died"], table["risk"]))
    assert found.metrics["brier"].value == pytest.approx(brier_score_loss(table["died"], table["risk"]))
    assert found.metrics["net_benefit"].value == pytest.approx(compute_net_benefit(table, 0.2))
    for risk, point in found.compute_decision_curve().iterrows():
        assert point["model"] == pytest.approx(compute_net_benefit(table, risk))
        assert point["treat_all"] == pytest.approx(compute_net_benefit(table.assign(risk=1), risk))
    for row in found.published.thresholds:
        assert row.metrics["alert_rate"].value == pytest.approx((table["risk"] >= float(row.name)).mean(), abs=0.01)


def test_weights_count_as_copies_of_a_row():
    table = hospital.patients(1500, 1).assign(weight=lambda rows: 1 + 2 * (rows["age"] > 65))
    copies = table.loc[table.index.repeat(table["weight"])].drop(columns="weight")
    weighted = validate(table, **COLUMNS, threshold=0.2, sample_weight="weight").metrics
    for name, estimate in validate(copies, **COLUMNS, threshold=0.2).metrics.items():
        assert weighted[name].value == pytest.approx(estimate.value, rel=1e-3), name


@pytest.mark.parametrize(
    ("transform", "verdict", "code"),
    [
        (lambda log_odds: log_odds, "ok", None),
        (lambda log_odds: log_odds - 0.8, "watch", "validation.miscalibrated"),
        (lambda log_odds: 2 * log_odds + 1.2, "watch", "validation.miscalibrated"),
        (lambda log_odds: -log_odds, "act", "model.flaw"),
    ],
)
def test_the_verdict_names_the_weakness(transform, verdict, code):
    table = hospital.patients(8000, 1)
    found = validate(table.assign(risk=expit(transform(logit(table["risk"])))), **COLUMNS, threshold=0.2)
    assert (found.verdict, next(iter(list_codes(found.published)), None)) == (verdict, code)


def test_the_patients_that_it_asks_for_mostly_settle_it():
    settled = []
    for seed in range(8):
        small = validate(hospital.patients(400, seed)[["risk", "died"]], **COLUMNS)
        larger = hospital.patients(400 + small.more_patients, 100 + seed)[["risk", "died"]]
        settled.append(validate(larger, **COLUMNS).more_patients is None)
    assert sum(settled) >= 5


def test_a_floor_and_a_numeric_outcome_are_judged():
    table = hospital.patients(3000, 1)
    assert validate(table, **COLUMNS, threshold=0.4, floors={"sensitivity": 0.8}).verdict == "act"
    found = validate(table.assign(guess=0.9 * table["bun"] + 2), label="bun", score="guess", inputs=["age"])
    assert found.metrics["mae"].value == pytest.approx(np.mean(np.abs(0.1 * table["bun"] - 2)))
    assert "Mean absolute error" in found.to_html()


def test_the_page_withholds_small_counts_and_escapes_names():
    table = hospital.patients(2000, 1).assign(ward=lambda rows: np.where(rows["age"] > 60, "<b>east</b>", "west"))
    found = validate(table, **COLUMNS, threshold=table["risk"].nlargest(5).iloc[-1], subgroups=["ward"])
    assert json.loads(found.to_json())["metrics"]["ppv"] is None
    assert "<b>east" not in found.to_html()
    assert "&lt;b&gt;east" in found.to_html()


@pytest.mark.parametrize(
    ("settings", "message"), [({"label": None}, "needs `label`"), ({"where": {"age": 60}}, "fewer than 50 patients")]
)
def test_a_table_that_cannot_be_judged_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        validate(hospital.patients(1000, 1).round({"age": 0}), **COLUMNS | settings)


@pytest.mark.parametrize(
    ("file", "settings", "published"),
    [
        ("gbsg", {"threshold": 0.23}, {"auroc": 0.68, "observed_expected": 1.02, "brier": 0.22, "net_benefit": 0.362}),
        (
            "competing_validation",
            {"threshold": 0.2, "competing_event": 2},
            {"auroc": 0.71, "observed_expected": 0.81, "net_benefit": 0.014},
        ),
    ],
)
def test_published_validations_are_reproduced(real_data, file, settings, published):
    table = pd.read_csv(real_data / f"breast_cancer/{file}.csv")
    settings |= {"label": "status", "event": 1, "score": "risk", "duration": "days", "horizon_days": 1826}
    found, adjusted = validate(table, independent_censoring=True, **settings), validate(table, **settings)
    assert all(adjusted.metrics[name].low < value < adjusted.metrics[name].high for name, value in published.items())
    assert {name: found.metrics[name].value for name in published} == pytest.approx(published, abs=0.005)


def test_independent_censoring_gives_the_kaplan_meier_risk():
    rng, table = np.random.default_rng(0), hospital.patients(2000, 1)[["risk"]]
    event_days, dropout_days = rng.exponential(365 / table["risk"]).round(), rng.exponential(500, 2000).round()
    table = table.assign(died=1 * (event_days <= dropout_days), days=np.minimum(event_days, dropout_days))
    found = validate(table, **COLUMNS, duration="days", horizon_days=365, independent_censoring=True)
    survival = KaplanMeierFitter().fit(table["days"], table["died"]).predict(365)
    assert found.metrics["prevalence"].value == pytest.approx(1 - survival)


def test_alerts_worse_than_both_simple_policies_are_never_ok():
    """Alerts go to patients of middling risk in both samples, so nothing has changed."""
    rng = np.random.default_rng(0)

    def draw_table():
        age = rng.normal(size=8000)
        is_misread = (age > -1.5) & (age < -0.5)
        risk = np.where(is_misread, 0.31, np.minimum(expit(age - 1.2), 0.29))
        return pd.DataFrame({"age": age, "risk": risk, "died": 1 * (rng.random(8000) < expit(age - 1.2))})

    source, target = draw_table(), draw_table()
    assert compute_net_benefit(target, 0.3) < min(0, compute_net_benefit(target.assign(risk=1), 0.3))
    record = explain(source, target, **COLUMNS, threshold=0.3)
    assert record.verdict == "watch"
    assert "alerts.no_net_benefit" in list_codes(record)


def test_net_benefit_and_the_slope_are_attributed():
    source, target = hospital.patients(6000, 1), hospital.patients(6000, 2, excess=0.8)
    benefit = attribute(source, target, **COLUMNS, graph=hospital.GRAPH, metric="net_benefit", threshold=0.2)
    assert benefit.target == pytest.approx(compute_net_benefit(target, 0.2))
    assert [name for name, node in benefit.nodes.items() if node.cause] == ["outcome"]
    flatter = target.assign(died=1 * (np.random.default_rng(0).random(6000) < expit(0.5 * logit(target["risk"]) - 1)))
    slope = attribute(source, flatter, **COLUMNS, graph=hospital.GRAPH, metric="calibration_slope")
    assert slope.causes == ["outcome"]
    assert slope.nodes["outcome"].share.value == pytest.approx(-0.5, abs=0.12)


@pytest.mark.parametrize(("rule", "named"), [("died == 1", "with the outcome"), ("female == 1", "female = 1")])
def test_patients_without_a_score_lead_the_validation(rule, named):
    table = hospital.patients(6000, 1)
    table["risk"] = table["risk"].mask(table.eval(rule) & (table.index % 2 == 0))
    (first, *_) = validate(table, **COLUMNS, subgroups=["female"]).published.reasons
    assert (first.verdict, first.code, named in first.text) == ("watch", "validation.unscored", True)
