"""From two files to a drafted graph, and on to an audit."""

import pytest

from shiftaudit.simulation.hospital import patients
from workspaces import Site

COLUMNS = ("--score", "risk", "--label", "died")


@pytest.mark.slow
def test_a_draft_is_written_drawn_never_lost_and_used_by_init(command, tmp_path):
    for name, table in {"s.csv": patients(2000, 1), "t.csv": patients(2000, 2, mean_age=74)}.items():
        table.rename(columns={"wbc": "<b>wbc"}).to_csv(tmp_path / name, index=False)
    printed = command(tmp_path, "graph", "s.csv", "t.csv", *COLUMNS).out
    assert ((tmp_path / "graph.yaml").read_text(), "- age: [age]" in printed) == (printed, True)
    assert "&lt;b&gt;wbc" in (tmp_path / "graph.html").read_text()
    assert "exists" in command(tmp_path, "graph", "s.csv", "t.csv", *COLUMNS, status=2).err
    assert "write over" in command(tmp_path, "graph", "s.csv", "t.csv", "--out", "s.csv", "--overwrite", status=2).err
    assert "a change in age" in command(tmp_path, "explain", "s.csv", "t.csv", *COLUMNS, "--graph", "graph.yaml").out
    files = ("--source", "s.csv", "--target", "t.csv")
    command(tmp_path, "init", "work", "--name", "north", *files, *COLUMNS, "--tiers", "female,ethnicity")
    site = Site(tmp_path / "work")
    command(site, "audit")
    (record,) = site.records()
    assert (record["causes"], record["graph"]["demographics"]["parents"]) == (["age"], [])
    assert "# after age (supported)" in (site.root / "params.yaml").read_text()
