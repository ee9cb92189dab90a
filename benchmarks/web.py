"""The web application under `serve`: the index of 200 sites for 20 people at once, an incident's audit, and idling.

Usage: python benchmarks/web.py
"""

import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from shiftaudit.services.accounts import create_token
from shiftaudit.simulation.hospital import patients

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from archives import store_record
from servers import start_serve
from web_clients import SYSTEM, add_account, set_first_password
from workspaces import Site

SITE_COUNT, USER_COUNT, ROUND_COUNT, IDLE_SECONDS = 200, 20, 5, 60


def create_site(directory):
    """Only the first deployment is ever audited. The others have a stored record each."""
    site = Site.create(
        directory, {"site-0": patients(5000, 1, excess=1)}, patients(5000, 0), schedule={"cron": "0 0 29 2 *"}
    )
    names = [f"site-{number}" for number in range(SITE_COUNT)]
    site.set(top={"deployments": {name: {"target": {"path": "site-0.parquet"}} for name in names}})
    for number, name in enumerate(names[1:]):
        store_record(site, name, ["harmed", "older", "ok", "ok", "ok"][number % 5])
    return site, names


def measure_request(client, path):
    started = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - started


def measure_index(site, url, title, scopes):
    clients = [httpx2.Client(base_url=url, trust_env=False, timeout=60) for _ in scopes]
    for number, (client, scope) in enumerate(zip(clients, scopes, strict=True)):
        set_first_password(client, add_account(site, f"{title} {number}", "owner", *scope))
    with ThreadPoolExecutor(len(clients)) as threads:
        rounds = [
            max(threads.map(lambda client: measure_request(client, "/reports/index.html"), clients))
            for _ in range(ROUND_COUNT)
        ]
    print(
        f"Index, {title}: the slowest took {rounds[0]:.2f} s at first, then {statistics.median(rounds[1:]):.2f} s",
        flush=True,
    )


def measure_incident(client, incident):
    started = time.perf_counter()
    job = client.post("/api/deployments/site-0/audits", json={"incident": incident}).json()
    while (state := client.get(job["url"]).json()["state"]) not in ("finished", "failed"):
        time.sleep(0.2)
    print(f"Incident, {incident}: {state} in {time.perf_counter() - started:.1f} s", flush=True)


def measure_idle_share(process):
    def sum_cpu_seconds():
        return sum(sum(one.cpu_times()[:2]) for one in (process, *process.children(recursive=True)))

    before = sum_cpu_seconds()
    time.sleep(IDLE_SECONDS)
    print(f"Idle: {(sum_cpu_seconds() - before) / IDLE_SECONDS:.1%} of a core", flush=True)


def run_benchmark(directory):
    site, names = create_site(directory)
    with start_serve(site, signal.SIGTERM) as addresses:
        url = addresses["Web"]
        measure_index(site, url, "all sites", [[]] * USER_COUNT)
        measure_index(site, url, "ten sites each", [names[start::USER_COUNT] for start in range(USER_COUNT)])
        headers = {"Authorization": f"Bearer {create_token(site.workspace, SYSTEM, 'all sites 0')}"}
        for incident in ("nothing cached", "unchanged"):
            measure_incident(httpx2.Client(base_url=url, headers=headers, trust_env=False), incident)
        time.sleep(10)
        measure_idle_share(addresses["process"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        run_benchmark(Path(temporary))
