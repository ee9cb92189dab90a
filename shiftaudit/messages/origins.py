"""The columns at which shifts start, and how much of a cause rests on the graph."""

from __future__ import annotations

from shiftaudit.attribution.origins.finding import Origin
from shiftaudit.attribution.origins.links import Link
from shiftaudit.attribution.origins.reliance import GraphSensitivity, format_edge
from shiftaudit.records.number_format import join_names, join_some

# For a fall and for a rise.
CHANGES = {
    "level": ("is lower", "is higher"),
    "spread": ("varies less", "varies more"),
    "missing": ("is missing less often", "is missing more often"),
    "mix": ("has another mix of values", "has another mix of values"),
    "flag": ("is less common", "is more common"),
    "heap": ("has one value far less often", "has one value far more often, as after rounding or a default"),
}
TOGETHER = {
    "spread": ("vary less, as one", "vary more, as one"),
    "missing": ("are missing less often, together", "are missing more often, together"),
}


def describe_origin(origin: Origin, parents: tuple[str, ...]) -> str:
    if origin.link:
        text = _describe_link(origin.link, origin.rises)
    else:
        words = CHANGES[origin.change] if len(origin.columns) == 1 else TOGETHER.get(origin.change)
        beyond = f", beyond what {join_some(parents)} would explain" if parents else ""
        text = f"{join_some(origin.columns, 8)} {words[origin.rises] if words else 'moved as one'}{beyond}."
    if origin.followers:
        text += f" That is enough to explain {join_some(origin.followers, 6)}."
    if origin.rivals:
        text += f" The data fit as well if it starts at {' or '.join(origin.rivals[:3])}."
    return text


def _describe_link(link: Link, is_closer: bool) -> str:
    pair, how = join_names(link.columns), "more" if is_closer else "less"
    text = f"{pair} go together {how} closely."
    if link.aspects == ("missing", "missing"):
        text = f"{pair} are missing together {how} often."
    elif link.aspects == ("level", "level"):
        # To a twentieth, which is more than any one patient's part in a link that is clear.
        before, after = (f"{round(20 * value) / 20 + 0:g}".replace("-", "−") for value in link.correlations)
        text = f"The correlation of {pair} went from {before} to {after}."
    if link.starts_first:
        return f"{text} It starts at {link.columns[0]}, whose other links changed too."
    return f"{text} The data cannot say at which of the two that starts."


def describe_graph_sensitivity(node: str, reliance: GraphSensitivity) -> str:
    if (hold := reliance.holds.get(node)) is None:
        return f"Other orders could not be tried for {node}."
    if uncertainty := reliance.describe_sensitivity(node):
        return uncertainty
    text = f"The shift in {node} is there in every order that fits the data as well."
    if hold.shares_across:
        edges = join_some(list(map(format_edge, hold.shares_across)))
        text += f" The size of its share rests on {edges}, which the data cannot orient."
    return text
