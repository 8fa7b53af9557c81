"""Making a damaged published version whole, before a run builds on it."""

from contextlib import suppress

from covey.ops.encoders.embedding import Encoder
from covey.ops.errors import Fault
from covey.ops.stages.run import Run
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import is_whole
from covey.ops.store.versions import Version


def repair_published(run: Run) -> list[int]:
    """Returns the versions that are past repair. The newest whole one is then published."""
    collection, published = run.collection, run.collection.published
    if published is None or _is_usable(collection, published):
        return []
    model = collection.version(published.model)
    if not _is_whole(collection, model):
        from covey.ops.stages.assignments import clustered

        # Its ids live on in its classifier, from which its tables and model follow.
        collection.latest = model.stages
        again = Run(collection, model.settings, made_by=model.made_by)
        with suppress(Fault):
            if is_whole(again.input("encoder").path):
                Encoder(again.input("encoder").path).embed_new(
                    run.source, again.input("images").table()
                )
            clustered(again)
    lost = [
        version.number for version in collection.versions() if not _is_usable(collection, version)
    ]
    with collection.changing_state() as state:
        state["versions"] = [number for number in state["versions"] if number not in lost]
        if published.number in lost:
            state["published"] = max(state["versions"], default=None)
    return lost


def _is_usable(collection: Collection, version: Version) -> bool:
    has_own_model = version.model == version.number
    return _is_whole(collection, version) and (
        has_own_model or _is_whole(collection, collection.version(version.model))
    )


def _is_whole(collection: Collection, version: Version) -> bool:
    return is_whole(collection.stage_path("assignments", version.stages["assignments"]))
