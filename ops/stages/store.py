"""Running a stage once for each set of arguments, and finding its output the next time."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate

from pydantic import BaseModel

from covey.ops.encoders.machine import HERE, Machine
from covey.ops.stages.handles import Handle
from covey.ops.store.collection import Collection
from covey.ops.store.files import fingerprint
from covey.ops.store.outputs import Facts, build_once

if TYPE_CHECKING:
    import pandas as pd

CURVES_FILE = "curves.json"


@dataclass(frozen=True)
class Work:
    """Where a stage works. Nothing here may change its result."""

    folder: Path  # Empty. It becomes the output.
    checkpoint: Path  # Outlives an attempt that is stopped.
    caches: Path  # For files that only save time.
    machine: Machine
    new_cluster_ids: Callable[[int], list[int]]


@dataclass(frozen=True)
class Stage[**Arguments, Made: Handle]:
    make: Callable[Concatenate[Work, Arguments], Facts]
    made: type[Made]
    version: int

    def fingerprint(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> str:
        return digest(self.make.__name__, self.version, arguments, named)


def stage[**Arguments, Made: Handle](
    made: type[Made], version: int
) -> Callable[[Callable[Concatenate[Work, Arguments], Facts]], Stage[Arguments, Made]]:
    """For a function that fills a folder from its arguments alone, and returns facts about it.

    Raise `version` whenever the same arguments would give another result.
    """
    return lambda make: Stage(make, made, version)


@dataclass(frozen=True)
class Store:
    """One collection's stage outputs. The caller holds its run lock."""

    collection: Collection
    machine: Machine = HERE
    made_by: dict[str, str] = field(default_factory=dict)

    def once[**Arguments, Made: Handle](
        self, stage: Stage[Arguments, Made], *arguments: Arguments.args, **named: Arguments.kwargs
    ) -> Made:
        return self.once_at(stage.fingerprint(*arguments, **named), stage, *arguments, **named)

    def once_at[**Arguments, Made: Handle](
        self,
        name: str,
        stage: Stage[Arguments, Made],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Made:
        """Under a fingerprint that a published version gave it, in order to repair that version."""
        collection = self.collection

        def make(folder: Path) -> Facts:
            checkpoint = collection.scratch / f"{name}.safetensors"
            work = Work(
                folder,
                checkpoint,
                collection.path,
                self.machine,
                lambda count: collection.new_cluster_ids(count, name),
            )
            return stage.make(work, *arguments, **named)

        output = build_once(collection.stage_path(stage.made.folder, name), make, self.made_by)
        for checkpoint in collection.scratch.glob(f"{name}*"):  # Each phase of training has one.
            checkpoint.unlink()
        return stage.made(**vars(output))


def digest(*values: Any) -> str:
    """A value of a kind that is not known here is an error, so none can go uncounted."""
    return fingerprint(_plain(values))


def _plain(value: Any) -> Any:
    match value:
        case None | str() | int() | float():
            return value
        case list() | tuple():
            return list(map(_plain, value))
        case set() | frozenset():
            return sorted(value)
        case dict():
            return {str(name): _plain(entry) for name, entry in value.items()}
        case BaseModel():
            return value.model_dump(mode="json")
    if hasattr(value, "identity"):
        return value.identity
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    return _table_digest(value)


def _table_digest(table: pd.DataFrame) -> str:
    hashed = hashlib.sha256()
    for name in table.columns:
        hashed.update(repr((name, table[name].tolist())).encode())
    return hashed.hexdigest()
