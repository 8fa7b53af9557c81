"""Deleting a collection's folder, and the stored vectors that no other collection uses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import Timeout

from covey.ops.curation.upkeep import delete_path, encoders_of, lent_files
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.encoders.vectors import VectorStore
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection
from covey.ops.store.files import PARTIAL, partial_name
from covey.ops.store.home import home, lock

UNREADABLE = (OSError, KeyError, UnicodeDecodeError, pa.ArrowException)


@dataclass
class Deletion:
    """What is to go with a collection."""

    collection: Collection
    whole: list[Path] = field(default_factory=list)
    thinned: dict[Path, pa.ChunkedArray] = field(default_factory=dict)  # Which rows stay.

    def carry_out(self) -> float:
        """Returns the megabytes freed. The folder goes last: it says which vectors were its own."""
        freed = sum(map(delete_path, self.whole))
        freed += sum(_thin(shard, kept) for shard, kept in self.thinned.items())
        hidden = partial_name(self.collection.path)
        with self.collection.edit_lock, lock(f"{self.collection.name}.report"):
            self.collection.path.rename(hidden)
        freed += sum(map(delete_path, list(hidden.parent.glob(f"{PARTIAL}*"))))
        return freed / 1e6


@contextmanager
def planned(collection: Collection) -> Iterator[Deletion]:
    """No run starts meanwhile, of this collection or of one that shares a shard with it."""
    with lock("deleting"), ExitStack() as held:
        held.enter_context(_idle(collection))
        deletion, own = Deletion(collection), _image_ids(collection)[0]
        others = [other for other in _with_folders() if other.name != collection.name]
        _refuse_lent_files(collection)
        encoders = {other: _encoders(other) for other in others}
        ids = {other: _image_ids(other) for other in others}
        trained = _encoders(collection) - encoders_of(home().glob(f"encoders/*/{SPEC_FILE}"))
        for folder in home().glob("vectors/*"):
            users = [other for other in others if folder.name in encoders[other]]
            if not all(ids[user][1] for user in users):
                continue  # A damaged collection may need any of them.
            if not users and folder.name in trained:
                deletion.whole.append(folder)
                continue
            used = _joined([ids[user][0] for user in users])
            thinned_before = len(deletion.thinned)
            _plan_shards(deletion, folder, own.filter(pc.invert(pc.is_in(own, used))))
            for user in users if len(deletion.thinned) > thinned_before else ():
                held.enter_context(_idle(user))
        yield deletion


def _refuse_lent_files(collection: Collection) -> None:
    for other, setting, _ in lent_files(collection):
        raise InputError(
            f"The {setting} of {other.name} is kept in {collection.name}'s folder. "
            f"Delete {other.name} first, or give it another {setting}."
        )


def _plan_shards(deletion: Deletion, folder: Path, unused: pa.ChunkedArray) -> None:
    shards = {}
    for shard in folder.glob("shard-*.parquet") if len(unused) else ():
        with suppress(*UNREADABLE):
            shards[shard] = _ids_in(shard)
    kept, start = pc.invert(pc.is_in(_joined(list(shards.values())), unused)), 0
    for shard, ids in shards.items():
        rows, start = kept.slice(start, len(ids)), start + len(ids)
        if not pc.any(rows).as_py():
            deletion.whole.append(shard)
        elif not pc.all(rows).as_py():
            deletion.thinned[shard] = rows


def _thin(shard: Path, kept: pa.ChunkedArray) -> int:
    """Under a new name, since a reader may hold the old one's row numbers."""
    try:
        rest = pq.ParquetFile(shard, page_checksum_verification=True).read().filter(kept)
    except UNREADABLE:  # It is of no use to anyone.
        return delete_path(shard)
    VectorStore(shard.parent.name, 0).append_table(rest)
    return round(delete_path(shard) * (1 - pc.mean(kept).as_py()))


@contextmanager
def _idle(collection: Collection) -> Iterator[None]:
    try:
        acquired = collection.run_lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{collection.name} is running. Delete once it has ended.") from None
    with acquired:
        yield


def _with_folders() -> list[Collection]:
    """Also those whose first run has not published yet."""
    found = []
    for folder in home().glob("collections/*/"):
        with suppress(InputError):
            found.append(Collection(folder.name))
    return found


def _encoders(collection: Collection) -> set[str]:
    return encoders_of(collection.path.glob(f"stages/*/*/{SPEC_FILE}"))


def _image_ids(collection: Collection) -> tuple[pa.ChunkedArray, bool]:
    """Of every version that it has, and whether all of those could be read."""
    found, is_whole = [], True
    for table in collection.path.glob("stages/images/[!.]*/images.parquet"):
        try:
            found.append(_ids_in(table))
        except UNREADABLE:
            is_whole = False
    return pa.chunked_array([pc.unique(_joined(found))]), is_whole


def _ids_in(table: Path) -> pa.ChunkedArray:
    return pq.read_table(table, columns=["image_id"])["image_id"].cast(pa.string())


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
