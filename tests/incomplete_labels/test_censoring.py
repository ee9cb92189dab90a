import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn.metrics import roc_auc_score

from shiftaudit import InputError, attribute, explain
from shiftaudit.simulation.incomplete_labels import add_event_days, censor_follow_up
from shiftaudit.simulation.wards import Ward, odds

COLUMNS = {"label": "died", "score": "risk", "duration": "days", "horizon_days": 365}
SOURCE = add_event_days(Ward().patients(5000, 0), 365, 0)


def simulate_target(ward, row_count, seed, risk_exponent):
    """Return the patients with complete follow-up, and with dropout that depends on their risk."""
    complete = add_event_days(ward.patients(row_count, seed), 365, seed)
    mean_days = 600 * (complete["risk"] / 0.1) ** risk_exponent
    return complete, censor_follow_up(complete, np.random.default_rng(seed).exponential(mean_days))


@pytest.mark.parametrize("risk_exponent", [-0.5, 0.6])
def test_dropout_that_depends_on_risk_gives_the_metrics_of_complete_follow_up(risk_exponent):
    complete, censored = simulate_target(Ward(), 20_000, 1, risk_exponent)
    ratio, auroc = (
        attribute(SOURCE, censored, metric=name, **COLUMNS).target for name in ("observed_expected", "auroc")
    )
    assert ratio == pytest.approx(complete["died"].sum() / complete["risk"].sum(), abs=0.025)
    assert auroc == pytest.approx(roc_auc_score(complete["died"], complete["risk"]), abs=0.01)
    assert censored["died"].sum() < 0.9 * complete["died"].sum()


def test_random_dropout_gives_the_kaplan_meier_risk():
    _, censored = simulate_target(Ward(), 8000, 2, 0)
    expected = 1 - KaplanMeierFitter().fit(censored["days"], censored["died"]).predict(365)
    assert attribute(SOURCE, censored, metric="prevalence", **COLUMNS).target == pytest.approx(expected, abs=0.002)


def test_a_competing_event_is_a_known_non_event():
    complete, _ = simulate_target(Ward(), 12_000, 3, 0)
    rng = np.random.default_rng(3)
    competes = (complete["died"] == 0) & (rng.random(len(complete)) < 0.4)
    complete = complete.assign(
        died=complete["died"].mask(competes, 2),
        days=complete["days"].mask(competes, rng.uniform(0, 200, len(complete))),
    )
    censored = censor_follow_up(complete, rng.uniform(0, 600, len(complete)))
    found = attribute(SOURCE, censored, metric="prevalence", competing_event=2, **COLUMNS)
    assert found.target == pytest.approx((complete["died"] == 1).mean(), abs=0.005)
    with pytest.raises(InputError, match="competing_event"):
        attribute(SOURCE, censored, metric="prevalence", **COLUMNS)


def test_censoring_is_not_harm_and_does_not_hide_it():
    unchanged, harmed = (
        explain(SOURCE, simulate_target(ward, 6000, 4, 0.6)[1], **COLUMNS) for ward in (Ward(), odds(2))
    )
    assert (unchanged.verdict, unchanged.causes, harmed.verdict, harmed.causes) == ("ok", [], "act", ["outcome"])
    assert harmed.remedies.candidates["intercept"].formulas[0].intercept == pytest.approx(np.log(2), abs=0.15)
    target = simulate_target(Ward(), 6000, 4, 0.6)[1]
    censored_share = ((target["died"] == 0) & (target["days"] < 365)).mean()
    assert unchanged.label_estimation.censoring.censored == pytest.approx([0, censored_share], abs=0.011)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: censor_follow_up(table, 200), "horizon_days=365 exceeds the follow-up of the target"),
        (lambda table: table.assign(days=table["days"].where(table["died"] == 1)), "is missing or negative"),
        (lambda table: table.assign(died=table["died"].replace(0, np.nan)), "beside a blank label"),
        (lambda table: table.drop(columns="days"), "has no column 'days'"),
    ],
)
def test_follow_up_that_cannot_be_used_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        explain(SOURCE, change(simulate_target(Ward(), 1000, 5, 0)[0]), **COLUMNS)


def test_a_follow_up_column_that_would_become_an_input_is_pointed_out():
    source, target = (simulate_target(Ward(), 1500, seed, 0)[1] for seed in (6, 7))
    assert any("set `duration`" in text for text in attribute(source, target, label="died", score="risk").warnings)
    assert not any("set `duration`" in text for text in attribute(source, target, **COLUMNS).warnings)


def test_a_lifelines_model_scores_its_risk_by_the_horizon():
    inputs, target = ["age", "gcs"], simulate_target(Ward(), 1000, 8, 0)[0]
    model = CoxPHFitter().fit(SOURCE[[*inputs, "days", "died"]], "days", "died")
    expected = 1 - model.predict_survival_function(target[inputs], times=[200]).iloc[0].mean()
    settings = {"label": "died", "model": model, "inputs": inputs, "metric": "mean_score"}
    assert attribute(SOURCE, target, duration="days", horizon_days=200, **settings).target == pytest.approx(expected)
    with pytest.raises(InputError, match="survival model"):
        attribute(SOURCE, target, **settings)


def test_rotterdam_to_gbsg_matches_the_published_validation(real_data):
    source, target = (pd.read_csv(real_data / f"breast_cancer/{name}.csv") for name in ("rotterdam", "gbsg"))
    settings = {"label": "status", "score": "risk", "duration": "days", "horizon_days": 1826, "threshold": 0.23}
    record = explain(source, target, **settings)
    assert (record.verdict != "act", record.remedies) == (True, None)
    found = {
        name: attribute(source, target, metric=name, **settings).target
        for name in ("auroc", "observed_expected", "brier")
    }
    assert found == pytest.approx({"auroc": 0.68, "observed_expected": 1.02, "brier": 0.22}, abs=0.03)
