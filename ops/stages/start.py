"""Starting a run: which settings it has, and sole use of its collection."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from covey.ops.encoders.choice import is_local
from covey.ops.errors import InputError
from covey.ops.settings import TRAINED_ENCODERS, Settings, as_choice, validated
from covey.ops.store.collection import Collection
from covey.ops.store.files import PARTIAL

TRAINING_ONLY = ("start_from", "epochs")


def updated_settings(collection: Collection, changes: Mapping[str, Any]) -> Settings:
    """The stored settings with `changes`, and with paths that hold from any working folder."""
    stored = collection.settings
    values = stored.model_dump() if stored else {}
    chosen = as_choice(changes.get("encoder"), TRAINED_ENCODERS)
    if "encoder" in changes and chosen not in TRAINED_ENCODERS:
        values = {name: value for name, value in values.items() if name not in TRAINING_ONLY}
    if chosen == "scratch":
        values.pop("start_from", None)
    values = {name: value for name, value in {**values, **changes}.items() if value is not None}
    if changes.get("source") is not None:
        from covey.ops.images.sources import open_source

        values["source"] = open_source(str(changes["source"])).location
    if is_local(encoder := str(changes.get("encoder", ""))):
        values["encoder"] = os.path.abspath(os.path.expanduser(encoder))
    return validated(values)


@contextmanager
def sole_use(collection: Collection, on_wait: Callable[[str], object]) -> Iterator[None]:
    """The system releases the lock if its holder dies, whose half-written files then go."""
    if collection.is_running:
        on_wait(f"Waiting for another run of {collection.name} to end.")
    with collection.run_lock:
        leftovers = [
            *collection.path.glob(f"stages/*/{PARTIAL}*"),
            *collection.scratch.glob(f"{PARTIAL}*"),
        ]
        for leftover in leftovers:
            if leftover.is_dir():
                shutil.rmtree(leftover, ignore_errors=True)
            else:
                leftover.unlink()
        yield


def refuse_other_source(collection: Collection, source: str) -> None:
    """For a name that the user did not choose: two folders may well both be called photos."""
    stored = collection.settings
    if stored and stored.source != source:
        raise InputError(
            f"The name {collection.name!r} belongs to {stored.source}. Choose another with --name."
        )
