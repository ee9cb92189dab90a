"""Which mechanism changed when a model got worse, and how much of the loss it caused."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftaudit.errors import InputError

if TYPE_CHECKING:
    from shiftaudit.api.attribution import attribute
    from shiftaudit.api.draft import Draft
    from shiftaudit.api.explanation import Explanation
    from shiftaudit.api.functions import draft_graph, explain, find_groups, monitor, remedy
    from shiftaudit.api.monitoring_result import Monitoring
    from shiftaudit.api.remedy_result import Remedy
    from shiftaudit.api.review import sample_for_review
    from shiftaudit.api.validation import Validation, validate
    from shiftaudit.attribution.result import Attribution
    from shiftaudit.root_causes.api import root_cause
    from shiftaudit.root_causes.result import Drivers
    from shiftaudit.subgroups.result import GroupSearch

__all__ = [
    "Attribution",
    "Draft",
    "Drivers",
    "Explanation",
    "GroupSearch",
    "InputError",
    "Monitoring",
    "Remedy",
    "Validation",
    "attribute",
    "draft_graph",
    "explain",
    "find_groups",
    "monitor",
    "remedy",
    "root_cause",
    "sample_for_review",
    "validate",
]

_MODULES = {
    "draft_graph": "api.functions",
    "Draft": "api.draft",
    "explain": "api.functions",
    "find_groups": "api.functions",
    "GroupSearch": "subgroups.result",
    "monitor": "api.functions",
    "Monitoring": "api.monitoring_result",
    "remedy": "api.functions",
    "Remedy": "api.remedy_result",
    "Explanation": "api.explanation",
    "attribute": "api.attribution",
    "Attribution": "attribution.result",
    "root_cause": "root_causes.api",
    "sample_for_review": "api.review",
    "validate": "api.validation",
    "Validation": "api.validation",
    "Drivers": "root_causes.result",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without pandas and XGBoost.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
