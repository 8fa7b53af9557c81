"""Going back to an earlier version, and deleting those no longer wanted."""

import contextlib
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from covey.ops.encoders.spec import SPEC_FILE, EncoderSpec
from covey.ops.errors import InputError
from covey.ops.images.kept_tables import kept_file
from covey.ops.settings import Settings
from covey.ops.store.collection import Collection
from covey.ops.store.files import PARTIAL, Damaged, read_json, write_json
from covey.ops.store.home import home
from covey.ops.store.outputs import MANIFEST

OPERATING = {"source", "schedule", "watch"}
ABANDONED_SECONDS = 7 * 24 * 3600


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
        state.published = number


def withdraw(
    collection: Collection, published: int | None, settings: Settings | None, kept: set[str]
) -> bool:
    """Go back to before a cancelled run, but for the settings in `kept`.

    Returns whether it had published a version.
    """
    with collection.changing_state() as state:
        current, is_new = collection.settings, state.published != published
        if settings and current:
            settings = settings.updated(current.model_dump(include=kept))
        collection.store_settings(settings)
        if is_new:
            state.versions = [number for number in state.versions if number != state.published]
            state.published = published
    return is_new


def prune(collection: Collection, keep: int) -> Pruned:
    """Corrections refer only to image and cluster ids, so no version is needed for their sake."""
    if keep < 0:
        raise InputError("--keep cannot be negative. Give 0 to keep only the published version.")
    with collection.run_lock:
        # Nothing is written until files have been deleted, since the disk may be full.
        with collection.edit_lock:
            numbers = collection.state.versions
            wanted = {collection.require_published().number, *numbers[::-1][:keep]}
            wanted |= {collection.version(number).model for number in wanted}
            dropped = [number for number in numbers if number not in wanted]
            for number in dropped:
                collection.drop_version(number)
        needed = {item for version in collection.versions() for item in version.stages.items()}
        in_use, lent = _encoders_in_use(), {path for *_, path in lent_files(collection)}
        freed = sum(
            delete_path(path)
            for path in collection.path.glob("stages/*/*")
            if ((path.parent.name, path.name) not in needed or path.parent.name == "report")
            and path.resolve() not in lent
        )
        # A published encoder's vectors are a cache for any collection. A trained one's are not.
        orphans = in_use - _encoders_in_use() - encoders_of(home().glob(f"encoders/*/{SPEC_FILE}"))
        freed += sum(delete_path(home() / "vectors" / orphan) for orphan in orphans)
        freed += sum(map(delete_path, collection.scratch.glob(f"{PARTIAL}*")))
        freed += sum(map(delete_path, _abandoned(collection)))
        freed += sum(
            delete_path(path) for path in _unused_tables(collection) if path.resolve() not in lent
        )
        collection.forget_dropped_versions()
        _drop_contact_sheets(collection)
    return Pruned(dropped, freed / 1e6)


def lent_files(collection: Collection) -> Iterator[tuple[Collection, str, Path]]:
    """Each other collection's setting that names its table, or an encoder that it trained."""
    for other in Collection.all():
        with contextlib.suppress(Damaged):
            for setting in ("source", "encoder") if other.name != collection.name else ():
                named = getattr(other.settings, setting)
                path = kept_file(named) or Path(named)
                if path.is_absolute() and path.resolve().is_relative_to(collection.path):
                    yield other, setting, path.resolve()


def _encoders_in_use() -> set[str]:
    return encoders_of(home().glob(f"collections/*/stages/*/*/{SPEC_FILE}"))


def encoders_of(spec_files: Iterable[Path]) -> set[str]:
    found = set()
    for path in spec_files:
        with contextlib.suppress(OSError, ValueError):  # Damaged, or being replaced.
            found.add(EncoderSpec.load(path.parent).fingerprint)
    return found


def _unused_tables(collection: Collection) -> list[Path]:
    settings = [collection.settings, *(version.settings for version in collection.versions())]
    used = {some.source.rpartition("/")[2] for some in settings if some}
    return [path for path in collection.tables.glob("*") if path.stem not in used]


def _abandoned(collection: Collection) -> list[Path]:
    """What killed processes left, once it is too old to be anyone's work in progress."""
    paths = [*home().glob(f"vectors/*/{PARTIAL}*"), *collection.scratch.glob("*")]
    return [path for path in paths if path.stat().st_mtime < time.time() - ABANDONED_SECONDS]


def _drop_contact_sheets(collection: Collection) -> None:
    """Format 1 kept these in stage outputs, where they would outlast the photos that they show."""
    for sheet in collection.path.glob("stages/*/*/contact_sheet.jpg"):
        with contextlib.suppress(Damaged):
            if manifest := read_json(sheet.with_name(MANIFEST)):
                manifest["files"].pop(sheet.name, None)
                write_json(sheet.with_name(MANIFEST), manifest)
        sheet.unlink()


def delete_path(path: Path) -> int:
    size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return size
