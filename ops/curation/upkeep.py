"""Going back to an earlier version, and deleting those no longer wanted."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from covey.ops.errors import InputError
from covey.ops.store.collection import Collection
from covey.ops.store.files import read_json, write_json

OPERATING = {"source", "schedule", "watch"}


@dataclass(frozen=True)
class Pruned:
    versions: list[int]
    megabytes: float


def rollback(collection: Collection, number: int) -> None:
    """The settings go back too, or the next scheduled run would undo the rollback."""
    with collection.run_lock, collection.changing_state() as state:
        version, current = collection.version(number), collection.settings
        assert current
        collection.store_settings(
            version.settings.model_copy(update=current.model_dump(include=OPERATING))
        )
        write_json(collection.path / "latest.json", version.stages)
        state["published"] = number


def prune(collection: Collection, keep: int) -> Pruned:
    """Corrections refer only to image and cluster ids, so no version is needed for their sake."""
    if keep < 0:
        raise InputError("--keep cannot be negative. Give 0 to keep only the published version.")
    with collection.run_lock:
        with collection.changing_state() as state:
            wanted = {state["published"], *state["versions"][::-1][:keep]}
            wanted |= {collection.version(number).model for number in wanted}
            dropped = [number for number in state["versions"] if number not in wanted]
            state["versions"] = sorted(wanted)
        # Only now, so that a crash leaves files without a version and never the reverse.
        for path in collection.path.glob("versions/*.json"):
            if path not in map(collection.version_path, wanted):
                path.unlink()
        needed = {item for version in collection.versions() for item in version.stages.items()}
        latest = read_json(collection.path / "latest.json", {})
        needed |= set(latest.items())
        freed = sum(
            _delete(path)
            for path in collection.path.glob("stages/*/*")
            if (path.parent.name, path.name) not in needed
        )
    return Pruned(dropped, freed / 1e6)


def _delete(folder: Path) -> int:
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    return size
