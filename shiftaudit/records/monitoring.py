"""The sections on when harm began and ended, and on what is not known yet. Dates are the site's own."""

from __future__ import annotations

from datetime import date

from shiftaudit.records.parts import Figure, Part


class When(Part):
    """A day and its 95% interval."""

    day: date
    low: date
    high: date
    is_open: bool = False
    """The interval reaches the first day with rows, so it may have been earlier still."""

    def __str__(self) -> str:
        if self.is_open:
            return f"{self.high} or earlier"
        return f"about {self.day}" + (f" ({self.low} to {self.high})" if self.low < self.high else "")


class EpisodeResult(Part):
    text: str
    onset: When
    alarm: date
    """The last day of rows that it took to see the harm."""
    recovery: When | None
    cleared: date | None
    """The last day of rows that it took to see the recovery."""
    gave_way: bool = False
    """It ended without a real recovery, since the next episode took its place."""


class Stretch(Part):
    """Days taken together, until enough events are expected in them."""

    first: date
    last: date
    observed: int | None
    expected: int
    """If outcomes followed the scores as they did in the source."""
    ratio: Figure | None


class Watched(Part):
    """Every labelled row since the baseline, in sequence."""

    events: str
    """What is counted, in words."""
    stretches: list[Stretch]
    episodes: list[EpisodeResult]
    audited_from: date | None
    """The first day of the rows that the rest of the record is about, where an onset or a recovery set it."""


class Monitored(Part):
    monitoring: Watched | None = None


class Waiting(Part):
    """Nothing is wrong so far, but the patients are too few to rule out a material worsening."""

    text: str
    ruled_out: dict[str, float]
    """For each metric that is not settled, the worsening from which one is ruled out."""
    more_patients: int | None
    """None where the source is too small for any number to settle it."""
    known_by: date | None
    more_reviews: int | None = None
    """In place of `more_patients`, where the labels come from the review of a sample."""


class TooEarly(Part):
    too_early: Waiting | None = None


class NetworkEvent(Part):
    """One cause at several deployments that share a model. With `is_pooled`, they show it only taken together."""

    model: str
    cause: str
    sites: list[str]
    since: When
    is_pooled: bool
    text: str


class Network(Part):
    """`local` has a sentence for each deployment at `act` whose cause no other shows."""

    events: list[NetworkEvent] = []
    local: dict[str, str] = {}

    def find_event(self, site: str) -> NetworkEvent | None:
        return next((event for event in self.events if site in event.sites and not event.is_pooled), None)

    def describe_site(self, site: str) -> list[str]:
        """What the other sites add to this one's finding."""
        shared = [event.text for event in self.events if site in event.sites]
        return shared or ([self.local[site]] if site in self.local else [])
