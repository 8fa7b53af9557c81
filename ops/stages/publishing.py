"""Making a candidate the published version, which moves one pointer."""

import shutil
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd

from covey.ops.curation.answers import Answers, model_encoder
from covey.ops.curation.classes import Classes
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.late_corrections import clusters_to_keep
from covey.ops.curation.matching import Changes
from covey.ops.curation.meanings import load_meanings, updated_meanings
from covey.ops.curation.members import completed
from covey.ops.curation.model import REFERENCES_FILE
from covey.ops.curation.naming import own_vocabulary
from covey.ops.curation.teacher import Teacher, Teaching
from covey.ops.errors import Fault, InputError
from covey.ops.settings import Settings, SourceSettings
from covey.ops.stages.handles import Candidate, Classifier, Images, Network, Snapshot
from covey.ops.stages.store import Store, Work, stage
from covey.ops.stages.tables import save_assignments
from covey.ops.store.outputs import Facts, save_table
from covey.ops.store.versions import Version


def publish_clustering(store: Store, candidate: Candidate, settings: Settings) -> Snapshot:
    if reason := candidate.news.get("held_back"):
        raise InputError(f"The candidate was held back: {reason}. Run with retrain to publish it.")
    with store.collection.edit_lock:
        stages = candidate.origin.stages
        if published := store.collection.published:
            candidate = _with_late_corrections(
                store, candidate, Answers(store.collection, published)
            )
            is_same = candidate.fingerprint == published.stages[Candidate.folder]
            if is_same and settings.shaping() != published.settings.shaping():
                # Or the next run would take them for a change, and so skip its checks.
                store.collection.store_version(published.model_copy(update={"settings": settings}))
        return _publish(
            store, candidate, stages, outcome="clustered", model=None, settings=settings
        )


def publish_placement(store: Store, placement: Candidate, *, held_back: bool) -> Snapshot:
    """`held_back` says that it stands in for a clustering that was not safe to publish."""
    with store.collection.edit_lock:
        published = store.collection.require_published()
        is_published = placement.fingerprint == published.stages[Candidate.folder]
        if placement.news["placed_into"] != published.number and not is_published:
            raise InputError("placement is older than the published version. Materialize it too.")
        source = {name: placement.origin.settings[name] for name in SourceSettings.model_fields}
        return _publish(
            store,
            placement,
            published.stages | placement.origin.stages,
            outcome="held_back" if held_back else "placed",
            model=published.model,
            settings=published.settings.updated(source),
        )


def _publish(store: Store, candidate: Candidate, stages: dict[str, str], **fields: Any) -> Snapshot:
    collection, seen = store.collection, candidate.facts["corrections"]
    version = collection.published
    is_new = version is None or version.stages[Candidate.folder] != candidate.fingerprint
    if is_new:
        if version:
            answers = Answers(collection, version)
            after = answers.log.apply(candidate.table("members")["cluster"], seen)
            changes = Changes.between(_as_shown(answers), after)
            fields |= {
                "previous": version.number,
                "changes": asdict(changes),
                "summary": str(changes),
            }
        stages = {name: value for name, value in stages.items() if name != "evaluation"}
        stages[Candidate.folder] = candidate.fingerprint
        version = collection.publish(
            stages=stages, corrections=seen, made_by=store.made_by, **fields
        )
    assert version
    now = Snapshot.now(collection)
    news = {
        **{name: value for name, value in candidate.facts.items() if name != "corrections"},
        "is_new_version": is_new,
        "reused": not is_new,
        "changes": version.summary if is_new else "",
        "ended_names": _ended_names(now.log.decisions().names, version) if is_new else "",
    }
    return replace(now, news=news)


def _as_shown(answers: Answers) -> pd.Series:
    """Each image's cluster. If the old encoder's vectors were deleted, as it was published."""
    try:
        return answers.members["cluster"]
    except Fault:
        return answers.output.table("members")["cluster"]


def _with_late_corrections(store: Store, candidate: Candidate, answers: Answers) -> Candidate:
    seen = candidate.facts["corrections"]
    kept = clusters_to_keep(answers, completed(candidate.table("members"))["found"], seen)
    if kept.empty:
        return candidate
    collection, stages = store.collection, candidate.origin.stages
    images = Images.at(collection, stages[Images.folder])
    encoder = Network.at(collection, stages[Network.folder])
    classifier = Classifier.at(collection, stages[Classifier.folder])
    decisions = CorrectionLog(collection, seen).decisions()
    return store.once(
        keep_clusters, images, encoder, classifier, candidate, kept.to_dict(), decisions
    )


@stage(Candidate, version=2)
def keep_clusters(
    work: Work,
    images: Images,
    encoder: Network,
    classifier: Classifier,
    candidate: Candidate,
    kept: dict[str, int],
    decisions: Decisions,
) -> Facts:
    """The candidate, with some images where they were. Its model sends their like there too."""

    def with_kept(table: pd.DataFrame, column: str) -> pd.DataFrame:
        clusters = pd.Series(kept).reindex(table.index).fillna(table[column])
        return table.assign(**{column: clusters.astype("int64")})

    for name in candidate.files:
        shutil.copyfile(candidate.file(name), work.folder / name)
    save_table(with_kept(candidate.table("references"), "cluster"), work.folder / REFERENCES_FILE)
    network, before = model_encoder(encoder, classifier), completed(candidate.table("members"))
    teacher = Teacher.of(network, Classes.of(candidate), before)
    teaching = Teaching(teacher, with_kept(before, "found"), decisions)
    meanings_of = partial(updated_meanings, load_meanings(candidate), network, before["cluster"])
    return candidate.facts | save_assignments(
        work.folder, images, teaching, meanings_of, own_vocabulary(candidate)
    )


def _ended_names(names: dict[int, str], version: Version) -> str:
    changes = version.changes
    ended = [*changes.get("retired", []), *(old for old, _ in changes.get("merged", []))]
    return ", ".join(repr(names[cluster]) for cluster in ended if cluster in names)
