import pytest

from archives import create_workspace, store_record
from shiftaudit.tasks.pages import write_pages
from web_clients import Application


@pytest.fixture
def application(tmp_path):
    """Two deployments at `act`, whose records are stored and never computed."""
    site = create_workspace(tmp_path, ["north", "Secret Site"])
    for name in ("north", "Secret Site"):
        store_record(site, name, "harmed")
    write_pages(site.workspace)
    return Application(site)
