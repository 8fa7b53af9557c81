"""The one Dagster instance that the CLI, the Python API and the UI share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from covey.ops.store.files import replacing
from covey.ops.store.home import home, lock
from covey.pipelines.quick_storage import QuickEventLog

FORMAT_1_CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
retention:
  schedule:
    purge_after_days: {skipped: 1}
  sensor:
    purge_after_days: {skipped: 1}
"""
DEFAULT_CONFIG = f"""{FORMAT_1_CONFIG}\
run_monitoring:
  enabled: true
  start_timeout_seconds: 600
  poll_interval_seconds: 30
"""
# Capturing would put a pipe between the progress bars and the terminal.
NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def dagster_home() -> Path:
    """DAGSTER_HOME, else a folder in covey's home. A user's own dagster.yaml is left alone."""
    path = Path(os.environ.get("DAGSTER_HOME") or home() / "dagster").expanduser().resolve()
    config = path / "dagster.yaml"
    if not config.exists() or config.read_bytes() == FORMAT_1_CONFIG.encode():
        with replacing(config) as partial:
            partial.write_text(DEFAULT_CONFIG, encoding="utf-8")
    return path


def open_instance() -> dg.DagsterInstance:
    path, overrides = dagster_home(), dict[str, Any](NO_CAPTURE)
    if (path / "dagster.yaml").read_bytes() == DEFAULT_CONFIG.encode():
        overrides["event_log_storage"] = {
            "module": QuickEventLog.__module__,
            "class": QuickEventLog.__name__,
            "config": {"base_dir": str(path / "history" / "runs")},
        }
    # Two processes that create its databases together can crash each other.
    with lock("dagster"):
        instance = dg.DagsterInstance.local_temp(str(path), overrides)
    if path.is_relative_to(home()):
        _share_databases(path)
    return instance


def _share_databases(path: Path) -> None:
    """SQLite lets only a file's maker write to it, whatever the umask allows the group."""
    usual_mode = (path / "dagster.yaml").stat().st_mode
    for database in path.rglob("*.db"):
        with suppress(OSError):  # It may be another user's.
            if database.stat().st_mode != usual_mode:
                database.chmod(usual_mode)
