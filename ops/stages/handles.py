"""What stages pass to one another: small typed handles on stored outputs, which load lazily."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from covey.ops.errors import InputError
from covey.ops.settings import SourceSettings
from covey.ops.store.collection import Collection
from covey.ops.store.files import fingerprint
from covey.ops.store.outputs import Facts, Output, is_whole
from covey.ops.store.versions import Version

if TYPE_CHECKING:
    import pandas as pd

    from covey.ops.curation.answers import Answers
    from covey.ops.curation.corrections import CorrectionLog
    from covey.ops.encoders.embedding import Encoder
    from covey.ops.encoders.vectors import Embedded
    from covey.ops.images.entries import Source


@dataclass(frozen=True)
class Origin:
    """All that led to a result in one run. An output that is reused has a new origin each time."""

    stages: dict[str, str] = field(default_factory=dict)  # Fingerprints, its own too.
    settings: dict[str, Any] = field(default_factory=dict)  # Those that had an effect.
    time: float = 0

    @classmethod
    def behind(cls, inputs: Sequence[Handle | Snapshot]) -> Origin:
        """What a stage's inputs, listed from upstream down, were made from and with."""
        stages: dict[str, str] = {}
        settings: dict[str, Any] = {}
        for handle in inputs:
            if isinstance(handle, Snapshot):
                continue
            for stage, digest in handle.origin.stages.items():
                # Any stage can do with other images, and says so if one that it needs has gone.
                if stages.setdefault(stage, digest) != digest and stage not in (
                    "images",
                    "assignments",
                ):
                    raise InputError(
                        f"{handle.folder} was made before {stage} last changed. "
                        f"Materialize everything from {stage} on."
                    )
            settings = handle.origin.settings | settings
        return cls(stages, settings)


@dataclass(frozen=True)
class Handle(Output):
    folder: ClassVar[str]
    # What a stage learned that belongs to this run, and not to the output that it may have reused.
    news: Facts = field(default_factory=dict)
    origin: Origin = Origin()

    @classmethod
    def at(cls, collection: Collection, digest: str) -> Self:
        return cls.open(collection.stage_path(cls.folder, digest))

    @classmethod
    def of(cls, collection: Collection, version: Version) -> Self:
        return cls.at(collection, version.stages[cls.folder])

    @property
    def identity(self) -> str:
        """What stands for it in the fingerprint of a stage that reads it."""
        return self.fingerprint


class Images(Handle):
    folder = "images"

    @property
    def source(self) -> Source:
        from covey.ops.images.sources import recorded_source

        return recorded_source(self.facts)

    @property
    def pictures(self) -> Pictures:
        return Pictures.open(self.path)


class Pictures(Images):
    """The same, for a stage that reads pixels and not names, so a renamed file redoes nothing."""

    @property
    def identity(self) -> str:
        return self.facts["contents"]

    def rows_of(self, ids: pd.Index) -> pd.DataFrame:
        """A file for each of `ids`, in their order."""
        from covey.ops.curation.members import are_among
        from covey.ops.images.entries import distinct

        files = distinct(self.table()).set_index("image_id", drop=False).rename_axis(None)
        if not are_among(ids, files.index).all():
            raise InputError("embeddings has images that have since gone. Materialize it too.")
        return files.loc[ids]


class Network(Handle):
    folder = "encoder"

    def load(self) -> Encoder:
        from covey.ops.encoders.embedding import Encoder

        return Encoder(self.path)


class Embeddings(Handle):
    folder = "embeddings"

    @property
    def identity(self) -> str:
        """Without its failures, which no later result depends on but the assignments."""
        return self.facts["vectors"]

    def load(self) -> Embedded:
        import pandas as pd

        from covey.ops.encoders.vectors import VectorStore

        shards = VectorStore(Path(self.facts["shards"]).name, self.facts["dimensions"])
        return shards.require(pd.Index(self.table()["image_id"]))

    def failures(self) -> dict[str, str]:
        return dict(self.table("failures").to_numpy().tolist())


class Neighbors(Handle):
    folder = "neighbors"


class Clusters(Handle):
    folder = "clusters"


class TrustedLabels(Handle):
    folder = "pseudo_labels"


class Classifier(Handle):
    folder = "classifier"


class Candidate(Handle):
    """Assignments that could be published. Publishing only points at them."""

    folder = "assignments"


class Evaluation(Handle):
    folder = "evaluation"


class Report(Handle):
    folder = "report"


@dataclass(frozen=True)
class Snapshot:
    """A collection at one moment: the version that was published, and how much people had said."""

    collection: Collection
    version: Version | None
    corrections: int
    news: Facts = field(default_factory=dict)
    origin: Origin = Origin()

    @classmethod
    def now(cls, collection: Collection) -> Snapshot:
        from covey.ops.curation.corrections import CorrectionLog

        with collection.edit_lock:
            return cls(collection, collection.published, CorrectionLog.stored_length(collection))

    @property
    def fingerprint(self) -> str:
        version = self.version and [self.version.number, self.version.stages["assignments"]]
        return fingerprint(version, self.corrections)

    identity = fingerprint

    @property
    def facts(self) -> Facts:
        return {"version": self.version and self.version.number, "corrections": self.corrections}

    def whole[Made: Handle](self, kind: type[Made]) -> Made | None:
        """One of the version's outputs, unless it is damaged."""
        if self.version is None:
            return None
        path = self.collection.stage_path(kind.folder, self.version.stages[kind.folder])
        return kind.open(path) if is_whole(path) else None

    def was_made_with(self, settings: dict[str, Any]) -> bool:
        """Whether none of `settings` that shapes a result differs from the version's."""
        if self.version is None:
            return False
        before = self.version.settings.shaping()
        shaping = settings.keys() - SourceSettings.model_fields.keys()
        return all(before.get(name) == settings[name] for name in shaping)

    @cached_property
    def log(self) -> CorrectionLog:
        from covey.ops.curation.corrections import CorrectionLog

        return CorrectionLog(self.collection, self.corrections)

    @cached_property
    def answers(self) -> Answers:
        from covey.ops.curation.answers import Answers

        version = self.version or self.collection.require_published()
        return Answers(self.collection, version, self.corrections)
