"""Times each feature through each interface, as ratios measured in one run.

Usage: python benchmarks/speed.py [PART…], from: start, validate, decisions, logs, site, night, compare, large, wide,
records.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
from ruamel.yaml import YAML

import peers
from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations import versioning
from shiftaudit.simulation import hospital
from shiftaudit.simulation.hourly_log import simulate_log
from shiftaudit.simulation.textbook import random_world
from shiftaudit.simulation.wards import odds
from shiftaudit.simulation.years import Year
from shiftaudit.storage.workspace import Workspace

SHIFT = {"mean_age": 66, "acuity": 0.3, "excess": 0.4}
COMMAND = [sys.executable, "-m", "shiftaudit"]
FLOOR = """
import dvc.api, great_expectations, mlflow, xgboost
from prefect import flow
mlflow.set_tracking_uri("sqlite:///floor.db")
with mlflow.start_run():
    mlflow.log_metric("x", flow(lambda: 1)())
"""
LIBRARY_CASES = {
    "large": lambda: (hospital.WORLD, 100_000, hospital.shifts(**SHIFT)),
    "wide": lambda: (random_world(11, 30, 7), 20_000, {"n03": {"by": 0.4}, "n12": {"by": -0.4}, "y": {"by": 0.5}}),
}


def measure_library(name):
    import xgboost  # noqa: F401  Loaded before the clock starts, as the peer's libraries are.

    from shiftaudit import attribute

    world, rows, shifts = LIBRARY_CASES[name]()
    tables = world.sample(rows, 0), world.sample(rows, 1, shifts)
    started = time.process_time()
    attribute(*tables, graph=world.graph, label=world.label, score="risk")
    return time.process_time() - started


def compare_with_paper(work, name):
    script = f"import speed; print(speed.measure_library({name!r}))"
    run = measure_command([sys.executable, "-c", script], Path(__file__).parent, **peers.ONE_THREAD)
    paper = measure_paper_code(*LIBRARY_CASES[name](), timeout=int(25 * float(run.text)) + 20)
    print_row(f"`attribute`, {work}, in CPU time", float(run.text), paper, 0.05, gb=run.gb)


def read_machine_cpu():
    used = psutil.cpu_times()
    return used.user + used.system


def measure_command(command, directory, repeats=1, before=lambda: None, status=0, **environment):
    """The best of the repeats: wall and CPU seconds, servers included, and the command's peak memory in GB."""
    runs = []
    for _ in range(repeats):
        before()
        with tempfile.TemporaryFile("w+") as output:
            started, cpu = time.perf_counter(), read_machine_cpu()
            process = subprocess.Popen(
                command, cwd=directory, stdout=output, stderr=output, env=os.environ | environment
            )
            _, ended, usage = os.wait4(process.pid, 0)
            wall, cpu = time.perf_counter() - started, read_machine_cpu() - cpu
            output.seek(0)
            runs.append(SimpleNamespace(wall=wall, cpu=cpu, gb=usage.ru_maxrss / 1e6, text=output.read()))
        if os.waitstatus_to_exitcode(ended) != status:
            raise RuntimeError(runs[-1].text)
    return min(runs, key=lambda run: run.wall)


def measure_pairs(ours, reference, pairs):
    """The pair of runs with the median ratio, since the machine's speed drifts from one minute to the next."""
    runs = [(ours(), reference()) for _ in range(pairs)]
    return sorted(runs, key=lambda pair: pair[0].wall / pair[1].wall)[pairs // 2]


def print_row(work, ours, reference, required, unit="s", gb=None):
    memory = f"{gb:.2f} GB" if gb else ""
    print(
        f"| {work} | {ours:.2f} {unit} | {reference:.2f} {unit} | {ours / reference:.3f} | {required} | {memory} |",
        flush=True,
    )


def create_network(directory, sites, rows=5000, **defaults):
    """Every site has its own source and target, and every fifth has shifted."""
    workspace, tables, deployments = Workspace(directory), {}, {}
    versioning.create_repository(workspace, directory)
    for site in range(sites):
        for side, seed, changes in (("source", 2 * site, {}), ("target", 2 * site + 1, {} if site % 5 else SHIFT)):
            table = hospital.patients(rows, seed, **changes)
            tables[f"{site}-{side}.parquet"] = table.assign(
                **{f"v{n}": table["risk"] ** (0.8 + n / 7) for n in (2, 3, 4)}
            )
            deployments.setdefault(f"s{site}", {})[side] = {"path": f"{site}-{side}.parquet"}
    versioning.add_snapshots(workspace, directory, tables, "Add")
    shared = {"model": {"score": "risk"}, "label": "died", "graph": hospital.GRAPH, **defaults}
    YAML().dump({"defaults": shared, "deployments": deployments}, workspace.params)
    measure_command([*COMMAND, "audit", "s0", "--target-rev", "nothing"], directory, status=1)  # Creates the databases.
    return lambda: shutil.rmtree(directory / ".shiftaudit/cache", ignore_errors=True)


@contextmanager
def start_serve(directory):
    ports = ["--prefect-port", "0", "--mlflow-port", "0"]
    with (
        (directory / "serve.log").open("w") as log,
        subprocess.Popen([*COMMAND, "serve", *ports], cwd=directory, stdout=log, stderr=log) as process,
    ):
        try:
            while "For a manual run" not in (directory / "serve.log").read_text() and process.poll() is None:
                time.sleep(0.2)
            yield json.loads((directory / ".shiftaudit/server.json").read_text())
        finally:
            process.terminate()


def measure_paper_code(world, rows, shifts, timeout=None):
    pair = world.sample(rows, 0), world.sample(rows, 1, shifts)
    try:
        return peers.run_peer("paper_code", [pair], world, "brier", timeout)[0]["seconds"]
    except subprocess.TimeoutExpired:
        print(f"The paper's code was stopped after {timeout} s, so the next ratio is an upper bound.")
        return timeout


def run_start_benchmark(directory):
    imports = measure_command([sys.executable, "-c", "import pandas, xgboost"], directory, 5).wall
    print_row("`--help`", measure_command([*COMMAND, "--help"], directory, 5).wall, imports, 0.5)
    (directory / "params.yaml").write_text("deployments: {north: {lable: died}}")
    print_row(
        "An error in the settings", measure_command([*COMMAND, "audit"], directory, 5, status=2).wall, imports, 0.5
    )
    (directory / "graph.yaml").write_text(json.dumps(hospital.GRAPH))
    for rows in (5000, 200_000):
        for name, changes in {"a.csv": {}, "b.csv": SHIFT}.items():
            hospital.patients(rows, len(changes), **changes).assign(x=1.5, z="a").to_csv(directory / name, index=False)
        common, repeats = ["--score", "risk", "--label", "died", "--graph", "graph.yaml"], 3 if rows == 5000 else 2
        reading = "" if rows == 5000 else "pandas.read_csv('a.csv'); pandas.read_csv('b.csv')"
        run, floor = measure_pairs(
            partial(measure_command, [*COMMAND, "explain", "a.csv", "b.csv", *common], directory),
            partial(measure_command, [sys.executable, "-c", f"import pandas, xgboost; {reading}"], directory),
            15,
        )
        print_row(f"`explain`, {rows:,} rows a side", run.wall, floor.wall, 2 if rows == 5000 else 3, gb=run.gb)
        run = measure_command([*COMMAND, "root-cause", "b.csv", "--response", "loss", *common], directory, repeats)
        print_row(f"`root-cause`, {rows:,} rows", run.wall, imports, "", gb=run.gb)
        run = measure_command(
            [*COMMAND, "graph", "a.csv", "b.csv", *common[:4], "--out", "draft.yaml", "--overwrite"], directory, repeats
        )
        print_row(f"`graph`, {rows:,} rows a side", run.wall, imports, "", gb=run.gb)


def run_validate_benchmark(directory):
    common = "--score risk --threshold 0.1"
    of_patients = f"{common} --label died --subgroups female,ethnicity"
    of_stays = f"{common} --label sepsis --time scored_at --encounter stay --keep highest --onset onset_at"
    cases = [(f"{rows:,} rows", partial(hospital.patients, rows, 5), of_patients) for rows in (5000, 200_000)]
    cases += [
        (f"{stays:,} stays of hourly scores", partial(simulate_log, stays, 5), f"{of_stays} --silence-hours 8")
        for stays in (1000, 50_000)
    ]
    for title, draw_table, options in cases:
        draw_table().to_csv(directory / "table.csv", index=False)
        reading = "import pandas, xgboost; pandas.read_csv('table.csv')"
        run, floor = measure_pairs(
            partial(measure_command, [*COMMAND, "validate", "table.csv", *options.split()], directory),
            partial(measure_command, [sys.executable, "-c", reading], directory),
            3,
        )
        print_row(f"`validate`, {title}", run.wall, floor.wall, "", gb=run.gb)


def measure_decision(name, rows):
    import xgboost  # noqa: F401  Loaded before the clock starts.

    import shiftaudit

    tables = hospital.patients(rows, 0), hospital.patients(rows, 1, young_women=1.2)
    for function in (shiftaudit.attribute, getattr(shiftaudit, name)):
        started = time.process_time()
        function(*tables, graph=hospital.GRAPH, label="died", score="risk")
        print(time.process_time() - started)


def run_decisions_benchmark(directory):
    for name in ("find_groups", "remedy"):
        for rows in (5000, 200_000):
            script = f"import speed; speed.measure_decision({name!r}, {rows})"
            run = measure_command([sys.executable, "-c", script], Path(__file__).parent, **peers.ONE_THREAD)
            attribution, own = map(float, run.text.split()[-2:])
            print_row(
                f"`{name}`, {rows:,} rows a side, against `attribute`, in CPU time", own, attribution, "", gb=run.gb
            )
    clear_cache = create_network(directory, 1)
    audit, register = (
        measure_command([*COMMAND, *arguments], directory, 2, clear_cache)
        for arguments in (["audit"], ["remedy", "s0", "--register", "fix"])
    )
    print_row("`remedy --register`, against `audit`", register.wall, audit.wall, "", gb=register.gb)


def run_logs_benchmark(directory):
    for daily, days in ((100, 365), (700, 1095)):
        for name, table in zip(
            ("a.parquet", "b.parquet"), Year(daily, odds(1.8), onset=days - 60, days=days).tables(0), strict=True
        ):
            table.to_parquet(directory / name)
        script = "import time, xgboost, shiftaudit.api.functions as api; started = time.process_time(); "
        script += "api.monitor('a.parquet', 'b.parquet', time='scored_at', label='died', score='risk'); "
        run = measure_command(
            [sys.executable, "-c", script + "print(time.process_time() - started)"], directory, **peers.ONE_THREAD
        )
        size = f"{days:,} days of {daily} patients"
        print_row(f"`monitor`, {size}, in CPU time", float(run.text), 1, 1 if daily == 100 else "", gb=run.gb)
        command = [*COMMAND, "explain", "a.parquet", "b.parquet", "--score", "risk", "--label", "died"]
        plain, dated = (
            measure_command([*command, *more], directory, 2)
            for more in (["--column", "scored_at=ignore"], ["--time", "scored_at"])
        )
        print_row(f"`explain --time`, {size}, against none", dated.wall, plain.wall, "", gb=dated.gb)


def run_site_benchmark(directory):
    clear_cache, audit = create_network(directory, 1), [*COMMAND, "audit"]
    prefect = {"PREFECT_HOME": str(directory / "floor"), "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120"}
    start_up = partial(measure_command, [sys.executable, "-c", FLOOR], directory, **prefect)
    start_up()  # Creates its databases.
    uncached, cached = (
        partial(measure_command, audit, directory, before=clear_cache),
        partial(measure_command, audit, directory),
    )
    run, floor = measure_pairs(uncached, start_up, 15)
    print_row("`audit` of one site, nothing cached", run.wall, floor.wall, 0.7, gb=run.gb)
    run, floor = measure_pairs(cached, start_up, 3)
    print_row("The same, unchanged", run.wall, floor.wall, 0.8)
    with start_serve(directory):
        run, floor = measure_pairs(uncached, start_up, 5)
    print_row("The same, nothing cached, with `serve` running", run.wall, floor.wall, 0.7)


def run_night_benchmark(directory):
    clear_cache = create_network(directory, 50)
    paper = partial(measure_paper_code, hospital.WORLD, 5000, hospital.shifts(**SHIFT))
    rounds = []
    for _ in range(3):  # With the reference before and after each, since the machine's speed drifts.
        shutil.rmtree(directory / "reports")
        earlier = paper()
        one, fifty = (
            measure_command([*COMMAND, "audit", *names], directory, before=clear_cache) for names in (["s1"], [])
        )
        rounds.append(((fifty.cpu - one.cpu) / 49, (earlier + paper()) / 2))
    for further, reference in sorted(rounds, key=lambda pair: pair[0] / pair[1]):
        print_row("Each further site of 50, in CPU time", further, reference, 0.33)
    print_row("CPU time against wall time for the 50", fifty.cpu, fifty.wall, "about 2")
    with start_serve(directory) as settings:
        trigger = [
            sys.executable,
            "-m",
            "prefect",
            "deployment",
            "run",
            f"night/{directory.name} nightly",
            "--watch",
            "--watch-interval",
            "1",
        ]
        scheduled = measure_command(
            trigger, directory, before=clear_cache, PREFECT_HOME=str(directory / "client"), **settings
        )
    print_row("The 50 under `serve`", scheduled.wall, fifty.wall, 1.5)


def run_compare_benchmark(directory):
    """In the CPU time of a warm process, so that imports do not flatter the ratio."""
    for rows in (5000, 100_000):
        size_directory = directory / str(rows)
        clear_cache = create_network(size_directory, 1, rows)
        script = f"import speed; speed.measure_comparison({str(size_directory)!r})"
        run = measure_command([sys.executable, "-c", script], Path(__file__).parent, before=clear_cache)
        two, four = map(float, run.text.split()[-2:])
        further = (four - two) / 2
        print_row(f"Each further version in `compare`, {rows:,} rows a side", further, two - further, 0.5, gb=run.gb)


def measure_comparison(directory):
    from shiftaudit.services.prefect_session import connect_to_prefect

    with connect_to_prefect(Workspace(Path(directory))):
        from shiftaudit.flows.compare import compare

        for count in (2, 2, 4):
            shutil.rmtree(Path(directory, ".shiftaudit/cache"), ignore_errors=True)
            started = time.process_time()
            compare(directory, "s0", ["risk", "v2", "v3", "v4"][:count])
            print(time.process_time() - started)


def run_large_benchmark(directory):
    compare_with_paper("100,000 rows a side", "large")
    runs, widths = [], []
    for rows in (100_000, 1_000_000):
        create_network(directory / str(rows), 1, rows)
        runs.append(measure_command([*COMMAND, "audit"], directory / str(rows)))
        record = json.loads(max((directory / str(rows)).glob("reports/s0/*/audit.json")).read_text())
        share = record["metrics"]["brier"]["attributions"]["age"]
        widths.append(1000 * (share["high"] - share["low"]))
    idle = measure_command([*COMMAND, "audit", "--target-rev", "nothing"], directory / "100000", status=1).wall
    print_row(
        "`audit` of 1,000,000 rows a side against a tenth, less start-up",
        runs[1].wall - idle,
        runs[0].wall - idle,
        11,
        gb=runs[1].gb,
    )
    print_row("The width of an interval at those sizes", widths[1], widths[0], "about 0.32", "‰")


def run_wide_benchmark(directory):
    compare_with_paper("30 nodes, 204 columns, 20,000 rows a side", "wide")


def run_records_benchmark(directory):
    clear_cache = create_network(directory, 1)
    alone = measure_command([*COMMAND, "audit", "s0"], directory, 3, clear_cache)
    record = json.loads(max(directory.glob("reports/s0/*/audit.json")).read_text())
    record = {key: value for key, value in record.items() if key not in ("performance", "root_causes", "calibration")}
    settings = YAML().load(directory / "params.yaml")
    for day in range(365):
        # The sites share each night's file, to spare the disk.
        past = record | {"id": f"2025-{day:03}", "as_of": (get_current_time() - timedelta(days=365 - day)).isoformat()}
        (directory / "night.json").write_text(json.dumps(past))
        for number in range(200):
            settings["deployments"].setdefault(f"s{number}", json.loads(json.dumps(settings["deployments"]["s0"])))
            (audit := directory / f"reports/s{number}/{past['id']}").mkdir(parents=True)
            os.link(directory / "night.json", audit / "audit.json")
        (directory / "night.json").unlink()
    YAML().dump(settings, directory / "params.yaml")
    crowded = measure_command([*COMMAND, "audit", "s0"], directory, 4, clear_cache)
    print_row("`audit` with 200 sites and 365 nights on record", crowded.wall, alone.wall, 1.1)


PARTS = {
    "start": run_start_benchmark,
    "validate": run_validate_benchmark,
    "decisions": run_decisions_benchmark,
    "logs": run_logs_benchmark,
    "site": run_site_benchmark,
    "night": run_night_benchmark,
    "compare": run_compare_benchmark,
    "large": run_large_benchmark,
    "wide": run_wide_benchmark,
    "records": run_records_benchmark,
}

if __name__ == "__main__":
    for package in ("shiftaudit", "flows", "tasks"):  # As an installer does, and has done for the references.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print("| Work | Measured | Reference | Ratio | At most | Peak memory |\n|---|---|---|---|---|---|")
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory(prefix="speed") as scratch:
            PARTS[part](Path(scratch).resolve())
