"""Making a damaged published version whole, before a run builds on it."""

from covey.ops.stages.run import Run
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import is_whole
from covey.ops.store.versions import Version


def repair_published(collection: Collection) -> None:
    """Its ids live on in its classifier, from which its tables and model follow."""
    if (published := collection.published) is None:
        return
    model = collection.version(published.model)
    if not _is_whole(collection, model):
        from covey.ops.stages.assignments import clustered

        collection.latest = model.stages
        clustered(Run(collection, model.settings, made_by=model.made_by))
    if not _is_whole(collection, published):  # It only placed images, which this run does again.
        with collection.changing_state() as state:
            state["versions"].remove(published.number)
            state["published"] = model.number


def _is_whole(collection: Collection, version: Version) -> bool:
    return is_whole(collection.stage_path("assignments", version.stages["assignments"]))
