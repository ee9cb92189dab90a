"""One small workspace through the commands whose own tests are all slow."""

import pytest

from shiftaudit.simulation.hospital import patients


@pytest.fixture
def site(make_site):
    def draw_table(seed, **change):
        return patients(1000, seed, **change)[["age", "risk", "died"]].assign(doubled=lambda rows: rows["risk"] ** 0.7)

    return make_site({"north": draw_table(1, excess=1.2)}, source=draw_table(0), graph=None, inputs=["age"])


def test_check_remedy_and_compare_read_one_deployment(site, command):
    assert "1,000 rows" in command(site, "check", "north").out
    command(site, "remedy", "north")
    assert site.records()[0]["remedies"]["best"] in ("intercept", "slope")
    command(site, "compare", "north", "risk", "doubled")
    assert site.records(kind="comparison")[0]["recommendation"]["model"] == "doubled"


def test_backfill_baseline_prune_and_login_look_after_a_workspace(site, command):
    command(site, "backfill", "north")
    assert [record["trigger"] for record in site.records()] == ["backfill"]
    command(site, "baseline", "north", "--reason", "Reviewed")
    assert site.workspace.get_deployment("north").source.path == "north.parquet"
    assert "Nothing to prune" in command(site, "prune", "--older-than", "30").out
    assert "PREFECT_API_AUTH_STRING" in command(site, "login").out
