"""Which step feeds which, for the graph of a run in Prefect's UI.

Prefect follows a value only while it stays the same object, and ours are sliced and wrapped between steps.
"""

import re
from collections.abc import Collection
from fnmatch import fnmatch

FED_BY = {
    "pull": ["pin-target"],
    "model-inputs": ["pin-model"],
    "select": ["pull-*"],
    "types": ["select"],
    "expectations": ["types"],
    "validate": ["expectations", "types"],
    "validation-failed": ["validate"],
    "score": ["select", "pin-model"],
    "measure": ["types", "score", "*watch"],
    "ratios": ["types"],
    "outcome-shift": ["types", "score"],
    "graph-check": ["types"],
    "score-check": ["ratios", "score"],
    "coalitions": ["ratios", "score", "score-check", "outcome-shift"],
    "shapley": ["coalitions", "measure"],
    "origins": ["ratios", "score"],
    "movements": ["ratios", "origins"],
    "expected": ["ratios", "score"],
    "describe": ["types", "score"],
    "foresee": ["types", "score"],
    "faults": ["types", "score"],
    "tally": ["types", "score", "quarter-*"],
    "watch": ["tally"],
    "outcome-model": ["types", "score"],
    "groups": ["outcome-model", "foresee"],
    "disparities": ["types", "score"],
    "decision-curve": ["types", "score"],
    "exposure": ["select", "score"],
    "corrected-score": ["faults", "pin-model"],
    "fit-remedies": ["outcome-model", "groups"],
    "remedies": ["fit-remedies", "groups", "foresee", "faults", "corrected-score"],
    "root-causes": ["types", "score"],
}
BRANCH = re.compile(r"((?:early-|label-free-|log-|since-|audit-|challenger-)?(?:model-\d+-)?)(.*)")


def find_upstream(name: str, done: Collection[str]) -> list[str]:
    """Those of the steps done that fed this one. A branch's own step stands before the trunk's."""
    if name == "report":
        fed_others = {earlier for step in done if step != name for earlier in find_upstream(step, done)}
        return [step for step in done if step not in fed_others]
    if name.startswith("quarter-"):
        return [step for step in done if step.startswith("pin-")]
    if name.startswith("pull-"):
        return [step for step in done if step == name.replace("pull", "pin")]
    branch, kind = BRANCH.findall(name)[0]
    found = []
    for pattern in FED_BY.get(kind, ()):
        own = [step for step in done if fnmatch(step, branch + pattern)]
        found += own or [step for step in done if fnmatch(step, pattern)]
    return found
