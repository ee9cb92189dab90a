"""What deployments that share a model show together: one event across sites, or a local one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import timedelta

from shiftaudit.audit.publishing.episodes import publish_change_point
from shiftaudit.audit.verdict import FOR_NETWORK
from shiftaudit.messages import network as messages
from shiftaudit.monitoring.pooling import Site, find_shared_episode, is_seen_elsewhere
from shiftaudit.records.monitoring import Network, NetworkEvent, When
from shiftaudit.records.summary import Summary

SAME_TIME = timedelta(days=7)  # between two onsets' intervals; a release reaches hospitals within a week
SMALL_NETWORK = 5  # sites, among which two with one cause are no coincidence; a larger one needs three


def analyse_network(latest: Mapping[str, Summary], watched: Mapping[str, Site]) -> Network:
    """From each deployment's latest audit and, where it was monitored, its daily likelihood ratios."""
    by_model: dict[str, dict[str, Summary]] = {}
    for name, audit in latest.items():
        if audit.model and not audit.failed:
            by_model.setdefault(f"{audit.model} for {audit.label}" if audit.label else audit.model, {})[name] = audit
    events, local = list[NetworkEvent](), dict[str, str]()
    for model, audits in by_model.items():
        pooled = list(_find_pooled_events(model, {name: watched[name] for name in audits if name in watched}))
        shared = list(_find_shared_events(model, audits, watched))
        events += [*shared, *pooled]
        local |= {} if pooled else dict(_find_local_causes(audits, watched))
    return Network(events=events, local=local)


def _find_pooled_events(model: str, sites: dict[str, Site]) -> Iterator[NetworkEvent]:
    if episode := find_shared_episode(list(sites.values()), FOR_NETWORK):
        names = [name for name, site in sites.items() if all(own.recovery for own in site.episodes)]
        since = publish_change_point(episode.onset)
        text = messages.describe_pooled_event(model, len(names), since, episode.hypothesis)
        yield NetworkEvent(
            model=model,
            cause="together",
            sites=names,
            since=since,
            is_pooled=True,
            text=text,
        )


def _find_shared_events(model: str, audits: dict[str, Summary], watched: Mapping[str, Site]) -> Iterator[NetworkEvent]:
    """The most sharply dated site is taken first, with all that are like it."""
    onsets = {name: audit.since for name, audit in audits.items() if audit.status == "act" and audit.since}
    while onsets:
        first = min(onsets, key=lambda name: (onsets[name].is_open, onsets[name].high - onsets[name].low, name))
        since = onsets[first]
        alike = [
            name
            for name in onsets
            if _is_alike(first, name, audits, watched) and _are_simultaneous(since, onsets[name])
        ]
        since = min((onsets[name] for name in alike), key=lambda onset: onset.high)
        onsets = {name: onset for name, onset in onsets.items() if name not in alike}
        if len(alike) >= (2 if len(audits) <= SMALL_NETWORK else 3):
            text = messages.describe_shared_event(model, alike, len(audits), since, first, audits[first].summary)
            yield NetworkEvent(
                model=model, cause=_get_top_cause(audits[first]), sites=alike, since=since, is_pooled=False, text=text
            )


def _find_local_causes(audits: dict[str, Summary], watched: Mapping[str, Site]) -> Iterator[tuple[str, str]]:
    acting, others = [name for name, audit in audits.items() if audit.status == "act"], len(audits) - 1
    for name in acting if others else ():
        rest = [site for other, site in watched.items() if other in audits and other not in acting]
        is_alone = sum(_is_alike(name, other, audits, watched) for other in acting) == 1
        if is_alone and not (name in watched and is_seen_elsewhere(watched[name], rest)):
            yield name, messages.describe_local_cause(others)


def _get_top_cause(audit: Summary) -> str:
    return audit.causes[0] if audit.causes else "no named cause"


def _are_simultaneous(first: When, second: When) -> bool:
    return first.low - SAME_TIME <= second.high and second.low - SAME_TIME <= first.high


def _is_alike(first: str, second: str, audits: dict[str, Summary], watched: Mapping[str, Site]) -> bool:
    """Of one cause, and neither about different inputs nor in opposite ways. A small site may not know its cause."""
    causes = [audits[name].causes[:1] for name in (first, second)]
    inputs = [set(audits[name].about) for name in (first, second)]
    signs = [
        episode.hypothesis.sign
        for name in (first, second)
        for episode in (watched[name].episodes if name in watched else [])
        if episode.recovery is None and episode.hypothesis.direction.shape == "level"
    ]
    is_one_cause = causes[0] == causes[1] or (not all(causes) and len(signs) == 2)
    return is_one_cause and len(set(signs)) <= 1 and (inputs[0] == inputs[1] or bool(inputs[0] & inputs[1]))
