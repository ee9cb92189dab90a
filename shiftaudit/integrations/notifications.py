"""One message when a deployment's finding changes, through Apprise or Prefect's notification blocks."""

from __future__ import annotations

import hashlib
import html
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from shiftaudit.errors import AuditError
from shiftaudit.integrations.servers.web_address import find_web_url
from shiftaudit.records.audit import Assessment
from shiftaudit.records.monitoring import Network, NetworkEvent
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.workspace import Workspace, to_slug

NETWORK = ".network"  # a directory that no deployment's name gives


@dataclass(frozen=True)
class Notification:
    deployment: str
    found: Assessment
    failed: bool
    report: str

    @property
    def status(self) -> str:
        return "failed" if self.failed else self.found.verdict


class ChannelState(BaseModel):
    """What a channel has been notified of. The defaults are those of a deployment that is `ok`."""

    verdict: str = "ok"
    causes: set[str] = set()
    failed: bool = False
    stale: bool = False
    unfed: bool = False

    def has_news_for(self, notified: ChannelState) -> bool:
        changed = (self.verdict, self.failed) != (notified.verdict, notified.failed)
        return (
            changed or bool(self.causes - notified.causes) or self.stale > notified.stale or self.unfed > notified.unfed
        )


def notify_network_events(workspace: Workspace, network: Network, channels: Mapping[str, Sequence[str]]) -> None:
    """Tell the channels of an event's sites of it, each once, for as long as it lasts."""
    unreached, url = 0, find_web_url(workspace)
    index = f"{url}/reports/index.html" if url else workspace.reports / "index.html"
    with workspace.get_lock("notifications"):
        for channel in dict.fromkeys(channel for own in channels.values() for channel in own):
            known, notified = _read_notified_events(workspace, channel), []
            for event in (
                one for one in network.events if any(channel in channels.get(site, ()) for site in one.sites)
            ):
                body = f"{event.text}\nSites that join it are listed here: {index}"
                if _get_event_key(event) in known or _send_message(channel, "shiftaudit: network-wide: act", body):
                    notified.append(_get_event_key(event))
                else:
                    unreached += 1
            if notified != known:
                write_atomically(_get_state_path(workspace, NETWORK, channel), to_json(notified))
    if unreached:
        raise AuditError("An entry of `notify` could not be told of a network-wide change. The next audit tries again.")


def _get_event_key(event: NetworkEvent) -> str:
    """Without its date, which moves as rows come in."""
    return f"{event.model}: {event.cause}"


def _get_state_path(workspace: Workspace, directory: str, channel: str) -> Path:
    return workspace.get_private_directory("notified", directory) / hashlib.sha256(channel.encode()).hexdigest()[:16]


def _read_notified_events(workspace: Workspace, channel: str) -> list[str]:
    return read_state(_get_state_path(workspace, NETWORK, channel), list[str], [])


def notify_deployment(workspace: Workspace, news: Notification, network: Network, channels: Sequence[str]) -> None:
    """Tell each channel of a change of verdict, a new cause, a failure or stale data, unless it already knows."""
    name, found = news.deployment, news.found
    tonight = ChannelState(
        verdict=found.verdict,
        causes=set(found.causes),
        failed=news.failed,
        stale=found.stale,
        unfed=bool(found.feed_failures),
    )
    title = f"shiftaudit: {name}: {'the audit failed' if news.failed else found.verdict}"
    lines = [
        found.summary,
        f"Since: {found.since}" if found.since else None,
        network.local.get(name),
        *(failure for failure in found.feed_failures if failure not in found.summary),
        "The snapshot has not changed since the last night." if found.stale else None,
        found.next_step,
        found.owner and f"Owner: {found.owner}",
        f"Report: {news.report}",
        (url := find_web_url(workspace)) and f"Read it and decide: {url}/reports/{to_slug(name)}/index.html",
    ]
    body = "\n".join(filter(None, lines))
    unreached = []
    with workspace.get_lock("notifications"):
        for number, channel in enumerate(channels, start=1):
            path = _get_state_path(workspace, to_slug(name), channel)
            notified = read_state(path, ChannelState, ChannelState())
            if (event := network.find_event(name)) and _get_event_key(event) in _read_notified_events(
                workspace, channel
            ):
                notified = tonight.model_copy(
                    update={
                        "stale": notified.stale,
                        "unfed": notified.unfed,
                        "causes": notified.causes | tonight.causes,
                    }
                )
            if tonight.has_news_for(notified) and not _send_message(channel, title, body):
                unreached.append(str(number))
                continue
            # A cause that comes and goes under one verdict is told once.
            known = notified.causes if notified.verdict == tonight.verdict else set()
            write_atomically(path, tonight.model_copy(update={"causes": known | tonight.causes}).model_dump_json())
    if unreached:
        raise AuditError(
            f"{name}: entry {', '.join(unreached)} of `notify` could not be reached. The next audit tries again."
        )


def _send_message(channel: str, title: str, body: str) -> bool:
    import apprise
    from prefect.blocks.core import Block

    # Its messages quote the addresses, which are secrets.
    logging.getLogger("apprise").disabled = True
    try:
        if channel.startswith("block:"):
            block: Any = Block.load(channel.removeprefix("block:"))
            with block.raise_on_failure():
                # Blocks pass the body on unconverted, and only those for e-mail render it as HTML.
                is_html = "email" in block.get_block_type_slug()
                block.notify(html.escape(body, quote=False) if is_html else body, subject=title)
            return True
        sender = apprise.Apprise()
        return bool(
            sender.add(os.path.expandvars(channel))
            and sender.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
        )
    except Exception:
        return False
