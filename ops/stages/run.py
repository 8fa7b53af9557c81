"""What every stage is given: the collection, its settings, and the earlier stages' outputs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from covey.ops.errors import InputError
from covey.ops.settings import Settings
from covey.ops.store.collection import Collection
from covey.ops.store.files import fingerprint
from covey.ops.store.outputs import Facts, Output, build_once

if TYPE_CHECKING:
    import pandas as pd

    from covey.ops.clustering.neighborhood import Neighborhood
    from covey.ops.images.entries import Source

STAGES = (
    "images",
    "encoder",
    "embeddings",
    "neighbors",
    "clusters",
    "pseudo_labels",
    "classifier",
    "assignments",
    "report",
)
CURVES_FILE = "curves.json"


@dataclass
class Run:
    collection: Collection
    settings: Settings
    retrain: bool = False
    allow_shrink: bool = False
    place_only: bool = False
    made_by: dict[str, str] = field(default_factory=dict)
    # What a stage learned that belongs to this run, not to the output that it may have reused.
    news: Facts = field(default_factory=dict)
    inputs: dict[str, Output] = field(default_factory=dict)  # What the current stage has read.
    # By the digest of their vectors. Five stages need one, and it is slow to load.
    neighborhoods: dict[str, tuple[Neighborhood, pd.Index]] = field(default_factory=dict)

    def begin_stage(self, made_by: dict[str, str]) -> None:
        self.made_by, self.news, self.inputs = made_by, {}, {}

    @cached_property
    def source(self) -> Source:
        from covey.ops.images.sources import open_source

        return open_source(self.settings.source)

    @property
    def latest(self) -> dict[str, str]:
        return self.collection.latest

    def input(self, stage: str) -> Output:
        if stage not in self.latest:
            raise InputError(
                f"{self.collection.name} has no current {stage}. Materialize that asset first."
            )
        self.inputs[stage] = Output.open(self.collection.stage_path(stage, self.latest[stage]))
        return self.inputs[stage]

    def build(self, stage: str, key: list[object], make: Callable[[Path], Facts]) -> Output:
        """The output for `key`, which lists the stage's code version, inputs and settings."""
        return self.build_at(stage, fingerprint(stage, key), make)

    def build_at(self, stage: str, digest: str, make: Callable[[Path], Facts]) -> Output:
        output = build_once(self.collection.stage_path(stage, digest), make, self.made_by)
        latest = self.latest
        if latest.get(stage) != digest:
            earlier = STAGES[: STAGES.index(stage)]
            kept = {name: value for name, value in latest.items() if name in earlier}
            self.collection.latest = {**kept, stage: digest}
        return output

    def checkpoint(self, key: list[object]) -> Path:
        return self.collection.scratch / f"{fingerprint(key)}.safetensors"


def table_digest(table: pd.DataFrame) -> str:
    """Stands for every value of a table, in order."""
    digest = hashlib.sha256()
    for name in table:
        digest.update(repr((name, table[name].tolist())).encode())
    return digest.hexdigest()[:32]
