"""The re-cluster button: a run in another process, and how it is going."""

import contextlib
import subprocess
import threading
from typing import Any

from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.collection import Collection
from covey.review import worker

POLL_SECONDS = 0.05


class Reclustering:
    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._process: subprocess.Popen[bytes] | None = None
        self._run_id: str | None = None
        self._outcome: str | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        """Unless a run is under way, from here or anywhere else."""
        with self._lock:
            if self._process or self.collection.is_running:
                return
            self._run_id = self._outcome = None
            dead_run = self.collection.claimant
            self._process = worker.start("recluster", self.collection.name)
            follow = threading.Thread(target=self._follow, args=(self._process, dead_run))
            follow.daemon = True
            follow.start()

    def stop(self) -> None:
        if process := self._process:
            process.terminate()
            process.wait()

    def status(self) -> dict[str, Any]:
        with self._lock:
            running, run_id, outcome = self._process is not None, self._run_id, self._outcome
            if not running and (other := self.collection.claimant) and self.collection.is_running:
                running, run_id = True, other
                self._run_id = self._outcome = outcome = None
        return {"running": running, "run": run_id and dagster_run_url(run_id), "outcome": outcome}

    def _follow(self, process: subprocess.Popen[bytes], dead_run: str | None) -> None:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                printed = process.communicate(timeout=POLL_SECONDS)[0]
                break
            if (claimant := self.collection.claimant) not in (None, dead_run):
                self._run_id = claimant
        with self._lock:
            self._outcome = outcome_of(worker.result_of(printed))
            self._process = None


def outcome_of(result: dict[str, Any]) -> str:
    """With its warnings, without which a run that was held back seems idle."""
    if "error" in result:
        return f"The run failed. {result['error']}"
    return " ".join([f"{result['summary']}.", *(f"Warning: {text}" for text in result["warnings"])])
