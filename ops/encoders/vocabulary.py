"""Words that can name a cluster, with their vectors."""

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from covey.ops.progress import progress_bar
from covey.ops.store.files import replacing

VOCABULARY_FILE = "vocabulary.safetensors"
# scripts/vocabulary.py makes these two.
BUILT_IN = Path(__file__).with_name("built_in") / VOCABULARY_FILE
NONDESCRIPT = BUILT_IN.with_name("nondescript.safetensors")
PHRASE = "a photo of {}"


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    codes: np.ndarray  # Each word's vector, scaled to fill signed bytes.

    @classmethod
    def load(cls, path: Path) -> Vocabulary:
        with safe_open(path, "numpy") as file:
            return cls(json.loads(file.metadata()["words"]), file.get_tensor("codes"))

    @classmethod
    def embedded(cls, words: Sequence[str], kept_in: Path, phrase: str = PHRASE) -> Vocabulary:
        """Only words that the file lacks are embedded. It then holds these words and no others."""
        codes = {}
        with suppress(OSError, SafetensorError, ValueError):
            known = cls.load(kept_in)
            codes = dict(zip(known.words, known.codes, strict=True))
        if new := [word for word in words if word not in codes]:
            codes |= zip(new, as_codes(_embed(new, phrase)), strict=True)
        vocabulary = cls(list(words), np.stack([codes[word] for word in words]))
        with replacing(kept_in) as partial:
            vocabulary.save(partial)
        return vocabulary

    def save(self, path: Path) -> None:
        save_file({"codes": self.codes}, path, {"words": json.dumps(self.words)})

    @cached_property
    def vectors(self) -> np.ndarray:
        values = self.codes.astype(np.float32)
        return values / np.linalg.norm(values, axis=1, keepdims=True)


@cache
def built_in_vocabulary() -> Vocabulary:
    """From the commonest word to the rarest."""
    return Vocabulary.load(BUILT_IN)


@cache
def nondescript_words() -> Vocabulary:
    """What pictures look like that show no thing with an everyday name."""
    return Vocabulary.load(NONDESCRIPT)


def as_codes(vectors: np.ndarray) -> np.ndarray:
    return (127 * vectors / np.abs(vectors).max(axis=1, keepdims=True)).round().astype(np.int8)


def _embed(words: list[str], phrase: str) -> np.ndarray:
    from covey.ops.encoders.words import PHRASES_AT_ONCE, embed_phrases

    vectors = []
    with progress_bar("Reading words", len(words), "word") as bar:
        for some in itertools.batched(words, PHRASES_AT_ONCE, strict=False):
            vectors.append(embed_phrases(list(map(phrase.format, some))))
            bar.update(len(some))
    return np.concatenate(vectors)
