"""A log that ends yesterday, and a workspace that is fed from it."""

import os
import time

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from shiftaudit.simulation.hospital import patients
from workspaces import Site

TODAY = pd.Timestamp.now("UTC").tz_localize(None).floor("D")


def build_log(days=100, daily=30, seed=0):
    """It ends yesterday."""
    rows = patients(days * daily, seed)
    times = TODAY - pd.to_timedelta(days - np.arange(len(rows)) / daily, "D")
    return rows.assign(id=np.arange(len(rows)), scored_at=times.floor("s"))


def format_day(ago):
    return f"{TODAY - pd.Timedelta(days=ago):%Y-%m-%d}"


def create_workspace(directory, feed, names=("north",), **settings):
    """Nothing but its settings."""
    defaults = {
        "source": {"path": "data/log.parquet", "window": f"..{format_day(51)}"},
        "target": {"path": "data/log.parquet", "window": f"{format_day(50)}..", "feed": feed},
        "model": {"score": "risk"},
        "label": "died",
        "time": "scored_at",
        "root_causes": "never",
    }
    YAML().dump(
        {"defaults": defaults | settings, "deployments": {name: {} for name in names}}, directory / "params.yaml"
    )
    return Site(directory.resolve())


def read_stored(site, path="data/log.parquet"):
    """As any reader of Parquet sees it."""
    return pd.concat(map(pd.read_parquet, sorted((site.root / path).glob("*.parquet"))), ignore_index=True)


def write_export(site, name, rows, age=3600, **csv_options):
    """Write `rows` into the directory `drop`, with a modification time `age` seconds ago."""
    path = site.root / "drop" / name
    path.parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False, **csv_options) if name.endswith(".csv") else rows.to_parquet(path)
    os.utime(path, (time.time() - age,) * 2)
    return path
