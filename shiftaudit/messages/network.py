"""What deployments that share a model show together."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.monitoring import describe_hypothesis
from shiftaudit.monitoring.likelihood_ratios import AlternativeHypothesis
from shiftaudit.records.monitoring import When
from shiftaudit.records.number_format import join_names

MAX_NAMED_SITES = 8
FIND_SHARED_CAUSE = (
    "Look for what they share: a release of the model or its feed, a supplier, a guideline or an epidemic."
)


def describe_pooled_event(model: str, site_count: int, since: When, hypothesis: AlternativeHypothesis) -> str:
    return (
        f"Taken together, {site_count} sites that share {model} show what none shows alone. "
        f"Since {since}, {describe_hypothesis(hypothesis, None)}. {FIND_SHARED_CAUSE}"
    )


def describe_shared_event(
    model: str, sites: Sequence[str], site_count: int, since: When, example_site: str, summary: str
) -> str:
    """`sites` show the event, of the `site_count` that share `model`. `summary` is that of `example_site`."""
    names = join_names(sites if len(sites) <= MAX_NAMED_SITES else [*sites[:MAX_NAMED_SITES], "others"])
    return (
        f"One change has reached {len(sites)} of the {site_count} sites that share {model}, since {since}: {names}. "
        f"At {example_site}: {summary} {FIND_SHARED_CAUSE}"
    )


def describe_local_cause(other_site_count: int) -> str:
    if other_site_count == 1:
        return "So far it is local: the other site with its model does not show it."
    return f"So far it is local: none of the {other_site_count} other sites with its model shows it."
