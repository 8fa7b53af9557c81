"""From the names that people type to clusters."""

from collections.abc import Mapping

from covey.ops.class_list import MOST_CLASSES, loosely
from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError

MAX_NAME_LENGTH = 1000


def checked_name(text: str) -> str:
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"A name may have up to {MAX_NAME_LENGTH} characters. Shorten it.")
    return text.encode("utf-8", "replace").decode()  # An argument need not be valid text.


def clusters_for(
    answers: Answers, given: Mapping[str, str | None], before: Mapping[str, int]
) -> tuple[dict[str, int], dict[int, str]]:
    """By image, the cluster with the name that it was given, and the names of those clusters."""
    names = dict(answers.names)
    typed = [checked_name(name) for name in dict.fromkeys(given.values()) if name is not None]
    if not all(map(loosely, typed)):
        raise InputError("A class needs a name. Give one.")
    known = set(map(loosely, names.values()))
    new: dict[str, str] = {}
    for name in typed:
        if loosely(name) not in known:
            new.setdefault(loosely(name), name.strip())
    if new and len(known) + len(new) > MOST_CLASSES:
        raise InputError(
            f"That would make {len(known) + len(new):,} classes, and {MOST_CLASSES:,} is the "
            "limit. Check that the answers are names of classes."
        )
    if new:
        ids = answers.collection.new_cluster_ids(len(new), f"correction {len(answers.log)}")
        names |= zip(ids, new.values(), strict=True)
    first = {name: cluster for cluster, name in reversed(names.items())}
    spelled = {loosely(name): name for name in reversed(names.values())}
    clusters = {}
    for image, text in given.items():
        if text is None:
            clusters[image] = -1
            continue
        name = text if text in first else spelled[loosely(checked_name(text))]
        clusters[image] = before[image] if names.get(before[image]) == name else first[name]
    used = set(clusters.values())
    return clusters, {cluster: name for cluster, name in names.items() if cluster in used}
