"""Runs each background job in a process of its own, so that one that crashes affects no other."""

from __future__ import annotations

import multiprocessing.forkserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shiftaudit.parallel import get_process_context
from shiftaudit.records.jobs import BackgroundJob
from shiftaudit.services.jobs import iterate_unfinished_jobs, update_job
from shiftaudit.storage.workspace import Workspace

MAX_ATTEMPTS = 5  # or a job that brings the machine down would do so for ever
RETRY_SECONDS = 2  # before the second attempt, and four times as long before each later one
PRELOADED = ["shiftaudit.services.job_preload"]


class JobDispatcher:
    """Audits have a queue of their own, so that an incident never waits for a comparison."""

    def __init__(self, root: Path) -> None:
        self.workspace, self.context = Workspace(root), get_process_context(PRELOADED)
        self.audit_queue, self.other_queue = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self.dispatched_ids: set[str] = set()
        self.lock = threading.Lock()

    def resume_jobs(self) -> None:
        """Start to load the libraries that every job needs, and dispatch what an earlier process left unfinished."""
        if self.context.get_start_method() == "forkserver":
            multiprocessing.forkserver.ensure_running()
        for job in iterate_unfinished_jobs(self.workspace):
            self.dispatch_job(job)

    def dispatch_job(self, job: BackgroundJob) -> None:
        with self.lock:
            if not job.is_final and job.id not in self.dispatched_ids:
                self.dispatched_ids.add(job.id)
                (self.audit_queue if job.request.kind == "audit" else self.other_queue).submit(self._complete_job, job)

    def _complete_job(self, job: BackgroundJob) -> None:
        while not job.is_final and job.attempt_count < MAX_ATTEMPTS:
            time.sleep(RETRY_SECONDS * 4 ** (job.attempt_count - 1) if job.attempt_count else 0)
            started = {"state": "running", "attempt_count": job.attempt_count + 1, "message": ""}
            job = update_job(self.workspace, job, started)
            process = self.context.Process(target=_run_in_child, args=(self.workspace.root, job))
            process.start()
            process.join()
            job = update_job(self.workspace, job, {})
        if not job.is_final:
            cause = job.message if job.state == "queued" else "Its process ended early, as when memory runs out."
            update_job(self.workspace, job, {"state": "failed", "message": f"{MAX_ATTEMPTS} attempts failed. {cause}"})


def _run_in_child(root: Path, job: BackgroundJob) -> None:
    from shiftaudit.services.job_worker import run_job

    run_job(root, job)
