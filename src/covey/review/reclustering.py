"""The re-cluster button: `covey run --name NAME` in another process, and how it is going."""

import contextlib
import subprocess
import sys
import threading
from typing import Any

from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.collection import Collection
from covey.ops.store.files import read_json
from covey.review.refresh import last_line

POLL_SECONDS = 0.05


class Reclustering:
    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._process: subprocess.Popen[str] | None = None
        self._run_id: str | None = None
        self._outcome: str | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        """Unless a run is under way, from here or anywhere else."""
        with self._lock:
            if self._process or self.collection.is_running:
                return
            self._run_id = self._outcome = None
            dead_run = self._claimant()
            self._process = subprocess.Popen(
                [sys.executable, "-m", "covey", "run", "--name", self.collection.name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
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
            if not running and (other := self._claimant()) and self.collection.is_running:
                running, run_id = True, other
                self._run_id = self._outcome = outcome = None
        return {"running": running, "run": run_id and dagster_run_url(run_id), "outcome": outcome}

    def _follow(self, process: subprocess.Popen[str], dead_run: str | None) -> None:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                printed, errors = process.communicate(timeout=POLL_SECONDS)
                break
            if (claimant := self._claimant()) not in (None, dead_run):
                self._run_id = claimant
        with self._lock:
            failed = f"The run failed. {last_line(errors)}"
            self._outcome = failed if process.returncode else outcome_of(printed, errors)
            self._process = None

    def _claimant(self) -> str | None:
        """The Dagster run that holds the collection, or that died holding it."""
        with contextlib.suppress(FileNotFoundError):  # It may end as we look.
            return read_json(self.collection.path / "running.json", {}).get("dagster")
        return None


def outcome_of(printed: str, errors: str) -> str:
    """A run's first line and its warnings, without which one that was held back seems idle."""
    warnings = [line for line in errors.splitlines() if line.startswith("Warning: ")]
    return " ".join([printed.partition("\n")[0], *warnings])
