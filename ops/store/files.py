"""Fingerprints, and writing files so that a reader sees all of one or none."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from covey.ops.errors import Fault

PARTIAL = ".partial-"
LARGE_BYTES = 2**22
CLOCK_TICK_SECONDS = 2  # On the coarsest file systems, two writes this close have one time.


class Damaged(Fault):
    def __init__(self, path: Path, remedy: str = "Restore it from a backup.") -> None:
        super().__init__(f"{path} is damaged or missing. {remedy}")


def fingerprint(*parts: object) -> str:
    """32 hex digits, short enough for an MLflow digest, that stand for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """A run checks its encoder several times, so a large file is read again only if it changed."""
    status = path.stat()
    if status.st_size < LARGE_BYTES or not (stamp := settled_stamp(status)):
        return _digest(path)
    return _kept_digest(path, *stamp)


def settled_stamp(status: os.stat_result) -> tuple[int, ...] | None:
    """What any later write will change. None so soon after a write that the next might not."""
    if time.time() - max(status.st_mtime, status.st_ctime) <= CLOCK_TICK_SECONDS:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=64)
def _kept_digest(path: Path, *_stamp: int) -> str:
    return _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def partial_name(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")


def seal(path: Path, usual_mode: int) -> None:
    """Make a written file ready to be renamed into place."""
    if path.stat().st_mode != usual_mode:  # safetensors makes its files private to their writer.
        path.chmod(usual_mode)
    with path.open("rb+") as file:  # Or a power cut can keep the rename and lose the contents.
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        partial.touch()
        usual_mode = partial.stat().st_mode
        yield partial
        seal(partial, usual_mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path, default: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default
    except ValueError as error:
        raise Damaged(path) from error


def read_record[Record: BaseModel](path: Path, kind: type[Record]) -> Record:
    """A JSON file that must exist."""
    try:
        return kind.model_validate(read_json(path))
    except ValueError as error:
        raise Damaged(path) from error
