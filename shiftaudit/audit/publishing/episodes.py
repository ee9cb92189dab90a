"""Dates and episodes as they stand in a record and in a sentence."""

from __future__ import annotations

from dataclasses import asdict

from shiftaudit.messages.monitoring import describe_alarm
from shiftaudit.monitoring.change_point import ChangePoint
from shiftaudit.monitoring.episodes import Episode
from shiftaudit.records.monitoring import EpisodeResult, When


def publish_change_point(dated: ChangePoint) -> When:
    return When(**asdict(dated))


def publish_episode(episode: Episode, classes: list[str] | None) -> EpisodeResult:
    return EpisodeResult(
        text=str(describe_alarm(episode.hypothesis, classes)),
        onset=publish_change_point(episode.onset),
        alarm=episode.alarm,
        recovery=publish_change_point(episode.recovery) if episode.recovery else None,
        cleared=episode.cleared,
        gave_way=episode.gave_way,
    )
