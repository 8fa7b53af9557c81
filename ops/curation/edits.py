"""Making corrections. Each is checked against today's answers, under the edit lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from covey.ops.curation.accuracy import check_of
from covey.ops.curation.answers import Answers, current_answers
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.log_entry import Correction
from covey.ops.curation.spelling import checked_name, clusters_for
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection

REMEMBERED = 200
# Each teaches as much as an answer. With 50, splitting a class that three answers had made doubled
# or trebled it, at the cost of all others.
EXAMPLES = 2


def rename(collection: Collection, cluster: int | str, text: str) -> Correction:
    name = checked_name(text)
    with _editing(collection) as answers:
        found = answers.find_cluster(cluster)
        # Images that answers have taken from it must not come back for its having a name.
        is_partial = (
            answers.is_taught and found not in _classes(answers) and _has_lost(answers, found)
        )
        return _record(
            answers,
            kind="rename",
            cluster=found,
            name=name,
            staying=_some_of(answers.found, found),
            examples=_examples(_images_in(answers.members, found), found) if is_partial else {},
        )


def merge(collection: Collection, clusters: Iterable[int | str]) -> Correction:
    with _editing(collection) as answers:
        found = list(dict.fromkeys(map(answers.find_cluster, clusters)))
        if len(found) < 2:
            raise InputError("Merging needs two or more different clusters. Name them.")
        current = answers.found["cluster"]
        absorbed = current.iloc[np.flatnonzero(np.isin(current.to_numpy(), found[1:]))]
        return _record(
            answers,
            kind="merge",
            cluster=found[0],
            sources=found[1:],
            before=dict(zip(absorbed.index.tolist(), absorbed.tolist(), strict=True)),
            staying=_some_of(answers.found, found[0]),
            names={
                cluster: answers.names[cluster] for cluster in found if cluster in answers.names
            },
        )


def split(collection: Collection, cluster: int | str) -> Correction:
    with _editing(collection) as answers:
        source = answers.find_cluster(cluster)
        images = _images_in(answers.members, source)
        leaving = _smaller_part(answers, images) if len(images) else images
        if leaving.empty:
            raise InputError(f"Cluster {source} is one picture, so it cannot be split.")
        (new,) = collection.new_cluster_ids(1, f"correction {len(answers.log)}")
        examples = _examples(leaving, new) | _examples(images.difference(leaving), source)
        return _record(
            answers,
            kind="split",
            cluster=new,
            sources=[source],
            before=dict.fromkeys(leaving, source),
            staying=_some_of(answers.found, source),
            examples=examples if source in _classes(answers) else {},
        )


def move(collection: Collection, image_ids: Iterable[str], to: int | str) -> Correction:
    with _editing(collection) as answers:
        target, ids = answers.find_cluster(to), _readable(answers, image_ids, "moved")
        if target in _classes(answers):
            return _record(
                answers,
                kind="move",
                cluster=target,
                before=answers.members["cluster"][ids].to_dict(),
                answers=dict.fromkeys(ids, target),
                names={target: answers.names[target]} if target in answers.names else {},
            )
        members = answers.found
        current = members["cluster"][ids]
        left = members["cluster"].value_counts().sub(current.value_counts(), fill_value=0)
        return _record(
            answers,
            kind="move",
            cluster=target,
            sources=[int(cluster) for cluster in left.index[left == 0] if cluster != -1],
            before=current.to_dict(),
            confidences=members["confidence"][ids].to_dict(),
        )


def answer(collection: Collection, given: Mapping[str, str | None]) -> Correction:
    """By image id, a class's name, or None for none of them. A new name makes a class."""
    with _editing(collection) as answers:
        ids = _readable(answers, given, "answered")
        before = answers.members["cluster"][ids].to_dict()
        clusters, names = clusters_for(answers, given, before)
        check = check_of(answers, ids)
        return _record(
            answers, kind="answer", before=before, answers=clusters, names=names, check=check
        )


def exclude(collection: Collection, image_ids: Iterable[str]) -> Correction:
    return _mark(collection, image_ids, "exclude")


def include(collection: Collection, image_ids: Iterable[str]) -> Correction:
    """Images that were excluded."""
    return _mark(collection, image_ids, "include")


def keep_apart(collection: Collection, one: int | str, other: int | str) -> Correction:
    """The page stops asking whether they are the same."""
    with _editing(collection) as answers:
        first, second = map(answers.find_cluster, (one, other))
        if first == second:
            raise InputError("A cluster cannot differ from itself. Name two.")
        return _record(answers, kind="apart", cluster=first, sources=[second])


def undo(collection: Collection) -> Correction:
    """Returns the correction that was taken back."""
    with _editing(collection) as answers:
        in_force = answers.log.in_force()
        if not in_force:
            raise InputError(f"{collection.name} has no correction to undo.")
        _record(answers, kind="undo", undoes=max(in_force))
        return in_force[max(in_force)]


def redo(collection: Collection) -> Correction:
    """Bring back what the last undo took back."""
    with _editing(collection) as answers:
        if (undone := answers.redoable) is None:
            raise InputError(f"{collection.name} has no correction to redo.")
        return _record(answers, **{**undone.model_dump(exclude={"created"}), "is_redone": True})


def _mark(collection: Collection, image_ids: Iterable[str], kind: str) -> Correction:
    with _editing(collection) as answers:
        ids = _readable(answers, image_ids, f"{kind}d")
        return _record(answers, kind=kind, before=answers.members["cluster"][ids].to_dict())


@contextmanager
def _editing(collection: Collection) -> Iterator[Answers]:
    with collection.edit_lock:
        yield current_answers(collection)


def _record(answers: Answers, /, **fields: object) -> Correction:
    correction = Correction.model_validate(fields)
    CorrectionLog(answers.collection, len(answers.log)).append(correction)
    return correction


def _readable(answers: Answers, image_ids: Iterable[str], done: str) -> pd.Index:
    ids = pd.Index(sorted(set(image_ids)), dtype="str")
    rows = answers.found.index.get_indexer(ids)
    if ids.empty or (rows < 0).any() or answers.found["reason"].iloc[rows].notna().any():
        raise InputError(
            f"Only readable images of {answers.collection.name} can be {done}. Name some."
        )
    return ids


def _classes(answers: Answers) -> set[int]:
    """The clusters whose images follow from words and answers."""
    lesson = answers.teaching.lesson if answers.is_taught else None
    in_words = {*answers.classes.names} if answers.classes else set()
    return in_words | set(lesson.said.clusters.tolist() if lesson else ())


def _has_lost(answers: Answers, cluster: int) -> bool:
    members = answers.members[~answers.members["is_decided"]]
    return bool(((members["found"] == cluster) & (members["cluster"] != cluster)).any())


def _images_in(members: pd.DataFrame, cluster: int) -> pd.Index:
    """Ids are hashes, so the first are a fair sample."""
    return members.index[members["cluster"] == cluster]


def _some_of(members: pd.DataFrame, cluster: int) -> list[str]:
    """Enough to know the cluster again."""
    return _images_in(members, cluster)[:REMEMBERED].tolist()


def _examples(ids: pd.Index, cluster: int) -> dict[str, int]:
    return dict.fromkeys(ids[:EXAMPLES], cluster)


def _smaller_part(answers: Answers, ids: pd.Index) -> pd.Index:
    """Cluster the members on their own, so that what tells them apart is what counts."""
    from covey.ops.clustering.levels import halves
    from covey.ops.clustering.neighborhood import Neighborhood

    copied = ids.get_indexer(answers.members.loc[ids, "near_copy_of"])
    originals = np.where(copied < 0, np.arange(len(ids)), copied)
    neighborhood = Neighborhood.of(answers.encoder.stored(ids).vectors, originals)
    if len(neighborhood) < 2:
        return ids[:0]
    parts = halves(neighborhood)[neighborhood.node_of]
    return ids[parts == int(2 * parts.sum() <= len(parts))]
