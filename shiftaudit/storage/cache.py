"""Where the steps' results are kept: private files, each with a checksum, evicted when least recently used."""

from __future__ import annotations

import hashlib
import pickle
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftaudit.storage.atomic_files import open_atomically, read_state, to_json, write_atomically

CHECKSUM_BYTES = 32
ABANDONED_SECONDS = 3600  # no live run leaves a file of its own alone for this long


@dataclass(frozen=True)
class StepCache:
    directory: Path

    def load(self, key: str) -> list[Any]:
        """The value in a list, which is empty if the entry is absent or damaged."""
        path = self.directory / f"{key}.pickle"
        with suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(CHECKSUM_BYTES) == hashlib.file_digest(file, "sha256").digest():
                path.touch()
                file.seek(CHECKSUM_BYTES)
                return [pickle.load(file)]
        return []

    def save(self, key: str, value: Any) -> None:
        with open_atomically(self.directory / f"{key}.pickle", 0o600) as file:
            file.seek(CHECKSUM_BYTES)
            pickle.dump(value, file, protocol=5)
            file.seek(CHECKSUM_BYTES)
            checksum = hashlib.file_digest(file, "sha256").digest()
            file.seek(0)
            file.write(checksum)

    def replace_keys(self, listing: Path, keys: set[str]) -> None:
        """Remove the entries that `listing` has and `keys` has not, and list `keys` for the next time."""
        for key in set(read_state(listing, list[str], [])) - keys:
            (self.directory / f"{key}.pickle").unlink(missing_ok=True)
        write_atomically(listing, to_json(sorted(keys)))

    def evict_entries(self, limit: float) -> None:
        """Remove the entries used longest ago until `limit` bytes are left, and what killed runs left behind."""
        entries = []
        for path in self.directory.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == ".pickle":
                    entries.append((status.st_mtime, status.st_size, path))
                elif time.time() - status.st_mtime > ABANDONED_SECONDS:
                    path.unlink()
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total <= limit:
                return
            total -= size
            path.unlink(missing_ok=True)
