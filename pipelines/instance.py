"""The one Dagster instance that the CLI, the Python API and the UI share."""

import os
from pathlib import Path

from covey.ops.store.files import replacing
from covey.ops.store.home import home

DEFAULT_CONFIG = """\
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


def dagster_home() -> Path:
    """DAGSTER_HOME, else a folder in covey's home. A user's own dagster.yaml is left alone."""
    path = Path(os.environ.get("DAGSTER_HOME") or home() / "dagster").expanduser().resolve()
    if not (path / "dagster.yaml").exists():
        with replacing(path / "dagster.yaml") as partial:
            partial.write_text(DEFAULT_CONFIG, encoding="utf-8")
    return path
