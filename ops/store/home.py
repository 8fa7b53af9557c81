"""The folder that holds all of covey's state."""

import os
from pathlib import Path

from platformdirs import user_data_path

from covey.ops.errors import InputError
from covey.ops.store.files import read_json, write_json

FORMAT_VERSION = 1


def home() -> Path:
    """`COVEY_HOME`, created if needed, and refused if a newer covey wrote it."""
    path = Path(os.environ.get("COVEY_HOME") or user_data_path("covey")).expanduser().resolve()
    marker = read_json(path / "format.json")
    if marker is None:
        write_json(path / "format.json", {"format": FORMAT_VERSION})
    elif marker["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has store format {marker['format']}, and this covey reads up to "
            f"{FORMAT_VERSION}. Upgrade covey, or set COVEY_HOME to another folder."
        )
    return path
