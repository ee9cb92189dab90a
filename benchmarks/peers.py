"""The peers, in environments of their own because they need older libraries. uv builds each on first use."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
ENVIRONMENTS = Path(os.environ.get("SHIFTAUDIT_PEERS", HERE / ".peers"))
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def install_environment(name, *installs):
    """An environment's Python. Each of `installs` is the arguments of one `uv pip install`."""
    directory = ENVIRONMENTS / name
    if not directory.exists():
        subprocess.run(["uv", "venv", "-p", "3.11", directory], check=True)
        for arguments in installs:
            subprocess.run(["uv", "pip", "install", "--quiet", "-p", directory, *arguments], check=True)
    return directory / "bin/python"


def install_attribution_peers():
    libraries = ["numpy<2", "pandas<3", "scikit-learn<1.6", "xgboost-cpu", "dowhy", "tqdm"]
    return install_environment("attribution", libraries, ["--no-deps", "expl-perf-drop==0.5"])


def run_peer(peer, pairs, world, metric, timeout=None):
    """For each pair of tables, the peer's `shares` and its CPU `seconds` on one thread."""
    graph = world.graph
    with tempfile.TemporaryDirectory() as directory:
        for number, pair in enumerate(pairs):
            # The peers take numbers only.
            rows = pd.get_dummies(pd.concat(pair, keys=["source", "target"]), prefix_sep="=", drop_first=True) * 1
            for side in ("source", "target"):
                rows.loc[side].to_csv(Path(directory, f"{side}-{number}.csv"), index=False)
        for node in graph.values():
            node["columns"] = [name for name in rows if name.split("=")[0] in node["columns"]]
        job = {"peer": peer, "pairs": number + 1, "graph": graph, "label": world.label, "metric": metric}
        Path(directory, "job.json").write_text(json.dumps(job))
        command = [install_attribution_peers(), HERE / "peer_runner.py", directory]
        done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True, timeout=timeout)
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        return json.loads(Path(directory, "answers.json").read_text())
