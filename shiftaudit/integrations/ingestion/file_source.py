"""The files that match `feed.files`, and whether their writers have finished with them."""

from __future__ import annotations

import glob
import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa

from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables.files import read_rows
from shiftaudit.data.tables.joining import widen_floats
from shiftaudit.data.tables.parts import decode_dictionaries
from shiftaudit.errors import EncodingError, InputError, TransientError
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.storage.workspace import Workspace

QUIET_SECONDS = 3  # for which a file must not have changed; a newer one is watched for that long
STALLED_TRANSFER_SECONDS = 900  # within which a truncated file is taken to be a transfer in progress
TRANSFER_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")

FileStamp = tuple[int, int]  # the modification time in nanoseconds, and the size in bytes


@dataclass(frozen=True)
class ExportFile:
    """`name` is the path from the pattern's directory. `sha256` is None while the file is being written."""

    path: Path
    name: str
    stamp: FileStamp
    sha256: str | None

    @property
    def modified_at(self) -> int:
        return self.stamp[0] // 10**9

    def read_rows(self, form: FileFormat) -> pa.Table | None:
        """Return None if the file is still being written."""
        is_recent = _compute_age(self.stamp) < STALLED_TRANSFER_SECONDS
        if self.sha256 is None or (is_recent and self._has_partial_line()):
            return None
        try:
            part = read_rows(self.path, form, name=self.name)
        except InputError as error:
            if is_recent:
                return None
            if isinstance(error, EncodingError):
                raise InputError(
                    f"{self.name} is not {form.encoding} text. Save it so, leave it out of `feed.files`, "
                    "or set `files.encoding` for all the directory's files."
                ) from None
            raise
        if part.is_short:
            raise InputError(f"{self.name}: it has fewer rows than its footer counts.")
        return widen_floats(decode_dictionaries(part.rows)) if _read_stamp(self.path) == self.stamp else None

    def _has_partial_line(self) -> bool:
        if self.path.suffix.lower() not in TEXT_SUFFIXES:
            return False
        with self.path.open("rb") as file:
            file.seek(max(self.stamp[1] - 2, 0))  # UTF-16 has two bytes for a line's end.
            return not {*b"\n\r"} & {*file.read()}


def list_export_files(workspace: Workspace, pattern: str) -> list[ExportFile]:
    """Return the files that match `pattern`, oldest first. A file's checksum is cached until its stamp changes."""
    expanded = Path(pattern).expanduser()
    directory = next(parent for parent in expanded.parents if not glob.has_magic(str(parent)))
    if not (workspace.root / directory).is_dir():
        raise TransientError(f"The directory {directory} of `feed.files` does not exist.")
    paths = [workspace.root / name for name in glob.glob(str(expanded), root_dir=workspace.root, recursive=True)]
    stamps = {path: stamp for path in paths if _is_export(path) and (stamp := _read_stamp(path))}
    cache_path = workspace.get_private_directory("checksums") / f"{compute_fingerprint([pattern])}.json"
    cached = read_state(cache_path, dict[str, tuple[FileStamp, str]], {})
    known = {str(path): entry for path in stamps if (entry := cached.get(str(path))) and entry[0] == stamps[path]}
    for path in _wait_for_writers({path: stamp for path, stamp in stamps.items() if str(path) not in known}):
        with path.open("rb") as file:
            known[str(path)] = stamps[path], hashlib.file_digest(file, "sha256").hexdigest()
    write_atomically(cache_path, to_json(known))
    checksums = {name: checksum for name, (_, checksum) in known.items()}
    files = [
        ExportFile(path, path.relative_to(workspace.root / directory).as_posix(), stamp, checksums.get(str(path)))
        for path, stamp in stamps.items()
    ]
    return sorted(files, key=lambda file: (file.modified_at, file.name))


def _is_export(path: Path) -> bool:
    """Excel keeps a lock file beside a workbook that is open."""
    return path.is_file() and path.suffix.lower() not in TRANSFER_SUFFIXES and not path.name.startswith("~$")


def _read_stamp(path: Path) -> FileStamp | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _compute_age(stamp: FileStamp) -> float:
    return time.time() - stamp[0] / 1e9


def _wait_for_writers(stamps: dict[Path, FileStamp]) -> list[Path]:
    """Return the files that stay unchanged for QUIET_SECONDS, and that no process has open for writing."""
    min_age = min(map(_compute_age, stamps.values()), default=STALLED_TRANSFER_SECONDS)
    time.sleep(min(max(QUIET_SECONDS - min_age, 0), QUIET_SECONDS))
    open_paths = _list_open_files() if min_age < STALLED_TRANSFER_SECONDS else set()
    return [path for path in stamps if _read_stamp(path) == stamps[path] and str(path.resolve()) not in open_paths]


def _list_open_files() -> set[str]:
    """Return the paths that this machine's visible processes have open for writing. Only Linux tells the mode."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths |= {file.path for file in process.open_files() if getattr(file, "mode", "r") != "r"}
    return paths
