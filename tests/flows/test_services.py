"""Beyond one machine: Dask, an S3 remote and PostgreSQL, each as real processes on loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from servers import start_postgresql, start_service
from shiftaudit.integrations import git
from shiftaudit.simulation.hospital import patients
from workspaces import COMMAND, Site, build_user_environment, find_unused_port, run_alone, wait_until

pytestmark = pytest.mark.slow


def get_shares(record):
    return {
        (name, node): share["attribution"]
        for name, metric in record["metrics"].items()
        for node, share in metric["attributions"].items()
    }


def test_dask_gives_the_same_audits_also_when_a_worker_is_killed(tmp_path):
    names, port = [f"site-{number}" for number in range(8)], find_unused_port()
    site = Site.create(tmp_path, {name: patients(1500, seed, excess=seed / 5) for seed, name in enumerate(names, 1)})
    assert run_alone("audit", cwd=tmp_path).returncode == 0
    shutil.rmtree(tmp_path / ".shiftaudit/cache")
    site.set(top={"dask": f"tcp://127.0.0.1:{port}"})
    dask, quiet = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker = [*dask, "worker", f"127.0.0.1:{port}", "--nthreads", 1, "--no-nanny", *quiet]
    with (
        start_service(*dask, "scheduler", "--port", port, *quiet, port=port),
        start_service(*worker) as doomed,
        start_service(*worker),
    ):
        (victim,) = wait_until(psutil.Process(doomed.pid).children)
        audit = subprocess.Popen([*COMMAND, "audit"], cwd=tmp_path, env=build_user_environment())
        # It holds a step's lock, so it is in the middle of a site.
        wait_until(lambda: any("/locks/step-" in file.path for file in victim.open_files()))
        victim.kill()
        assert audit.wait(240) == 0
    for name in names:
        local, distributed = site.records(name)
        assert (distributed["verdict"], get_shares(distributed)) == (
            local["verdict"],
            pytest.approx(get_shares(local), abs=1e-5),
        )
    site.set(top={"dask": "local"})
    assert run_alone("audit", *names[:2], cwd=tmp_path).returncode == 0
    assert set(site.records(names[1])[-1]["tasks"].values()) == {"cached"}


def test_snapshots_from_an_s3_remote(tmp_path):
    import boto3

    port, keys = (
        find_unused_port(),
        {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"},
    )
    site, endpoint = Site.create(tmp_path, {"north": patients(1500, 1)}), f"http://127.0.0.1:{port}"
    with start_service(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port, port=port):
        boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="test", aws_secret_access_key="test"
        ).create_bucket(Bucket="snapshots")
        for arguments in ("remote add -d store s3://snapshots", f"remote modify store endpointurl {endpoint}"):
            subprocess.run([sys.executable, "-m", "dvc", *arguments.split()], cwd=tmp_path, check=True)
        git.commit_paths(tmp_path, [tmp_path / ".dvc/config"], "Add a remote")
        site.commit({"north.parquet": patients(1235, 2, excess=1)})
        subprocess.run([sys.executable, "-m", "dvc", "push"], cwd=tmp_path, env=os.environ | keys, check=True)
        shutil.rmtree(tmp_path / ".dvc/cache")
        for path in tmp_path.glob("*.parquet"):
            path.unlink()
        assert run_alone("audit", cwd=tmp_path, **keys).returncode == 0
    (record,) = site.records()
    assert (record["rows"]["target"]["labelled"], record["causes"]) == (1235, ["outcome"])


def test_prefect_and_mlflow_servers_on_postgresql(tmp_path):
    import psycopg2

    site, prefect, mlflow = (
        Site.create(tmp_path / "work", {"north": patients(1500, 1, excess=1)}),
        find_unused_port(),
        find_unused_port(),
    )
    with ExitStack() as stack:
        server = stack.enter_context(start_postgresql("prefect", "mlflow"))
        home = {
            "PREFECT_HOME": str(tmp_path / "prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        for port, arguments in {
            prefect: "prefect server start --no-ui",
            mlflow: f"mlflow server --workers 1 --backend-store-uri postgresql+psycopg2://{server}/mlflow"
            f" --artifacts-destination {tmp_path}/artifacts",
        }.items():
            settings = {
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{server}/prefect",
                "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            }
            stack.enter_context(
                start_service(
                    sys.executable,
                    "-m",
                    *arguments.split(),
                    "--host",
                    "127.0.0.1",
                    "--port",
                    port,
                    port=port,
                    **home,
                    **settings,
                )
            )
        addresses = {
            "PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api",
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow}",
        }
        done = run_alone("audit", cwd=site.root, **addresses, **home)
        assert (done.returncode, "Error" in done.stderr) == (0, False), done.stderr

        def query(database, text):
            with psycopg2.connect(f"postgresql://{server}/{database}") as connection, connection.cursor() as cursor:
                cursor.execute(text)
                return cursor.fetchall()

        assert query("prefect", "select state_name from flow_run") == [("Completed",)]
        assert query("mlflow", "select value from metrics where key = 'brier/change'") == [
            (site.records()[0]["metrics"]["brier"]["change"],)
        ]
    assert list(tmp_path.glob("artifacts/**/report.html"))
    assert not (site.root / ".shiftaudit/mlflow.db").exists()
