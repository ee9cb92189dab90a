import numpy as np
import pytest
from scipy.special import expit, logit

from shiftaudit import InputError, attribute, explain, remedy
from shiftaudit.simulation.incomplete_labels import apply_treatment
from shiftaudit.simulation.wards import Ward, odds

COLUMNS = {"label": "died", "score": "risk", "threshold": 0.2}
SOURCE = Ward().patients(8000, 0)
POLICIES = {
    "holdout": lambda table: 0.7 * (table["risk"] >= 0.2),
    "score and age": lambda table: 0.85 * expit(logit(table["risk"]) + 2 - 0.04 * (table["age"] - 60)),
}


@pytest.mark.parametrize("policy", POLICIES)
def test_the_model_is_judged_on_what_would_have_happened_without_treatment(policy):
    untreated = Ward().patients(12_000, 1)
    target = apply_treatment(untreated, POLICIES[policy](untreated), 0.6, 1)
    record = explain(SOURCE, target, treatment="treated", **COLUMNS)
    treatment = record.label_estimation.treatment
    assert (record.verdict != "act", record.causes, treatment.positivity_limit) == (True, [], None)
    assert treatment.prevented.low < 1000 * (untreated["died"] - target["died"]).mean() < treatment.prevented.high
    assert treatment.treated == pytest.approx([0, target["treated"].mean()], abs=0.011)
    found = attribute(SOURCE, target, metric="prevalence", treatment="treated", **COLUMNS)
    assert found.target == pytest.approx(untreated["died"].mean(), abs=0.007)


def test_harm_that_treatment_masks_is_found_and_recalibrated_to_the_untreated_risk():
    untreated = odds(2).patients(8000, 2)
    target = apply_treatment(untreated, POLICIES["score and age"](untreated), 0.7, 2)
    fix = remedy(SOURCE, target, treatment="treated", **COLUMNS)
    assert np.mean(fix.apply(target)) == pytest.approx(untreated["died"].mean(), abs=0.015)
    assert target["died"].mean() < 0.75 * untreated["died"].mean()


@pytest.mark.parametrize(("lowest_treated", "expected_limit"), [(0.2, 0.2), (0.3, 0.3)])
def test_where_nobody_is_untreated_only_the_rows_below_are_judged(lowest_treated, expected_limit):
    untreated = Ward().patients(8000, 3)
    target = apply_treatment(untreated, untreated["risk"] >= lowest_treated, 0.6, 3)
    record = explain(SOURCE, target, treatment="treated", **COLUMNS)
    assert record.label_estimation.treatment.positivity_limit == pytest.approx(expected_limit)
    assert (record.verdict, record.reasons[0].code, record.causes) == ("watch", "treatment.no_untreated", [])
    assert ("sensitivity" in record.metrics) == (lowest_treated > 0.2)
    assert record.metrics["alert_rate"].target == pytest.approx((target["risk"] >= 0.2).mean(), abs=0.005)


@pytest.mark.slow
def test_without_the_column_or_a_threshold_effective_care_is_the_first_thing_to_rule_out():
    untreated = Ward().patients(12_000, 4)
    target = apply_treatment(untreated, 0.9 * expit(1.5 * logit(untreated["risk"]) + 2.5), 0.6, 4)
    record = explain(SOURCE, target.drop(columns="treated"), label="died", score="risk")
    assert (record.reasons[0].code, record.remedies.best) == ("alerts.fewer_outcomes", "none")
    assert explain(SOURCE, odds(0.5).patients(12_000, 4), label="died", score="risk").remedies.best == "intercept"


def test_a_blank_treatment_is_refused():
    with pytest.raises(InputError, match="'treated' of the target is `treatment`, but is missing"):
        explain(SOURCE, SOURCE[:500].assign(age=70.0, treated=[1, None] * 250), treatment="treated", **COLUMNS)


def test_a_rise_for_everyone_does_not_hide_the_care_that_alerts_prompt():
    untreated = odds(2).patients(8000, 5)
    target = apply_treatment(untreated, untreated["risk"] >= 0.2, 0.5, 5).drop(columns="treated")
    assert remedy(SOURCE, target, **COLUMNS).best == "none"
