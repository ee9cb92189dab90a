"""The git beneath DVC."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from shiftaudit.config.request import get_system_user
from shiftaudit.errors import AuditError, TransientError, without_secrets
from shiftaudit.storage.workspace import Workspace

TIMEOUT_SECONDS = 300  # so that a remote that hangs does not hold up the night
# The user's own configuration must not change what git prints.
PLAIN_OUTPUT = ("-c", "log.showSignature=false", "-c", "color.ui=never")


def run_git(
    directory: Path,
    *arguments: str,
    failure: Exception | None = None,
    env: dict[str, str] | None = None,
    statuses: tuple[int, ...] = (0,),
) -> str:
    """Return git's output. An exit status that is not in `statuses` raises `failure`."""
    try:
        done = subprocess.run(
            ["git", "-C", directory, *PLAIN_OUTPUT, *arguments],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"} | (env or {}),
        )
    except FileNotFoundError:
        raise AuditError("git is not installed, and DVC needs it. Install git.") from None
    except subprocess.TimeoutExpired:
        raise failure or AuditError(f"git {arguments[0]} did not finish in {directory}.") from None
    if done.returncode and (foreign := re.search(r"dubious ownership in repository at '(.*)'", done.stderr)):
        raise AuditError(
            f"{foreign[1]} is owned by another user, so git refuses to read it. Run as that user, or if you trust "
            f"them: git config --global --add safe.directory {foreign[1]}"
        )
    if done.returncode not in statuses:
        raise failure or AuditError(f"git {arguments[0]} failed in {directory}: {without_secrets(done.stderr.strip())}")
    return done.stdout.strip()


def is_url(repo: str) -> bool:
    return bool(re.match(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:", repo))


def ensure_local_copy(workspace: Workspace, repo: str) -> Path:
    """The repository's directory. A URL is fetched into a private mirror, which keeps no credentials."""
    if not is_url(repo):
        directory = (workspace.root / Path(repo).expanduser()).resolve()
        if not (directory / ".dvc").is_dir():
            raise AuditError(f"{directory} is not a DVC repository. Check `repo`.")
        return directory
    name = hashlib.sha256(without_secrets(repo).encode()).hexdigest()[:16]
    mirror = workspace.get_private_directory("mirrors", name)
    with workspace.get_lock(f"mirror-{name}"):
        for left_by_a_kill in list_lock_files(mirror):
            left_by_a_kill.unlink()
        run_git(mirror, "init", "--quiet")
        _fetch_mirror(mirror, repo)
    return mirror


def _fetch_mirror(mirror: Path, repo: str) -> None:
    """Leaves the remote's HEAD checked out, or its newest branch if HEAD names one that it lacks."""
    unreachable = TransientError(
        f"{without_secrets(repo)} could not be fetched. Check the address, the network and access."
    )
    # With a star, a HEAD that leads nowhere is no error.
    refs = ["+HEAD*:refs/remote/default*", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
    options = ["--quiet", "--prune", "--update-head-ok", "--no-write-fetch-head"]
    run_git(mirror, "fetch", *options, "--", repo, *refs, failure=unreachable)
    newest_first = ["for-each-ref", "--sort=-committerdate", "--format=%(objectname)"]
    tips = run_git(mirror, *newest_first, "refs/remote").split() or run_git(mirror, *newest_first, "refs/heads").split()
    if not tips:
        raise AuditError(f"{without_secrets(repo)} has no commits yet. Push a branch to it.")
    run_git(mirror, "checkout", "--quiet", "--force", "--detach", tips[0])


def list_lock_files(directory: Path) -> list[Path]:
    """The lock files in the directory's repository, which outlive a git that is killed."""
    inside = directory / ".git"
    if not inside.is_dir() and (directory / ".dvc/config").exists():
        inside = Path(run_git(directory, "rev-parse", "--absolute-git-dir"))
    return [*inside.glob("*.lock"), *inside.glob("refs/**/*.lock"), *inside.glob("logs/**/*.lock")]


def find_top_level(directory: Path) -> Path:
    """Above the directory, if that is a DVC project made with `dvc init --subdir`."""
    return directory if (directory / ".git").exists() else Path(run_git(directory, "rev-parse", "--show-toplevel"))


def resolve_commit(directory: Path, rev: str, repo: str) -> str:
    called = "The workspace" if repo == "." else without_secrets(repo)
    unknown = AuditError(f"{called} has no revision {rev!r}. Check its spelling, and that it was committed.")
    return run_git(directory, "rev-parse", "--verify", "--end-of-options", f"{rev}^{{commit}}", failure=unknown)


def is_branch(directory: Path, rev: str) -> bool:
    """Whether the revision is a branch, and not a tag or a commit."""
    return rev == "HEAD" or bool(run_git(directory, "for-each-ref", f"refs/heads/{rev}", f"refs/remotes/{rev}"))


def list_commits(directory: Path, last: str) -> dict[str, datetime]:
    """The commits up to this one with their times, newest first."""
    lines = run_git(directory, "log", "--first-parent", "--format=%H %cI", last, "--").splitlines()
    return {commit: datetime.fromisoformat(time) for commit, time in map(str.split, lines)}


@lru_cache(maxsize=256)
def get_commit_time(directory: Path, commit: str) -> datetime:
    """Of a full hash, which always stands for the same commit."""
    return datetime.fromisoformat(run_git(directory, "log", "-1", "--format=%cI", commit, "--").strip())


def commit_paths(directory: Path, paths: list[Path], message: str, when: datetime | None = None) -> str:
    """Commit just these paths, as the user's git identity or else under their login name."""
    names = [str(path) for path in paths if path.exists()]
    env = {"GIT_LITERAL_PATHSPECS": "1"}
    if when:
        env |= {f"GIT_{role}_DATE": when.isoformat() for role in ("AUTHOR", "COMMITTER")}
    run_git(directory, "add", "--", *names, env=env)
    if run_git(directory, "status", "--porcelain", "--", *names, env=env):
        fallback = {"user.name": get_system_user(), "user.email": "shiftaudit@localhost"}
        identity = [f"{key}={run_git(directory, 'config', '--default', value, key)}" for key, value in fallback.items()]
        run_git(
            directory, "-c", identity[0], "-c", identity[1], "commit", "--quiet", "-m", message, "--", *names, env=env
        )
    return run_git(directory, "rev-parse", "HEAD")
