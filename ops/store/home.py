"""The folder that holds all of covey's state."""

import contextlib
import os
import uuid
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import BaseModel

from covey.ops.errors import InputError
from covey.ops.store.files import Damaged, read_record, write_json

FORMAT_VERSION = 2
FORMAT_FILE = "format.json"


class Marker(BaseModel):
    format: int


class Identity(BaseModel):
    id: str
    path: str


def home() -> Path:
    """`COVEY_HOME`, created if needed, and refused if a newer covey wrote it."""
    path = Path(os.environ.get("COVEY_HOME") or user_data_path("covey")).expanduser().resolve()
    if not (path / FORMAT_FILE).exists():
        write_json(path / FORMAT_FILE, {"format": FORMAT_VERSION})
    elif (found := _format_of(path)) > FORMAT_VERSION:
        raise InputError(
            f"{path} has store format {found}, and this covey reads up to "
            f"{FORMAT_VERSION}. Upgrade covey, or set COVEY_HOME to another folder."
        )
    return path


def migrate() -> None:
    """Before a run writes what an older covey would misread. Format 1's records are kept."""
    path = home()
    if _format_of(path) < FORMAT_VERSION:
        shared = (path / FORMAT_FILE).stat().st_mode & 0o666
        for file in path.rglob("*.safetensors"):  # Format 1 left these private to their writer.
            with contextlib.suppress(OSError):
                file.chmod(shared)
        write_json(path / FORMAT_FILE, {"format": FORMAT_VERSION})


def home_id() -> str:
    """Tells this home's records from others' on a shared server. A copy of a home gets its own."""
    path = home()
    with lock("identity"):
        with contextlib.suppress(Damaged):
            if (known := read_record(path / "identity.json", Identity)).path == str(path):
                return known.id
        new = Identity(id=uuid.uuid4().hex, path=str(path))
        write_json(path / "identity.json", new.model_dump())
        return new.id


def lock(name: str) -> FileLock:
    return FileLock(home() / "locks" / name)


def _format_of(path: Path) -> int:
    return read_record(path / FORMAT_FILE, Marker).format
