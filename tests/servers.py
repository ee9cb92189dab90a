"""Real servers on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import psutil

from shiftaudit.integrations.servers.process_supervisor import supervise_process
from workspaces import COMMAND, build_user_environment, find_unused_port, wait_until


@contextmanager
def start_service(*command, port=None, **added):
    def is_listening():
        assert process.poll() is None, command
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with supervise_process(list(map(str, command)), grace=5, env=build_user_environment(**added)) as process:
        wait_until(is_listening if port else lambda: True)
        yield process


@contextmanager
def start_postgresql(*databases):
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent, find_unused_port()
    as_user = ["setpriv", "--reuid", "postgres", "--regid", "postgres", "--clear-groups"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as directory:
        if as_user:
            shutil.chown(directory, "postgres")
        subprocess.run(
            [*as_user, programs / "initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync", directory],
            cwd=directory,
            check=True,
            capture_output=True,
        )
        with start_service(
            *as_user,
            programs / "postgres",
            "-D",
            directory,
            "-k",
            directory,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-F",
            "--log_min_messages=panic",
            port=port,
        ):
            for name in databases:
                wait_until(
                    lambda name=name: (
                        not subprocess.call(
                            [programs / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres", name]
                        )
                    )
                )
            yield f"postgres@127.0.0.1:{port}"


@contextmanager
def start_serve(site, stop, web_port=0, **environment):
    log = site.root / "serve.log"
    with log.open("w") as output:
        ports = ["--web-port", str(web_port), "--prefect-port", "0", "--mlflow-port", "0"]
        process = psutil.Popen(
            [*COMMAND, "serve", *ports],
            cwd=site.root,
            env=build_user_environment(**environment),
            stdout=output,
            stderr=output,
        )
    try:
        wait_until(lambda: "For a manual run" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield {"process": process} | dict(re.findall(r"^(Web|Prefect|MLflow) +(http://[\d.:]+)", log.read_text(), re.M))
        assert list_listening_addresses(process.children(recursive=True)) == {"127.0.0.1"}
    finally:
        children = process.children(recursive=True)
        process.send_signal(stop)
        process.wait()
        wait_until_ended(children)


def list_listening_addresses(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # A run or a git command may end at any moment.
            addresses |= {found.laddr.ip for found in process.net_connections() if found.status == "LISTEN"}
    return addresses


def wait_until_ended(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            wait_until(lambda process=process: not process.is_running() or process.status() == "zombie")


def send_request(site, url, body=None):
    """With the workspace's login, if one is given."""
    headers = {"Content-Type": "application/json"}
    if site:
        headers["Authorization"] = "Basic " + b64encode((site.root / ".shiftaudit/login").read_bytes().strip()).decode()
    with urlopen(Request(url, json.dumps(body or {}).encode(), headers)) as response:
        return json.load(response)
