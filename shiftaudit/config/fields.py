"""The kinds of value that settings have, and what every section of them checks."""

from __future__ import annotations

from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shiftaudit.config.cron import expand_cron
from shiftaudit.config.windows import parse_window
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats.metrics import METRICS, find_metric


def _check_timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise InputError(f"Unknown time zone {name!r}. Use a name such as Europe/London.") from None


def _check_cron(expression: str) -> str:
    expand_cron(expression)
    return expression


def _check_window(text: str) -> str:
    parse_window(text)
    return text


def _check_metric(metric: Any) -> Any:
    """`metric` is a name in the registry or, from the library, a loss function."""
    name = find_metric(metric if callable(metric) else str(metric)).name
    if callable(metric) and name in METRICS:
        raise InputError(f"The function {name!r} has the name of a built-in metric. Rename it.")
    return metric


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Timezone = Annotated[str, AfterValidator(_check_timezone)]
Cron = Annotated[str, AfterValidator(_check_cron)]
Window = Annotated[str, BeforeValidator(str), AfterValidator(_check_window)]
Metrics = Annotated[list[Annotated[Any, AfterValidator(_check_metric)]], BeforeValidator(_as_list)]
Windows = Annotated[list[Window], BeforeValidator(_as_list)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Cell = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, list | dict) else str(value))]
Filter = dict[str, Annotated[list[Cell], BeforeValidator(_as_list)]]
Tolerance = Annotated[float, Field(gt=0)] | Annotated[str, Field(pattern=r"^[1-9]\d*(\.\d+)?%$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise InputError(f"Unknown key {key!r}. {suggest_name(key, cls.model_fields)}")
        return given
