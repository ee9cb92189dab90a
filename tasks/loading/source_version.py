"""A source inside a growing log stays the rows that it was, even when later exports drop them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import git, snapshots
from shiftaudit.integrations.snapshots import Pinned
from shiftaudit.storage.atomic_files import read_state, write_atomically
from shiftaudit.storage.workspace import Workspace

COMPLETE_SHARE = 0.99  # of the source; a few rows that were moved or withdrawn must not shut out all later corrections
FIRST_SEARCH = 24  # versions tried, spread over the history, when nothing is known yet


class MostCompleteSnapshot(BaseModel):
    """The last version that was whole, the `most` of a source that any has had, and what each that was tried has."""

    commit: str | None = None
    most: tuple[int, ...] = ()
    counts: dict[str, tuple[int, ...]] = {}


@dataclass(frozen=True)
class Search:
    """`key` stands for what selects the source. It was complete at `end`, and earlier audits read it at `used`."""

    workspace: Workspace
    key: str
    end: datetime | None
    used: list[str]

    def find_most_complete(self, newest: Pinned, count: Callable[[Pinned], tuple[int, ...]]) -> Pinned:
        """The newest version that has about as much of the source, by `count`, as any has had."""
        if not git.is_branch(newest.folder, newest.snapshot.rev):
            return newest
        path = self.workspace.get_private_directory("sources") / f"{self.key}.json"
        with self.workspace.get_lock(f"source-{self.key[:2]}"):
            known = read_state(path, MostCompleteSnapshot, MostCompleteSnapshot())
            counts, tried = (
                {newest.md5: known.counts.get(newest.md5) or count(newest)},
                self._list_candidates(newest, known),
            )
            for earlier in tried:
                counts[earlier.md5] = known.counts.get(earlier.md5) or _count_if_readable(earlier, count)
            # An audit as of an earlier time has not seen the later versions.
            is_latest = newest.commit == git.resolve_commit(newest.folder, newest.snapshot.rev, newest.snapshot.repo)
            max_counts = tuple(map(max, zip(*filter(None, [*counts.values(), known.most * is_latest]), strict=True)))
            versions = [newest, *tried]
            whole = (one for one in versions if _is_complete(counts[one.md5], max_counts))
            best = next(whole, None) or max(versions, key=lambda one: counts[one.md5])
            if is_latest:
                write_atomically(
                    path, MostCompleteSnapshot(commit=best.commit, most=max_counts, counts=counts).model_dump_json()
                )
        return best

    def _list_candidates(self, newest: Pinned, known: MostCompleteSnapshot) -> list[Pinned]:
        """The few versions that could be the fullest, since reading them all would take a night for each."""
        times = git.list_commits(newest.folder, newest.commit)
        completed = [commit for commit, time in times.items() if self.end and time >= self.end][-1:]
        likely = [known.commit, *completed, *self.used[:1], *self.used[-1:]]
        if known.commit not in times:
            past = [commit for commit, _, _ in snapshots.list_versions(self.workspace, newest.snapshot)]
            likely += past[:: len(past) // FIRST_SEARCH + 1] + past[-2:]
        found = (snapshots.pin_at_commit(newest, commit) for commit in times if commit in likely)
        return list({pinned.md5: pinned for pinned in found if pinned and pinned.md5 != newest.md5}.values())


def _count_if_readable(pinned: Pinned, count: Callable[[Pinned], tuple[int, ...]]) -> tuple[int, ...]:
    """An old version may have been pruned, or be of another shape. It is tried again at the next audit."""
    try:
        return count(pinned)
    except (AuditError, InputError):
        return ()


def _is_complete(counts: tuple[int, ...], limit: tuple[int, ...]) -> bool:
    return bool(counts) and all(own >= COMPLETE_SHARE * full for own, full in zip(counts, limit, strict=True))
