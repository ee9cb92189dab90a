"""Workspaces whose records are written directly, for tests of what reads them."""

import json
from datetime import timedelta
from functools import cache

from ruamel.yaml import YAML

from audits import audit_frames
from shiftaudit.config.windows import get_current_time
from shiftaudit.simulation.hospital import patients
from shiftaudit.storage.workspace import to_slug
from workspaces import Site

KINDS = {
    "ok": {},
    "older": {"mean_age": 72},
    "harmed": {"excess": 0.8},
    "worse": {"excess": 1.3},
    "both": {"excess": 0.8, "mean_age": 72},
}


@cache
def build_assessment(kind):
    if kind == "failed":
        words = {"summary": "It could not run.", "next_step": "Fix it.", "failure": "No file."}
        return {"format": 1, "verdict": "cannot-assess", "causes": [], **words}
    return audit_frames(patients(6000, 0), patients(6000, 1, **KINDS[kind]), threshold=0.25)


def create_workspace(directory, names, **defaults):
    shared = {"source": {"path": "a.csv"}, "target": {"path": "b.csv"}, "model": {"score": "risk"}, "label": "died"}
    YAML().dump({"defaults": shared | defaults, "deployments": {name: {} for name in names}}, directory / "params.yaml")
    return Site(directory.resolve())


def store_record(site, name, kind, when=0, **more):
    """`when` is a time, or a number of days ago."""
    as_of = when if isinstance(when, str) else (get_current_time() - timedelta(days=when)).isoformat(timespec="seconds")
    number = len(list(site.root.glob(f"reports/{to_slug(name)}/*/")))
    occasion = {"id": f"2{number:05}", "deployment": name, "as_of": as_of, "created": as_of, "by": "schedule"}
    occasion |= {"trigger": "schedule", "routine": True, "failure": None, "incident": None, "baseline": None}
    origin = {"code": "x", "libraries": {}, "model": {"label": "column risk"}}
    content = (
        occasion | {"settings": {"timezone": "UTC"}, "provenance": origin, "tasks": {}} | build_assessment(kind) | more
    )
    (directory := site.root / "reports" / to_slug(name) / content["id"]).mkdir(parents=True)
    (directory / "audit.json").write_text(json.dumps(content))
    (directory / "report.html").write_text("<p>")
