"""The pages in a real browser."""

import shlex

import numpy as np
import pandas as pd
import pytest

from pages import check_looks, expand_details, launch_browser, visit_pages
from shiftaudit import explain
from shiftaudit.simulation.hospital import GRAPH, patients
from workspaces import Site

HOSTILE = "<img src=x onerror=alert(1)>&"
QUESTIONS = ["How much", "Who", "Since when", "Why", "What wins it back"]
SCREEN = {"width": 1280, "height": 720}


@pytest.fixture
def page():
    with launch_browser(offline=True, viewport=SCREEN) as opened:
        yield opened


@pytest.mark.slow
def test_from_the_index_to_a_report(make_site, command, page):
    changed = patients(3000, 1, excess=1)
    changed["ethnicity"] = np.where(changed.index < 60, HOSTILE, changed["ethnicity"])
    graph = {HOSTILE if name == "outcome" else name: node for name, node in GRAPH.items()}
    site = make_site(
        {"calm": patients(1500, 2), HOSTILE: changed},
        graph=graph,
        subgroups="ethnicity",
        owner=HOSTILE,
        threshold=0.2,
        root_causes="auto",
    )
    command(site, "audit", "--reason", HOSTILE)
    command(site, "acknowledge", HOSTILE, "--reason", HOSTILE, "--by", HOSTILE)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((site.root / "reports/index.html").as_uri())
    assert page.locator("tbody th a").all_inner_texts() == [HOSTILE, "calm"]
    assert page.locator(".decided").inner_text().count(HOSTILE) == 2
    page.get_by_role("link", name=HOSTILE).click()
    page.get_by_role("link", name="The newest report").click()
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator(".verdict .badge").inner_text().endswith("ACT")
    assert f"because of a change in {HOSTILE}" in page.locator(".lead").inner_text()
    assert "looks exactly the same" in page.inner_text("main")
    assert page.locator("tr.chosen").inner_text().startswith("→ New intercept")
    assert len([url for url in requested if not url.startswith("data:")]) == 3

    metrics = site.records(HOSTILE)[0]["metrics"]
    (fall,) = page.locator(".fall:visible").all()
    assert "4 unshifted nodes" in fall.inner_text()
    source, target = (circle.bounding_box()["x"] for circle in fall.locator("circle").all())
    drawn = fall.locator("rect.harmful").evaluate("bar => bar.getBBox().width") / (target - source)
    lead = next(metric for metric in metrics.values() if metric["verdict"] == "act")
    assert drawn == pytest.approx(lead["attributions"][HOSTILE]["attribution"] / lead["change"], abs=0.02)
    expand_details(page)
    clear = [metric["clear"] for metric in metrics.values()]
    assert page.get_by_text("within noise").count() == clear.count(False) > 0
    assert page.locator(".fall").count() == 1 + clear.count(True)
    for path in visit_pages(site.root / "reports"):
        check_looks(page, path)
        assert page.locator("img, script").count() == 0
        assert len(page.content()) < 1_500_000


def test_a_flat_total_has_a_chart_where_shifts_cancel():
    target = patients(8000, 1, mean_age=70, excess=-0.6)
    found = explain(patients(8000, 0), target, label="died", score="risk", graph=GRAPH, metrics=["brier"])
    brier = found.metrics["brier"]
    assert (brier.clear, brier.attributions["age"].role, brier.attributions["outcome"].role) == (
        False,
        "harmful",
        "helpful",
    )
    assert "since shifts cancel" in found.to_html()
    assert 'class="fall"' in found.to_html()


@pytest.mark.slow
def test_after_the_demo_every_page_is_reachable_links_back_and_fits_every_screen(command, tmp_path, page):
    command(tmp_path, "demo", "demo")
    site, reports = Site(tmp_path / "demo"), tmp_path.resolve() / "demo/reports"
    first = {path: path.read_bytes() for path in reports.glob("*/*/*")}
    for line in (
        "audit south --incident INC-42 --reason 'More deaths on one ward' --target-rev night-1",
        "compare east models:/mortality/1 models:/mortality/2",
        "backfill north --since night-1",
        "remedy south --register south-remedy",
        "acknowledge east --reason 'The laboratory is fixing it'",
        "history south --from 2020-01-01",
    ):
        command(site, *shlex.split(line))
    assert {path: path.read_bytes() for path in first} == first

    links = visit_pages(reports)
    assert links.keys() == set(reports.rglob("*.html"))
    site_count, backfilled_count = 6, 6
    # The index and two histories; each site's page and audit; the incident, the comparison and the remedy's audit.
    assert len(links) == 3 + 2 * site_count + backfilled_count + 3
    assert all(reports / "index.html" in targets for path, targets in links.items() if path != reports / "index.html")
    for record in reports.glob("*/*/report.html"):
        assert record.parents[1] / "index.html" in links[record]
        assert record in links[record.parents[1] / "index.html"]

    page.goto((reports / "north" / site.records("north")[1]["id"] / "report.html").as_uri())
    page.get_by_role("link", name="the newest finding").click()
    assert page.get_by_role("img", name="Brier score by night").locator("circle").count() == 6
    page.goto((reports / "south/index.html").as_uri())
    assert page.locator(".verdict .badge").inner_text().endswith("ACT")
    assert all(words in page.inner_text("main") for words in ("INC-42", "models:/south-remedy/1", "new intercept"))
    for name in site.workspace.get_deployments():
        page.goto((reports / name / site.records(name)[0]["id"] / "report.html").as_uri())
        assert page.locator(".answer h2").all_inner_texts() == QUESTIONS
        last = page.locator(".answer").last.bounding_box()
        assert last["y"] + last["height"] <= 2 * SCREEN["height"]
    for path in links:
        check_looks(page, path)


@pytest.mark.slow
def test_a_matrix_of_eight_sites_fits_a_desktop(command, tmp_path, page):
    names = [f"{town} General" for town in ("Ash", "Brook", "Carrow", "Dunmere", "Eastleigh", "Fen", "Glen", "Holt")]
    tables = [patients(900, seed, excess=1.5 * (seed == 2)).assign(site=name) for seed, name in enumerate(names)]
    network = pd.concat(tables, ignore_index=True).drop(columns="risk")
    network["status"] = np.where(network.pop("died"), 1, 3) + network.index % 2
    network.to_csv(tmp_path / "network.csv", index=False)
    asked = ["matrix", "network.csv", "--site", "site", "--label", "status"]
    assert "look like codes" in command(tmp_path, *asked, status=2).err
    assert "never '7'" in command(tmp_path, *asked, "--event", "1,7", status=2).err
    assert "trained at Carrow General travels worst" in command(tmp_path, *asked, "--event", "1,2").out
    check_looks(page, tmp_path / "matrix.html")
    assert all(words in page.inner_text("main") for words in ("network.csv", "status is 1 or 2", "Holt General (900)"))
