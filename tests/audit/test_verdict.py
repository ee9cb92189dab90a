import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from audits import audit_frames, get_headline_code, match_published
from reference import THRESHOLD, WEIGHTED
from shiftaudit import InputError, explain
from shiftaudit.reporting.text import format_audit
from shiftaudit.simulation import hospital
from shiftaudit.simulation.hospital import patients


@pytest.fixture(scope="module")
def source():
    return patients(6000, 0)


def draw_rare_outcomes(rows, seed, prevalence):
    """Patients of a calibrated model, at about this prevalence."""
    table = patients(rows, seed)
    risk = expit(logit(table["risk"]) + np.log(prevalence / 0.14))
    return table.assign(risk=risk, died=1 * (np.random.default_rng(seed + 100).random(rows) < risk))


def test_many_unchanged_rows_are_ok_and_few_are_watch(source):
    assert audit_frames(source, patients(8000, 1))["verdict"] == "ok"
    few = audit_frames(source, patients(300, 1))
    assert (few["verdict"], few["causes"]) == ("watch", [])
    assert get_headline_code(few) == "sample_size.too_early"


@pytest.mark.parametrize(
    ("change", "cause", "step"),
    [
        ({"excess": 0.8}, "outcome", "Recalibrate with a new intercept. On held-out"),
        ({"slope": 0.3}, "outcome", "intercept and slope"),
    ],
)
def test_a_material_clear_worsening_is_act_with_the_step_for_its_cause(source, change, cause, step):
    record = audit_frames(source, patients(5000, 1, **change), owner="Ward lead")
    assert (record["verdict"], record["causes"], record["owner"]) == ("act", [cause], "Ward lead")
    assert cause in record["summary"]
    assert step in record["next_step"]


def test_a_clear_worsening_within_tolerance_is_not_act(source):
    target = patients(5000, 1, excess=0.4)
    verdicts = [
        audit_frames(source, target, metrics="brier", tolerances={"brier": t})["verdict"] for t in (0.01, "32%", 0.05)
    ]
    assert verdicts == ["act", "watch", "ok"]


def test_a_metric_clearly_below_its_floor_is_act_without_any_change(source):
    target = patients(6000, 1)
    actual = roc_auc_score(target["died"], target["risk"])
    verdicts = [
        audit_frames(source, target, metrics="auroc", floors={"auroc": actual + d})["verdict"]
        for d in (-0.05, 0.005, 0.06)
    ]
    assert verdicts == ["ok", "watch", "act"]


@pytest.mark.slow
def test_losing_a_third_of_rare_events_is_not_ok_although_brier_improves():
    target = draw_rare_outcomes(20_000, 1, 0.03)
    record = audit_frames(
        draw_rare_outcomes(20_000, 0, 0.03), target.assign(died=target["died"] * (target.index % 3 > 0))
    )
    assert record["metrics"]["brier"]["high"] < 0
    assert (record["verdict"], record["causes"]) == ("act", ["outcome"])


@pytest.mark.slow
def test_a_doubling_of_a_very_rare_outcome():
    record = audit_frames(
        draw_rare_outcomes(40_000, 0, 0.002),
        draw_rare_outcomes(40_000, 1, 0.002).assign(died=draw_rare_outcomes(40_000, 1, 0.004)["died"]),
    )
    assert (record["verdict"], record["causes"]) == ("act", ["outcome"])


def test_shifts_that_cancel_are_shown(source):
    record = audit_frames(source, patients(8000, 1, mean_age=51, excess=0.37), metrics="brier")
    assert (record["verdict"], record["metrics"]["brier"]["clear"]) == ("ok", False)
    assert "a change in age offsets one in outcome" in record["summary"]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda t: t.assign(died=0), "one class only"),
        (lambda t: t.assign(died=1 * (t.index < 6)), "too few patients with the outcome"),
        (lambda t: t.head(5), "fewer than 50"),
        (lambda t: t.head(0), "No row"),
        (lambda t: t.assign(died=np.nan), "mature label"),
        (lambda t: t.drop(columns="died"), "mature label"),
    ],
)
def test_too_little_to_judge_is_cannot_assess_with_the_reason(source, spoil, reason):
    record = audit_frames(source, spoil(patients(1000, 1)))
    assert record["verdict"] == "cannot-assess"
    assert reason in record["summary"]


def test_no_row_of_the_target_above_the_threshold(source):
    record = audit_frames(source, patients(2000, 1).query("risk < 0.6"), threshold=0.6, metrics=["ppv", "brier"])
    assert (record["verdict"], list(record["metrics"])) == ("cannot-assess", ["brier"])
    assert get_headline_code(record) == "metric.undefined"


def test_missing_labels_are_pending_never_negative(source):
    target = patients(6000, 1)
    record = audit_frames(source, target.assign(died=target["died"].where(target.index < 4200)))
    assert record["metrics"]["brier"]["target"] == match_published(
        WEIGHTED["brier"](target["died"][:4200], target["risk"][:4200]), record["metrics"]["brier"]
    )
    assert (record["verdict"], record["causes"], record["rows"]["target"]["unlabelled"]) == ("watch", [], 1800)


def test_without_labels_scores_are_attributed_and_performance_is_estimated(source):
    target = patients(6000, 1, mean_age=70)
    record = audit_frames(source, target.assign(died=np.nan), threshold=THRESHOLD)
    assert (record["verdict"], record["causes"], list(record["metrics"])) == (
        "cannot-assess",
        ["age"],
        ["mean_score", "alert_rate"],
    )
    assert record["missingness"]["bilirubin"] == pytest.approx([0.1, 0.1], abs=0.015)
    truth = patients(300_000, 2, mean_age=70)
    for name, expected in record["expected"].items():
        assert expected["low"] < WEIGHTED[name](truth["died"], truth["risk"]) < expected["high"]
    assert record["expected"]["brier"]["low"] > record["expected"]["brier"]["source"]


def test_nothing_is_estimated_when_the_label_has_children(source):
    graph = {"outcome": {"columns": ["died"]}, "signs": {"columns": ["gcs"], "parents": ["outcome"]}}
    assert "expected" not in audit_frames(source, patients(500, 1).assign(died=np.nan), graph=graph)


def _is_close(figure, exact):
    """Rounding costs less than a quarter of the interval's width."""
    return abs(figure["value"] - exact) < (figure["high"] - figure["low"]) / 4


def test_the_table_of_performance_and_the_subgroups_match_scikit_learn(source):
    target = patients(4000, 1)
    target["ethnicity"] = target["ethnicity"].where(target.index >= 400)
    record = audit_frames(source, target, threshold=THRESHOLD, subgroups=["ethnicity"])
    assert len(record["performance"]) == 13
    for name, figures in record["performance"].items():
        assert _is_close(figures["target"], WEIGHTED[name](target["died"], target["risk"]))
    groups = {group["name"]: group for group in record["subgroups"]["ethnicity"]}
    white = target.query("ethnicity == 'white'")
    assert _is_close(groups["white"]["metrics"]["auroc"]["target"], roc_auc_score(white["died"], white["risk"]))
    assert groups["unknown"]["rows"] == [0, pytest.approx(400, abs=5)]


def test_inside_a_cause_only_the_columns_that_moved_given_their_parents_are_shown(source):
    record = audit_frames(source, patients(6000, 1, mean_age=70, assay=1.6, untested=0.4))
    moved = {movement["column"]: movement for movement in record["movements"]["labs"]}
    assert set(moved) == {"bun", "bilirubin"}
    assert moved["bilirubin"]["missing"] == pytest.approx([0.1, 0.4], abs=0.02)


def test_root_causes_run_for_a_harmful_cause_and_leave_the_label_out(source):
    assert "root_causes" not in audit_frames(source, patients(1000, 1), root_causes="auto")
    found = audit_frames(source, patients(3000, 1, excess=1), root_causes="auto")["root_causes"]
    assert list(found["target"]["contributions"]) == ["age", "demographics", "labs", "vitals", "surgery"]
    assert found["source"]["contributions"]["age"]["low"] > 0


def test_points_take_rank_and_threshold_metrics_and_refuse_calibration(source):
    tables = [
        table.assign(risk=(10 * logit(table["risk"]) + 60).round()) for table in (source, patients(3000, 1, slope=0.2))
    ]
    record = audit_frames(*tables, threshold=48, root_causes="always")
    assert (list(record["metrics"]), record["causes"]) == (
        ["auroc", "prevalence", "sensitivity", "ppv", "net_benefit", "alert_rate"],
        ["outcome"],
    )
    with pytest.raises(InputError, match="brier does not apply here, because the scores are not probabilities"):
        audit_frames(*tables, metrics="brier")
    with pytest.raises(InputError, match="not probabilities"):
        audit_frames(source, patients(500, 1), metrics="observed_expected", model={"score": "risk", "points": True})


def test_a_regression_gets_its_own_metrics(source):
    tables = [
        t.assign(died=t["systolic"] + bias, risk=120 + 0.1 * t["age"])
        for t, bias in ((source, 0), (patients(2000, 1), 15))
    ]
    record = audit_frames(*tables)
    assert (record["verdict"], record["causes"][0], list(record["metrics"])) == ("act", "outcome", ["mae", "mse"])


def test_a_target_that_is_mostly_unscored_is_not_ok(source):
    target = patients(20_000, 1)
    assert audit_frames(source, target.assign(risk=target["risk"].where(target.index < 8000)))["verdict"] == "act"
    assert get_headline_code(audit_frames(source, target.head(500).assign(risk=np.nan))) == "scores.missing"


def test_floors_hold_without_labels(source):
    settings = {"label": None, "metrics": "mean_score", "threshold": 0.1, "floors": {"alert_rate": 0.9}}
    assert audit_frames(source, patients(2000, 1), **settings)["verdict"] == "act"


def test_several_classes_with_and_without_labels(source):
    def three_classes(table):
        died = np.where(table["died"] == 0, "a", np.where(table.index % 2, "b", "c"))
        return table.assign(a=1 - table["risk"], b=table["risk"] / 2, c=table["risk"] / 2, died=died)

    before, after = three_classes(source), three_classes(patients(3000, 1, mean_age=72))
    model = {"score": {name: name for name in "abc"}}
    labelled, pending = (audit_frames(before, target, model=model) for target in (after, after.assign(died=None)))
    assert (labelled["verdict"], labelled["causes"], pending["verdict"]) == ("watch", ["age"], "cannot-assess")
    assert pending["expected"]["log_loss"]["value"] == pytest.approx(
        labelled["metrics"]["log_loss"]["target"], abs=0.05
    )


def test_the_estimate_without_labels_holds_the_value_that_the_labels_then_give():
    source, targets = hospital.patients(8000, 0), [hospital.patients(300, seed, mean_age=66) for seed in range(1, 11)]
    records = [
        explain(source, one.assign(died=None), label="died", score="risk", inputs=["age", "gcs", "bun"])
        for one in targets
    ]
    realised = [((one["died"] - one["risk"]) ** 2).mean() for one in targets]
    intervals = [record.expected["brier"] for record in records]
    assert sum(one.low <= value <= one.high for one, value in zip(intervals, realised, strict=True)) >= 9
    assert f"{intervals[0].value:.2f}"[:3] in next(line for line in format_audit(records[0]) if "Brier score" in line)
