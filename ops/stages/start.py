"""Starting a run: which settings it has, and sole use of its collection."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from covey.ops.errors import InputError
from covey.ops.settings import (
    SHAPING_NAMES,
    TRAINED_ENCODERS,
    ClusterSettings,
    Settings,
    as_choice,
    flattened,
    is_local,
    validated,
)
from covey.ops.store.collection import Collection
from covey.ops.store.files import PARTIAL
from covey.ops.store.urls import is_url

TRAINING_ONLY = ("start_from", "epochs")
WHEN_IT_COUNTS = {
    **dict.fromkeys(
        ("keep_color", "keep_orientation"),
        "a network is trained on pixels, as with --encoder simclr or --preset best",
    ),
    **dict.fromkeys(("network", "sobel"), "an encoder is trained from scratch"),
    "epochs": "the encoder is simclr, swav, sela or deepcluster",
    "image_size": "the encoder is not a folder",
    "preset": "DINOv2 chooses its image size, or a network is trained",
    "sizes": "the method is scan",
    "ray_gpus": "ray_address is set",
}


def updated_settings(stored: Settings | None, changes: Mapping[str, Any]) -> Settings:
    """The stored settings with `changes`, and with paths that hold from any working folder."""
    values = stored.model_dump() if stored else {}
    chosen = as_choice(changes.get("encoder"), TRAINED_ENCODERS)
    if "encoder" in changes and chosen not in TRAINED_ENCODERS:
        values = {name: value for name, value in values.items() if name not in TRAINING_ONLY}
    if chosen == "scratch":
        values.pop("start_from", None)
    values = {name: value for name, value in {**values, **changes}.items() if value is not None}
    if changes.get("source") is not None:
        from covey.ops.images.sources import location_of

        values["source"] = location_of(str(changes["source"]))
    if is_local(encoder := str(changes.get("encoder", ""))):
        values["encoder"] = os.path.abspath(os.path.expanduser(encoder))
    return validated(values)


def idle_settings(settings: Settings, given: Mapping[str, Any]) -> list[str]:
    """A warning for each setting that a run was given and that changes nothing."""
    from covey.ops.images.sources import open_source

    usual = flattened(validated({"source": ""}).model_dump())
    chosen = flattened(settings.model_dump(include=set(given)))
    used, why = settings.shaping(), WHEN_IT_COUNTS
    # A bucket is not asked, since a run on an unchanged one must fetch nothing.
    if not is_url(settings.source) and open_source(settings).holds_vectors:
        retraining = {"retraining": None, f"tuning.{settings.retraining}": None}
        used = settings.only(ClusterSettings).in_effect() | retraining
        why = dict.fromkeys((*why.keys() - {"sizes"}, "ray_address"), "the source holds images")
    idle = [name for name in chosen if name.partition(".")[0] in SHAPING_NAMES and name not in used]
    idle += [name for name in chosen if name == "ray_address" and name in why]
    idle += [name for name in chosen if name == "ray_gpus" and not settings.ray_address]
    return [
        f"{name} has no effect here. It counts when {why.get(name, 'its method is the one used')}."
        for name in idle
        if chosen[name] != usual.get(name, {})
    ]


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
