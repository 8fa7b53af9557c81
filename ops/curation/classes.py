"""A version's classes in words: their names, cluster ids and phrases' vectors."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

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
    """A name keeps its id for good. It takes that of a cluster which a person has named so."""
    names = list(phrases or ())
    with collection.edit_lock:
        if new := [name for name in names if name not in collection.state.class_ids]:
            ids = {name: at for at, name in CorrectionLog(collection).decisions().names.items()}
            unused = [name for name in new if name not in ids]
            numbers = collection.new_cluster_ids(len(unused), f"classes {unused}")
            ids |= zip(unused, numbers, strict=True)
            with collection.changing_state() as state:
                state.class_ids = state.class_ids | {name: ids[name] for name in new}
        known = collection.state.class_ids
    return [known[name] for name in names]
