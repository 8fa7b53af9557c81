"""What is slow to make and the same for every home. It is kept once for the user."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from covey.ops.store.outputs import Facts, Output, build_once

type Make = Callable[[Path], Facts]
# In a container the user's own folder is often read-only, or there is none.
NO_CACHE = (OSError, RuntimeError)


def cache_path(place: Path) -> Path:
    root = Path(os.environ.get("COVEY_CACHE") or user_cache_path("covey"))
    return (root.expanduser() / place).resolve()


def is_cached_at(place: Path, root: Path) -> bool:
    with suppress(*NO_CACHE):
        return cache_path(place) == (root / place).resolve()
    return False


def through_cache(place: Path, make: Make, folder: Path) -> Facts:
    """Fill `folder` as `make` would."""
    with suppress(*NO_CACHE):
        ready = built_in_turn(cache_path(place), make)
        for name in ready.files:
            (ready.path / name).copy_into(folder)
        return ready.facts
    return make(folder)


def built_in_turn(path: Path, make: Make) -> Output:
    with FileLock(path.with_suffix(".lock")):
        return build_once(path, make)
