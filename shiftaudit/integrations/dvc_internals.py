"""All that is used of DVC beyond `dvc.api`: its `Repo`, its locks, and its cache, whose hashes it does not verify."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from shiftaudit.integrations import git
from shiftaudit.storage.atomic_files import open_atomically

LEGACY = "md5-dos2unix"  # DVC 2's hash, which ignores Windows' line endings


class UnknownRevisionError(Exception):
    """The repository lacks the commit."""


class MissingListingError(Exception):
    """The listing of a tracked directory is in neither the cache nor a reachable remote."""


def initialize_repo(directory: Path) -> None:
    from dvc.repo import Repo

    with Repo.init(str(directory)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)


@contextmanager
def open_repo(directory: Path) -> Iterator[Any]:
    """Yield DVC's `Repo`. A clone has no cache yet, and DVC would make one that everybody can read."""
    from dvc.repo import Repo

    with Repo(str(directory)) as repo:
        cache = directory / ".dvc/cache"
        if Path(repo.cache.local_cache_dir) == cache:
            mode = 0o2775 if repo.config["cache"].get("shared") else 0o700
            cache.mkdir(mode=mode, exist_ok=True)
            if cache.stat().st_uid == os.geteuid():
                cache.chmod(mode)
        yield repo


def track_path(repo: Any, path: Path) -> None:
    """Write the `.dvc` file of `path`, whose content `store_object` has put in the cache."""
    repo.add(str(path), relink=False)


def get_scratch_directory(directory: Path) -> Path:
    """Return a path on the repository's file system that git and DVC ignore."""
    return directory / ".dvc/tmp/shiftaudit"


def clear_locks(directory: Path) -> None:
    """DVC writes these two files in place, so a kill can leave half of one."""
    (directory / ".dvc/tmp/rwlock").unlink(missing_ok=True)
    if (birth_time := directory / ".dvc/tmp/btime").exists() and not birth_time.stat().st_size:
        birth_time.unlink()


@lru_cache(maxsize=8)
def open_filesystem(project: Path, commit: str) -> tuple[Any, Path]:
    """Return the `DVCFileSystem` of `commit`, and git's top-level directory, which its paths start from."""
    from dvc.api import DVCFileSystem
    from dvc.config import Config
    from dvc.repo import Repo

    # An old commit's own configuration may be from before the remote was added, or moved.
    current, config = Config(str(project / ".dvc")), {}
    if remote := current["core"].get("remote"):
        config = {"core": {"remote": remote}, "remote": current["remote"]}
    top, factory = git.find_top_level(project), partial(Repo, config=config)
    options = {"config": config, "subrepos": top != project, "repo_factory": factory, "skip_instance_cache": True}
    return DVCFileSystem(str(top), rev=commit, **options), top


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise this module's errors in the place of DVC's."""
    from dvc.scm import RevError
    from dvc_data.index.index import DataIndexDirError

    try:
        yield
    except RevError:
        raise UnknownRevisionError from None
    except DataIndexDirError:
        open_filesystem.cache_clear()
        raise MissingListingError from None


def compute_md5(path: Path, algorithm: str = "md5") -> str:
    if path.is_dir():
        return _hash_listing(_build_listing(path, lambda file: compute_md5(file, algorithm)))
    if algorithm == LEGACY:
        from dvc_data.hashfile.hash import file_md5

        return str(file_md5(str(path), name=LEGACY))
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _build_listing(directory: Path, hash_of: Callable[[Path], str]) -> bytes:
    files = {file.relative_to(directory).as_posix(): file for file in directory.rglob("*") if file.is_file()}
    return json.dumps([{"md5": hash_of(files[name]), "relpath": name} for name in sorted(files)]).encode()


def _hash_listing(listing: bytes) -> str:
    return hashlib.md5(listing, usedforsecurity=False).hexdigest() + ".dir"


def is_known(repo: Any, path: Path) -> bool:
    """Whether the cache has, or has had damaged, what this file or each file of this directory holds."""
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    caches = {"md5": repo.cache.local, LEGACY: repo.cache.legacy}
    return all(
        any(Path(cache.oid_to_path(compute_md5(file, name))).exists() for name, cache in caches.items())
        for file in files
    )


def store_object(repo: Any, path: Path) -> str:
    """Put a file or a directory in the cache, in place of any damaged object of its hash, and give that hash."""
    if path.is_dir():
        listing = _build_listing(path, lambda file: store_object(repo, file))
        md5 = _hash_listing(listing)
    else:
        md5 = compute_md5(path)
    stored = Path(repo.cache.local.oid_to_path(md5))
    if not stored.exists() or compute_md5(stored) != md5.removesuffix(".dir"):
        repo.cache.local.makedirs(str(stored.parent))  # with the permissions that `cache.shared` asks for
        with open_atomically(stored, 0o444) as file:
            if path.is_dir():
                file.write(listing)
            else:
                with path.open("rb") as content:
                    shutil.copyfileobj(content, file)
        repo.cache.local.protect(str(stored))  # Readable whatever the umask, as DVC's own objects are.
    return md5


def list_cached_objects(directory: Path, md5: str) -> set[Path]:
    """The files of the repository's own cache that hold a snapshot."""
    path = directory / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
    if not path.is_file():
        return set()
    members = json.loads(path.read_bytes()) if md5.endswith(".dir") else []
    return {path}.union(*(list_cached_objects(directory, member["md5"]) for member in members))
