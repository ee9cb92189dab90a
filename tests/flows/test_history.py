"""The index, the history and decisions, on archives of many nights."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from archives import build_assessment, create_workspace, store_record
from pages import check_looks, launch_browser, visit_pages
from shiftaudit.config.windows import get_current_time, parse_quarter, to_local
from workspaces import Site

FIXTURES = Path(__file__).parents[1] / "fixtures"


def read_page_text(site, page):
    html = (site.root / "reports" / page).read_text().partition("<main>")[2]
    return " ".join(re.sub(r"<[^>]+>", " ", html).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "is_shown"),
    [
        (["harmed", "worse"], True),
        (["failed", "harmed"], True),
        (["failed"], False),
        (["both"], False),
        (["ok"], False),
        (["ok", "harmed"], False),
    ],
)
def test_a_decision_shows_until_the_finding_changes(later, is_shown, command, tmp_path):
    site = create_workspace(tmp_path, ["north"])
    store_record(site, "north", "harmed", 3)
    command(site, "acknowledge", "north", "--reason", "Under review", "--by", "The ward's lead")
    assert "Under review" in read_page_text(site, "index.html")
    store_record(site, "north", "ok", 5, trigger="backfill")
    store_record(site, "north", "ok", 2.5, routine=False)
    for days, kind in zip((2, 1), later, strict=False):
        store_record(site, "north", kind, days)
    command(site, "history")
    assert ("Under review" in read_page_text(site, "index.html")) == is_shown
    assert ("Acknowledged by" in read_page_text(site, "north/index.html")) == is_shown
    assert "Under review" in read_page_text(site, "history.html")


def test_a_decision_needs_a_finding_and_words_and_a_damaged_log_is_not_overwritten(command, tmp_path):
    site = create_workspace(tmp_path, ["north"])
    assert "no audit yet" in command(site, "acknowledge", "north", "--reason", "Seen", status=2).err
    store_record(site, "north", "harmed")
    assert "reason is blank" in command(site, "acknowledge", "north", "--reason", " ", status=2).err
    assert "Did you mean 'north'" in command(site, "acknowledge", "nort", "--reason", "Seen", status=2).err
    (log := site.root / "reports/north/decisions.json").write_text("[{")
    assert "damaged" in command(site, "acknowledge", "north", "--reason", "Seen", status=1).err
    assert log.read_text() == "[{"


def test_a_quarter_is_a_document_of_its_own(command, tmp_path):
    site = create_workspace(tmp_path, ["north", "gone"], owner="The safety officer")
    store_record(site, "north", "ok", "2025-12-31T02:00:00+00:00")
    for day in range(1, 21):
        store_record(site, "north", "ok" if day <= 8 else "harmed", f"2026-01-{day:02}T02:00:00+00:00")
    incident = {"id": "INC-9", "reason": "A complaint", "by": "The duty manager"}
    store_record(site, "north", "failed", "2026-02-01T09:00:00+00:00", incident=incident)
    store_record(site, "gone", "older", "2026-03-31T23:00:00+00:00")
    store_record(site, "north", "ok", "2026-04-01T02:00:00+00:00")
    site = create_workspace(tmp_path, ["north"], owner="The safety officer")

    printed = command(site, "history", "--quarter", "2026-q1").out
    quarter = read_page_text(site, Path(printed.rpartition("Page: ")[2].strip()).name)
    assert "north column risk ✕ failed 8 0 0 12 1 69 1 0 0 0 gone column risk ● watch 0 1 0 0 0 0 0" in quarter
    assert "2026-01-01 to 2026-01-08 8 audits ✓ ok" in quarter
    assert re.search("2026-01-09 to 2026-01-20 12 audits ▲ act .* No decision is on record", quarter)
    assert "INC-9 by The duty manager: A complaint. It could not run." in quarter
    assert "69 scheduled nights: 2026-01-21 to 2026-01-31, 2026-02-02 to 2026-03-31." in quarter
    assert quarter.count("remedy proposed") == 1
    assert "2025-12-31" not in quarter
    assert "2025-12-31 to 2026-01-08 9 audits" in read_page_text(site, "history.html")
    assert printed.count(" missed ") == 2
    assert visit_pages(site.root / "reports").keys() == set(site.root.glob("reports/**/*.html"))
    assert "not a quarter" in command(site, "history", "--quarter", "2026-Q5", status=2).err
    assert [parse_quarter(text) for text in ("2024Q1", "2026 q4")] == [
        "2024-01-01..2024-03-31",
        "2026-10-01..2026-12-31",
    ]


def test_an_audit_run_afterwards_blames_nobody(command, tmp_path):
    site = create_workspace(tmp_path, ["north"])
    store_record(site, "north", "harmed", 40, created=get_current_time().isoformat())
    store_record(site, "north", "ok")
    command(site, "history")
    history = read_page_text(site, "history.html")
    assert f"Run afterwards, on {get_current_time():%Y-%m-%d}" in history
    assert not re.search("No decision is on record|No audit ran|remedy proposed", history)


def test_no_night_is_missed_where_the_schedule_keeps_another_clock(command, tmp_path):
    site = create_workspace(
        tmp_path, ["north"], timezone="America/New_York", schedule={"cron": "0 2 * * *", "timezone": "UTC"}
    )
    tonight = (get_current_time() - timedelta(hours=2)).replace(hour=2, minute=0, second=0, microsecond=0)
    for days in range(3):
        store_record(site, "north", "ok", to_local(tonight - timedelta(days), "America/New_York").isoformat())
    assert " missed " not in command(site, "history").out


@pytest.mark.slow
def test_the_index_of_200_sites_leads_with_the_most_harmed_and_stays_short(command, tmp_path):
    kinds = {"a": "harmed", "b": "worse", "c": "failed", "d": "ok"} | {f"Watched {n}": "older" for n in range(30)}
    kinds |= {f"St Elsewhere {n}": "ok" for n in range(166)}
    site = create_workspace(tmp_path, kinds)
    for name, kind in kinds.items():
        store_record(site, name, kind, stale=name == "d")
    command(site, "history")
    assert len(visit_pages(site.root / "reports")) == 2 + 2 * 200
    with launch_browser(offline=True, viewport={"width": 1280, "height": 800}) as page:
        page.goto((site.root / "reports/index.html").as_uri())
        tally = ["2 act", "1 failed", "30 watch", "1 no new data", "166 nothing to do"]
        assert page.locator(".tally a").all_inner_texts() == tally
        assert page.locator("tbody th a").all_inner_texts()[:3] == ["b", "a", "c"]
        assert build_assessment("worse")["next_step"] in page.locator("tbody tr").first.inner_text()
        assert page.evaluate("document.documentElement.scrollHeight") < 5 * 800
        check_looks(page, site.root / "reports/index.html")


def test_stored_decisions_and_remedies_still_open(command, tmp_path):
    site = Site(shutil.copytree(FIXTURES / "format-1", tmp_path / "old"))
    shutil.copytree(FIXTURES / "events-1", site.root / "reports/south", dirs_exist_ok=True)
    listed = command(site, "history", "south").out
    assert "models:/south-remedy/1, as the challenger, by auditor" in listed
    assert "Acknowledged by auditor (unverified) on 2027-01-04: “No change is needed”" in read_page_text(
        site, "index.html"
    )
