"""Other tools' layouts of predictions, as settings: the MEDS prediction schema, and Epic's seismometer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from shiftaudit.config.fields import Names
from shiftaudit.config.params import read_yaml, validate_model
from shiftaudit.errors import InputError, suggest_name

MEDS = "meds"
MEDS_SETTINGS: dict[str, object] = {
    "label": "boolean_value",
    "model": {"score": "predicted_boolean_probability"},
    "patient": "subject_id",
    "columns": {
        "prediction_time": "time",
        **dict.fromkeys(("predicted_boolean_value", "predicted_boolean_probability"), "ignore"),
        **dict.fromkeys(("integer_value", "float_value", "categorical_value"), "ignore"),
    },
}


class _Definition(BaseModel):
    """A part of seismometer's usage file, with its defaults. Keys that only its notebooks read are passed over."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class _Event(_Definition):
    source: Names
    display_name: str = ""
    window_hr: float | None = None
    offset_hr: float = 0
    aggregation_method: Literal["max", "first", "last"] = "max"


class _EventColumns(_Definition):
    type: str = "Type"
    time: str = "EventTime"
    value: str = "Value"


class _Usage(_Definition):
    entity_id: str = "Id"
    context_id: str | None = None
    primary_output: str = "Score"
    primary_target: str = "Target"
    predict_time: str = "Time"
    event_table: _EventColumns = _EventColumns()
    outputs: Names = []
    features: Names = []
    cohorts: list[Annotated[str, BeforeValidator(lambda one: one.get("source") if isinstance(one, dict) else one)]] = []
    events: list[_Event] = []


class _UsageFile(_Definition):
    data_usage: _Usage


def apply_layout(given: Mapping[str, object], layout: str | None, has_events: bool) -> dict[str, object]:
    """Return the settings of `layout` with the `given` ones over them. Sections are merged key by key.

    `layout` is "meds", or the path of a seismometer usage file, whose events come in a second table.
    """
    is_seismometer = layout is not None and layout.lower() != MEDS
    if is_seismometer and not Path(str(layout)).is_file():
        raise InputError(f"The layout {layout!r} is neither 'meds' nor the path of a seismometer usage file.")
    if is_seismometer != has_events:
        raise InputError(
            "A seismometer usage file as `layout` (--layout) and its `events` table (--events) go together."
        )
    settings = _read_seismometer(Path(str(layout))) if is_seismometer else dict(MEDS_SETTINGS) if layout else {}
    for key, value in given.items():
        if isinstance(preset := settings.get(key), dict) and isinstance(value, dict):
            value = preset | {name: own for name, own in value.items() if own not in (None, "")}
        settings[key] = value
    return settings


def _read_seismometer(path: Path) -> dict[str, object]:
    usage = validate_model(_UsageFile, read_yaml(path), path).data_usage
    events = {event.display_name or event.source[0]: event for event in usage.events}
    if (target := events.get(usage.primary_target)) is None:
        raise InputError(
            f"{path}: no event is named {usage.primary_target!r}. {suggest_name(usage.primary_target, events)}"
        )
    stay, columns = usage.context_id or usage.entity_id, usage.event_table
    keep = "highest" if target.aggregation_method == "max" else target.aggregation_method
    settings: dict[str, object] = {
        "model": {"score": usage.primary_output},
        "label": columns.value,
        "time": usage.predict_time,
        "patient": usage.entity_id,
        "encounters": {"id": stay, "keep": keep, "before": columns.time},
        # A stay without an event is negative at once, as if it closed when it was scored.
        "outcomes": {
            "path": "events",
            "key": stay,
            "where": {columns.type: target.source},
            "events_only": True,
            "closed": usage.predict_time,
        },
        "subgroups": list(dict.fromkeys(usage.cohorts)),
        "columns": {name: "ignore" for name in usage.outputs if name != usage.primary_output},
    }
    if target.window_hr:
        settings["alerts"] = {"min_lead_hours": target.offset_hr, "max_lead_hours": target.offset_hr + target.window_hr}
    return settings | ({"inputs": usage.features} if usage.features else {})
