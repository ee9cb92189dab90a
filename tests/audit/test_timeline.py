"""What the monitor and the early warning make of an audit's verdict, its rows and its dates."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from audits import audit_frames, get_headline_code
from shiftaudit import explain
from shiftaudit.simulation import hospital
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import FIRST_DAY, Year


def audit_before(source, log, day, **options):
    """The audit on the night before this day."""
    as_of = FIRST_DAY + timedelta(days=day, hours=2)
    return audit_frames(source, log[log["scored_at"] < as_of], as_of=as_of.isoformat(), time="scored_at", **options)


def format_date(day):
    return f"{FIRST_DAY + timedelta(day):%Y-%m-%d}"


@pytest.mark.slow
def test_an_alarm_has_the_rows_since_its_onset_attributed():
    source, log = Year(100, odds(2.2), onset=100, days=112).tables(1)
    record = audit_before(source, log, 112)
    assert (record["verdict"], record["causes"]) == ("act", ["outcome"])
    assert record["since"]["low"] <= format_date(100) <= record["since"]["high"]
    since = log[log["scored_at"] >= record["since"]["day"]]
    assert record["metrics"]["observed_expected"]["target"] == pytest.approx(
        since["died"].sum() / since["risk"].sum(), abs=0.06
    )
    assert audit_frames(source, log.drop(columns="scored_at"))["verdict"] != "act"
    stretches = record["monitoring"]["stretches"]
    for stretch in stretches:
        deaths = log["died"][log["scored_at"].dt.strftime("%F").between(stretch["first"], stretch["last"])].sum()
        assert stretch["observed"] == pytest.approx(deaths, abs=7.5)
    assert (stretches[0]["first"], stretches[-1]["last"]) == (format_date(0), format_date(111))


@pytest.mark.slow
def test_an_alarm_stays_until_the_recovery_whose_rows_are_then_audited():
    source, log = Year(100, odds(2.5), onset=20, until=60, days=100).tables(1)
    standing, recovered = (audit_before(source, log, day) for day in (61, 100))
    assert (standing["verdict"], recovered["verdict"], recovered["since"]) == ("act", "ok", None)
    (episode,) = recovered["monitoring"]["episodes"]
    assert episode["recovery"]["low"] <= format_date(60) <= episode["recovery"]["high"]
    assert get_headline_code(recovered) == "monitor.recovered"
    past = explain(source, log, score="risk", label="died", time="scored_at")
    assert (past.verdict, past.rows["target"].labelled) == ("act", 5 * round(len(log) / 5))


def test_outcomes_that_stop_altogether_are_act_and_reveal_no_small_count():
    source, log = Year(100, odds(0.01), onset=30, days=40).tables(1)
    record = audit_before(source, log, 40)
    assert record["verdict"] == "act"
    assert all(one["observed"] is None or not 0 < one["observed"] <= 10 for one in record["monitoring"]["stretches"])


@pytest.mark.slow
def test_a_small_site_is_too_early_until_its_patients_add_up():
    source, log = Year(5, days=1200).tables(1)
    early = audit_before(source, log, 60)
    waiting = early["too_early"]
    assert (early["verdict"], get_headline_code(early)) == ("watch", "sample_size.too_early")
    assert 0.2 < waiting["ruled_out"]["observed_expected"] < 1
    assert format_date(200) < waiting["known_by"] < format_date(1100)
    assert audit_before(source, log, 1200)["verdict"] == "ok"
    assert audit_before(source[:400], log, 60)["next_step"].startswith("Use a larger source")


@pytest.fixture(scope="module")
def unlabelled():
    source, log = Year(300, days=70, source_rows=6000).tables(1)
    return source, log.drop(columns="died"), (log["scored_at"] - FIRST_DAY).dt.days


def score_again(table):
    return table.assign(risk=hospital.model_risk(table.fillna({"gcs": 15})))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: t.assign(bun=6 * t["bun"]),
        lambda t: t.assign(gcs=15),
        lambda t: t.assign(gcs=t["gcs"].where(t.index % 2 == 0)),
        lambda t: t.assign(heart_rate=t["heart_rate"] + 45),
    ],
    ids=["unit", "stuck", "missing", "offset"],
)
@pytest.mark.slow
def test_a_broken_feed_is_act_the_next_morning_and_keeps_its_date(unlabelled, spoil):
    source, log, day = unlabelled
    log = pd.concat([log[day < 60], score_again(spoil(log[day >= 60]))])
    for record in (audit_before(source, log, later, threshold=0.25) for later in (61, 66)):
        assert (record["verdict"], record["since"]["day"]) == ("act", format_date(60))


@pytest.mark.slow
def test_weekends_holidays_and_seasons_are_not_act(unlabelled):
    source, log, day = unlabelled
    is_weekend, is_mild = day % 7 > 4, log["risk"] < 0.12
    untested = log.assign(wbc=log["wbc"].where(~is_weekend | (log.index % 2 == 0)))
    sicker = Year(300, Ward({"acuity": 1.3}), onset=60, days=61).tables(1)[1].drop(columns="died")
    winter = Year(300, Ward({"mean_age": 78}), onset=0, ramp=70, days=70).tables(1)[1].drop(columns="died")
    nights = {
        "a weekend without the mild patients": (log[~(is_weekend & is_mild)], 62),
        "a holiday without them": (log[~((day == 58) & is_mild)], 59),
        "a day of sicker patients": (sicker, 61),
        "a slow season": (winter, 70),
    }
    verdicts = {name: audit_before(source, *night, threshold=0.25)["verdict"] for name, night in nights.items()}
    with_gaps = source.assign(wbc=source["wbc"].where(source.index % 7 > 0))
    verdicts["a weekend with fewer tests"] = audit_before(with_gaps, untested, 63)["verdict"]
    assert "act" not in verdicts.values(), verdicts
    assert np.mean(log[is_weekend & ~is_mild]["risk"] >= 0.25) > 2 * np.mean(source["risk"] >= 0.25)


def test_labels_that_stop_are_not_ok():
    source, log = Year(200, days=60).tables(1)
    record = audit_before(source, log.assign(died=log["died"].where(log["scored_at"] < format_date(30))), 60)
    assert (record["verdict"], get_headline_code(record)) == ("watch", "labels.overdue")
    assert format_date(29) in record["summary"]


def test_flags_that_all_stop_and_a_stuck_score_are_act_and_dated(unlabelled):
    source, log, day = unlabelled
    rng, names = np.random.default_rng(0), ["cough", "fever", "headache"]

    def with_flags(table, is_fed):
        flags = {name: 1 * (rng.random(len(table)) < 0.08) * is_fed for name in names}
        return table.assign(**flags, risk=1 / (1 + (1 / table["risk"] - 1) * np.exp(-1.5 * sum(flags.values()))))

    stopped = audit_before(with_flags(source, 1), with_flags(log, day < 60), 62, graph=None)
    assert (stopped["verdict"], stopped["about"], stopped["since"]["day"]) == ("act", names, format_date(60))
    flagged = with_flags(log, 1)
    holiday = flagged[(day != 61) | ((flagged[names].sum(axis=1) == 0) & (log.index % 2 == 0))]
    assert audit_before(with_flags(source, 1), holiday, 62, graph=None)["verdict"] != "act"
    stuck = explain(
        source, log.assign(risk=log["risk"].where(day < 66, 0.1)), score="risk", time="scored_at", inputs="age"
    )
    assert (stuck.verdict, stuck.causes[0], str(stuck.since.day)) == ("act", "score", format_date(66))


@pytest.mark.slow
def test_scores_that_were_just_put_right_are_not_act():
    source, log = Year(300, days=40).tables(1)
    too_low = [table["risk"] / (2.5 - 1.5 * table["risk"]) for table in (source, log)]
    log = log.assign(risk=log["risk"].where(log["scored_at"] >= format_date(37), too_low[1]))
    record = audit_before(source.assign(risk=too_low[0]), log, 40)
    assert record["verdict"] == "watch"
