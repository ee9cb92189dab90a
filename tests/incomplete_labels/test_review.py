import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, recall_score, roc_auc_score

from shiftaudit import InputError, attribute, explain, sample_for_review
from shiftaudit.data.reviews import combine_rounds
from shiftaudit.simulation import hospital
from shiftaudit.simulation.incomplete_labels import add_proxy
from shiftaudit.simulation.wards import Ward, odds

COLUMNS = {"label": "died", "score": "risk", "threshold": 0.2}
SOURCE = add_proxy(Ward().patients(6000, 0), 0.85, 0.98, 0)


def review_sample(target, budget, seed=0, **settings):
    """Return the target with the labels of a sample only."""
    sample = sample_for_review(SOURCE, target, budget=budget, seed=seed, **COLUMNS, **settings)
    return target.assign(died=sample["died"], probability=sample["label_probability"])


def test_sample_weights_give_scikit_learns_metrics():
    target = Ward().patients(3000, 1).assign(coded=0, weight=np.random.default_rng(1).lognormal(size=3000))
    labels, scores, weights = target["died"], target["risk"], {"sample_weight": target["weight"]}
    expected = {
        "auroc": roc_auc_score(labels, scores, **weights),
        "brier": brier_score_loss(labels, scores, **weights),
        "sensitivity": recall_score(labels, scores >= 0.2, **weights),
    }
    found = {
        name: attribute(SOURCE, target, metric=name, sample_weight="weight", **COLUMNS).target for name in expected
    }
    assert found == pytest.approx(expected)


def test_a_case_control_extract_gives_the_shares_of_the_whole_cohort():
    whole = odds(2, mean_age=70).patients(40_000, 2)
    extract = whole[(whole["died"] == 1) | (whole.index % 5 == 0)].assign(weight=lambda table: 5 - 4 * table["died"])
    expected = attribute(SOURCE, whole, graph=hospital.GRAPH, **COLUMNS)
    found = attribute(SOURCE, extract, graph=hospital.GRAPH, sample_weight="weight", **COLUMNS)
    assert found.causes == expected.causes == ["outcome", "age"]
    assert found.to_frame()["attribution"].to_dict() == pytest.approx(
        expected.to_frame()["attribution"].to_dict(), abs=0.003
    )


def test_an_unchanged_case_control_extract_is_ok():
    whole = Ward().patients(20_000, 3)
    extract = whole[(whole["died"] == 1) | (whole.index % 8 == 0)].assign(weight=lambda table: 8 - 7 * table["died"])
    record = explain(SOURCE.drop(columns="coded"), extract, sample_weight="weight", **COLUMNS)
    assert (record.verdict, record.causes, record.groups) == ("ok", [], [])


def test_the_sample_keeps_its_index_and_budget_and_a_larger_one_extends_it():
    target = add_proxy(Ward().patients(4000, 4), 0.85, 0.98, 4).set_axis(range(9000, 1000, -2))
    smaller, larger = (
        sample_for_review(SOURCE, target, budget=size, proxy_label="coded", **COLUMNS) for size in (200, 500)
    )
    assert (len(smaller), len(larger), smaller.index.isin(larger.index).all()) == (200, 500, True)
    pd.testing.assert_frame_equal(smaller.drop(columns="label_probability"), target.loc[smaller.index])
    assert (1 / larger["label_probability"]).sum() == pytest.approx(4000, rel=0.15)
    assert len(sample_for_review(SOURCE, target[:100], budget=300, proxy_label="coded", **COLUMNS)) == 100


@pytest.mark.slow
def test_reviews_are_unbiased_where_the_sample_itself_is_not():
    target = add_proxy(odds(2).patients(4000, 5), 0.85, 0.98, 5)
    samples = [review_sample(target, 300, seed, proxy_label="coded") for seed in range(8)]
    settings = {"metric": "sensitivity", "label_probability": "probability", "proxy_label": "coded", **COLUMNS}
    expected = recall_score(target["died"], target["risk"] >= 0.2)
    assert np.mean([attribute(SOURCE, one, **settings).target for one in samples]) == pytest.approx(expected, abs=0.03)
    assert np.mean([one["died"].mean() for one in samples]) > 1.3 * target["died"].mean()


def test_a_proxy_that_drifts_is_named_and_not_blamed_on_the_model():
    settings = {"label_probability": "probability", "proxy_label": "coded", **COLUMNS}
    drifted, steady = (
        explain(
            SOURCE,
            review_sample(add_proxy(Ward().patients(6000, 6), *accuracy, 6), 600, proxy_label="coded"),
            **settings,
        )
        for accuracy in ((0.4, 0.99), (0.85, 0.98))
    )
    assert (drifted.verdict, drifted.reasons[0].code, drifted.causes) == ("watch", "proxy.drifted", [])
    assert drifted.label_estimation.proxy.sensitivity.target.value == pytest.approx(0.4, abs=0.12)
    assert not steady.label_estimation.proxy.drifted


def test_the_further_reviews_that_are_asked_for_narrow_each_interval_to_within_its_tolerance():
    source, target = Ward().patients(20_000, 7), Ward().patients(20_000, 8)

    def audit_reviews(budget):
        sample = sample_for_review(source, target, budget=budget, label="died", score="risk")
        reviewed = target.assign(died=sample["died"], probability=sample["label_probability"])
        return explain(source, reviewed, label="died", score="risk", label_probability="probability")

    unclear = audit_reviews(300)
    settled = audit_reviews(300 + unclear.too_early.more_reviews)
    before, after = (
        max((metric.high - metric.low) / 2 / metric.tolerance for metric in record.metrics.values())
        for record in (unclear, settled)
    )
    assert (unclear.verdict, before > 1.5, 0.5 < after < 0.95) == ("watch", True, True)


def test_a_table_of_only_the_reviewed_rows_is_refused():
    reviewed = review_sample(Ward().patients(3000, 9).assign(coded=0), 300, proxy_label="coded").dropna(subset="died")
    with pytest.raises(InputError, match="use `sample_weight`"):
        explain(SOURCE, reviewed, label_probability="probability", **COLUMNS)


def test_rounds_add_up_and_blank_rows_lower_the_probabilities():
    rounds = pd.DataFrame(
        {
            "round": [1, 1, 1, 2, 2, 2, 2],
            "key": list("abcabcd"),
            "probability": [0.4, 0.2, 0.2, 0.6, 0.1, 0.3, 0.5],
            "is_sampled": [True, True, False, False, False, False, True],
            "label": [1, np.nan, np.nan, np.nan, np.nan, np.nan, 0],
        }
    )
    combined = combine_rounds(rounds)
    assert combined["probability"].tolist() == pytest.approx([0.6, 0.1, 0.3, 0.5])
    assert combined["label"].dropna().to_dict() == {"a": 1, "d": 0}
    assert combine_rounds(rounds[:3])["probability"].tolist() == pytest.approx([0.2, 0.1, 0.1])


def test_weights_that_leave_a_few_rows_are_refused_and_undeclared_ones_are_pointed_out():
    target = SOURCE[:1000].assign(age=70.0, sampling_weight=[99_999] * 3 + [1] * 997)
    with pytest.raises(InputError, match="a few weights are so large"):
        attribute(SOURCE, target, sample_weight="sampling_weight", **COLUMNS)
    assert any("set `sample_weight`" in text for text in attribute(SOURCE, target, **COLUMNS).warnings)
