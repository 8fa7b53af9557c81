"""Making corrections. Each is checked against today's answers, under the edit lock."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.curation.corrections import Correction
from covey.ops.errors import InputError
from covey.ops.store.collection import Collection

MAX_NAME_LENGTH = 1000
REMEMBERED = 200


def rename(collection: Collection, cluster: int | str, text: str) -> Correction:
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"A name may have up to {MAX_NAME_LENGTH} characters. Shorten it.")
    name = text.encode("utf-8", "replace").decode()  # An argument need not be valid text.
    with _editing(collection) as answers:
        found = answers.find_cluster(cluster)
        return _record(
            answers, kind="rename", cluster=found, name=name, staying=_some_of(answers, found)
        )


def merge(collection: Collection, clusters: Iterable[int | str]) -> Correction:
    with _editing(collection) as answers:
        found = list(dict.fromkeys(map(answers.find_cluster, clusters)))
        if len(found) < 2:
            raise InputError("Merging needs two or more different clusters. Name them.")
        current = answers.members["cluster"]
        before = current[current.isin(found[1:])].to_dict()
        return _record(
            answers,
            kind="merge",
            cluster=found[0],
            sources=found[1:],
            before=before,
            staying=_some_of(answers, found[0]),
        )


def split(collection: Collection, cluster: int | str) -> Correction:
    with _editing(collection) as answers:
        source = answers.find_cluster(cluster)
        current = answers.members["cluster"]
        leaving = _smaller_part(answers, current.index[current == source])
        if leaving.empty:
            raise InputError(f"Cluster {source} is one picture, so it cannot be split.")
        (new,) = collection.new_cluster_ids(1, f"correction {len(answers.log)}")
        before = dict.fromkeys(leaving, source)
        return _record(
            answers,
            kind="split",
            cluster=new,
            sources=[source],
            before=before,
            staying=_some_of(answers, source),
        )


def move(collection: Collection, image_ids: Iterable[str], to: int | str) -> Correction:
    with _editing(collection) as answers:
        target, members = answers.find_cluster(to), answers.members
        current = members["cluster"][members["reason"].isna()].reindex(list(set(image_ids)))
        if current.empty or current.isna().any():
            raise InputError(f"Only readable images of {collection.name} can be moved. Name some.")
        left = members["cluster"].value_counts().sub(current.value_counts(), fill_value=0)
        emptied = [int(cluster) for cluster in left.index[left == 0] if cluster != -1]
        return _record(
            answers,
            kind="move",
            cluster=target,
            sources=emptied,
            before=current.sort_index().to_dict(),
            confidences=members["confidence"][current.index].to_dict(),
        )


def undo(collection: Collection) -> Correction:
    """Returns the correction that was taken back."""
    with _editing(collection) as answers:
        in_force = answers.log.in_force()
        if not in_force:
            raise InputError(f"{collection.name} has no correction to undo.")
        _record(answers, kind="undo", undoes=max(in_force))
        return in_force[max(in_force)]


@contextmanager
def _editing(collection: Collection) -> Iterator[Answers]:
    with collection.edit_lock:
        yield Answers(collection)


def _record(answers: Answers, **fields: object) -> Correction:
    correction = Correction.model_validate(fields)
    answers.log.append(correction)
    return correction


def _some_of(answers: Answers, cluster: int) -> list[str]:
    """Enough members to know the cluster again. Ids are hashes, so the first are a fair sample."""
    clusters = answers.members["cluster"]
    return clusters.index[clusters == cluster][:REMEMBERED].tolist()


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
