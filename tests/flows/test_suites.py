"""The saved suite of expectations, as users of Great Expectations work with it."""

import json

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest

from shiftaudit.integrations.validation.expectations import Expectation, Side
from shiftaudit.integrations.validation.runner import validate_samples
from shiftaudit.simulation.hospital import patients
from workspaces import Site


def _open_suite(site):
    return gx.get_context(mode="file", project_root_dir=site.root).suites.get("north")


@pytest.mark.slow
def test_users_add_edit_and_block_and_their_work_outlives_a_new_source(make_site, command):
    site = make_site({"north": patients(1500, 1).assign(note="secret")})
    command(site, "audit")
    assert site.records()[0]["validation"]["findings"] == []
    suite = _open_suite(site)
    suite.add_expectation(gx.expectations.ExpectColumnValuesToBeInSet(column="note", value_set=["known"]))
    suite.add_expectation(gx.expectations.ExpectColumnValuesToNotBeNull(column="absent"))
    ages = next(
        e for e in suite.expectations if e.expectation_type.endswith("between") and getattr(e, "column", "") == "age"
    )
    ages.max_value = 50
    ages.save()

    site.commit({"source.parquet": patients(1500, 5)})
    command(site, "audit")
    record = site.records()[-1]
    assert {finding["column"] for finding in record["validation"]["findings"]} == {"note", "absent", "age"}
    assert "secret" not in json.dumps(record)
    suite = _open_suite(site)
    assert [
        e.max_value
        for e in suite.expectations
        if e.expectation_type.endswith("between") and getattr(e, "column", "") == "age"
    ] == [50]

    suite.add_expectation(gx.expectations.ExpectTableRowCountToBeBetween(min_value=2000, meta={"blocking": True}))
    assert "ExpectTableRowCountToBeBetween" in command(site, "audit", status=1).err


@pytest.mark.slow
def test_the_suite_holds_no_patients_value_and_a_damaged_one_is_named(make_site, command):
    source = patients(1500, 0)
    source["age"] += np.random.default_rng(0).random(1500)
    source["ethnicity"] = np.where(source.index < 10, "marker", source["ethnicity"])
    site = make_site(source=source)
    command(site, "audit")
    path = site.root / "gx/expectations/north.json"
    bounds = [e["kwargs"] for e in json.loads(path.read_text())["expectations"] if e["kwargs"].get("column") == "age"][
        -1
    ]
    assert (bounds["min_value"] % 5, bounds["max_value"] % 5) == (0, 0)
    assert "white" in path.read_text()
    assert "marker" not in path.read_text()
    path.write_text("{")
    assert str(path) in command(site, "audit", status=1).err
    assert path.read_text() == "{"


@pytest.mark.slow
def test_expectations_see_a_text_files_own_spellings_and_numbers(command, tmp_path):
    for seed, name in enumerate(["source", "target"]):
        table = patients(600, seed)[["age", "risk", "died"]]
        table = table.assign(
            state=np.resize(["D", "F"], 600), ward_code=np.resize([11, 12], 600), other=table["risk"] / 2
        )
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = ["--source", "source.csv", "--target", "target.csv", "--score", "risk", "--label", "died"]
    command(
        tmp_path,
        "init",
        "work",
        "--name",
        "north",
        *files,
        "--inputs",
        "age,state,ward_code",
        "--column",
        "ward_code=category",
    )
    site = Site(tmp_path / "work")
    command(site, "audit")
    suite, blocking = _open_suite(site), {"meta": {"blocking": True}}
    suite.add_expectation(gx.expectations.ExpectColumnValuesToBeInSet(column="state", value_set=["D", "F"], **blocking))
    suite.add_expectation(
        gx.expectations.ExpectColumnValuesToBeInSet(column="ward_code", value_set=[11, 12], **blocking)
    )
    suite.add_expectation(gx.expectations.ExpectColumnValuesToBeBetween(column="other", max_value=0.5, **blocking))
    suite.add_expectation(gx.expectations.ExpectColumnValuesToNotBeInSet(column="state", value_set=["D"]))
    assert "The target fails ExpectColumnValuesToNotBeInSet on state." in command(site, "audit").out
    assert len(site.records()[-1]["validation"]["findings"]) == 1


def test_columns_that_an_expectation_names_are_typed():
    columns = {"sbp": "120", "dbp": "80", "admitted": "30/01/2026", "left": "13/02/2026", "code": "007"}
    sample = Side(pd.DataFrame(columns, index=[0]), [], None)
    suite = [
        Expectation(type="expect_column_pair_values_a_to_be_greater_than_b", kwargs={"column_A": a, "column_B": b})
        for a, b in [("sbp", "dbp"), ("left", "admitted"), ("dbp", "sbp")]
    ]
    suite += [
        Expectation(type="expect_multicolumn_sum_to_equal", kwargs={"column_list": ["sbp", "dbp"], "sum_total": 200}),
        Expectation(type="expect_column_values_to_match_regex", kwargs={"column": "code", "regex": "^00"}),
        Expectation(type="expect_column_values_to_be_between", kwargs={"column": "code", "max_value": 10}),
        Expectation(type="expect_column_values_to_be_between", kwargs={"column": "left", "min_value": "2026-02-01"}),
    ]
    findings = validate_samples(sample, sample, suite).findings
    assert [finding.text for finding in findings] == ["The target fails ExpectColumnPairValuesAToBeGreaterThanB."]
