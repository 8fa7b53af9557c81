"""A version's classes in words: their names, cluster ids and phrases' vectors."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from covey.ops.class_list import loosely
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.encoders.vocabulary import PHRASE, Vocabulary
from covey.ops.store.collection import Collection
from covey.ops.store.outputs import Output

CLASSES_FILE = "classes.safetensors"

type Phrases = dict[str, list[str]]  # By name. A class with none is looked for by its name.


@dataclass(frozen=True)
class Classes:
    names: dict[int, str]
    vectors: np.ndarray  # A row for each phrase, or none if the encoder knows no words.
    class_of: np.ndarray  # Each phrase's place in `names`.

    @classmethod
    def embedded(cls, phrases: Phrases, ids: list[int], kept_in: Path | None) -> Classes:
        """Without a file to keep their vectors in, the phrases are not read."""
        names, vectors = dict(zip(ids, phrases, strict=True)), np.empty((0, 0), np.float32)
        texts = [given or [PHRASE.format(name)] for name, given in phrases.items()]
        if kept_in:
            flat = [text for some in texts for text in some]
            vectors = Vocabulary.embedded(flat, kept_in, phrase="{}").vectors
        return cls(names, vectors, np.repeat(np.arange(len(texts)), list(map(len, texts))))

    @classmethod
    def of(cls, model: Output) -> Classes | None:
        if CLASSES_FILE not in model.files:
            return None
        with safe_open(model.file(CLASSES_FILE), "numpy") as file:
            names = dict(json.loads(file.metadata()["names"]))
            return cls(names, file.get_tensor("vectors"), file.get_tensor("class_of"))

    @property
    def are_read(self) -> bool:
        return len(self.vectors) > 0

    def save(self, folder: Path) -> None:
        arrays = {"vectors": self.vectors, "class_of": self.class_of}
        save_file(arrays, folder / CLASSES_FILE, {"names": json.dumps(list(self.names.items()))})


def class_ids(collection: Collection, phrases: Phrases | None) -> list[int]:
    """A new name takes the id of a cluster which a person has named so. It keeps its id, unless a
    person gives that cluster the name of another of the classes."""
    names = list(phrases or ())
    with collection.edit_lock:
        known = collection.state.class_ids
        ids = {name: known[name] for name in names if name in known}
        if len(set(ids.values())) < len(names):
            ids = _shared_out(names, ids, CorrectionLog(collection).decisions().names)
            unused = [name for name in names if name not in ids]
            numbers = collection.new_cluster_ids(len(unused), f"classes {unused}")
            ids |= zip(unused, numbers, strict=True)
            with collection.changing_state() as state:
                state.class_ids = known | ids
    return [ids[name] for name in names]


def _shared_out(names: list[str], had: dict[str, int], given: dict[int, str]) -> dict[str, int]:
    """No id goes to two names: one that a person has `given` it goes before one that `had` it."""
    spelled = {loosely(name): name for name in names}
    ids: dict[str, int] = {}
    for cluster, text in given.items():
        name = text if text in names else spelled.get(loosely(text))
        if name and had.get(name, cluster) == cluster:
            ids.setdefault(name, cluster)
    for name, cluster in had.items():
        if cluster not in ids.values():
            ids[name] = cluster
    return ids
