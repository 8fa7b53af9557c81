"""Finding a version's images by words, by an example, or by both."""

import os
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from covey.ops.clustering.space import unit
from covey.ops.curation.answers import Answers
from covey.ops.encoders.vectors import Embedded
from covey.ops.errors import InputError
from covey.ops.images.columns import places_in_files
from covey.ops.images.given import GivenImages
from covey.ops.joined import MEANING, is_joined

LONGEST_TEXT = 1000


def search(answers: Answers, text: str | None, like: str | None, count: int) -> pd.DataFrame:
    """The `count` best, with each distinct image under its first path."""
    if count < 1:
        raise InputError(f"Cannot show {count} results. Ask for 1 or more.")
    index = Index(answers)
    best = index.best(text or "", None if like is None else _example(answers, index, like), count)
    rows = answers.images.drop_duplicates("image_id").set_index("image_id", drop=False)
    rows = rows.loc[best.index].reset_index(drop=True)
    return rows[["path"]].assign(score=best.to_numpy(float).round(4)).join(places_in_files(rows))


class Index:
    """The vectors of a version's readable images. No correction changes it."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers

    def prepare(self) -> None:
        """Load what the first search would wait for."""
        _ = self._lengths
        if self._has_words:
            _text_vector("")

    def vector_of(self, image_id: str) -> np.ndarray:
        if image_id not in self._embedded.ids:
            raise InputError("The collection has no such image.")
        return self._embedded.vectors[self._embedded.ids.get_loc(image_id)]

    def best(self, text: str, example: np.ndarray | None, count: int) -> pd.Series:
        """Cosines by image id. Of words and an example together, the mean of standard scores."""
        scores = [self._like(example)] if example is not None else []
        scores += [self._described_by(text)] if text.strip() else []
        if not scores:
            raise InputError("Give some words to search for, or an image with --like.")
        if len(scores) > 1:  # Cosines to words are some five times smaller than those to images.
            scores = [(one - one.mean()) / max(one.std(), 1e-9) for one in scores]
        return pd.Series(np.mean(scores, axis=0), self._embedded.ids).nlargest(count)

    def _like(self, example: np.ndarray) -> np.ndarray:
        return self._embedded.vectors @ unit(example) / self._lengths

    def _described_by(self, text: str) -> np.ndarray:
        if len(text) > LONGEST_TEXT:
            raise InputError(f"A search may have up to {LONGEST_TEXT} characters. Shorten it.")
        if not self._has_words:
            name = self._answers.collection.name
            remedy = (
                "make its vectors with `covey embed` and the default encoder"
                if self._answers.encoder.spec.runtime == "given"
                else f"run `covey run --name {name} --encoder auto --preset default` first"
            )
            raise InputError(
                f"The encoder of {name} knows no words. Search with --like FILE, or {remedy}."
            )
        # The two parts of a joined vector are equally long.
        return self._embedded.vectors[:, MEANING] @ _text_vector(text) * 2**0.5 / self._lengths

    @cached_property
    def _embedded(self) -> Embedded:
        return self._answers.encoder.hold(self._answers.readable_ids)

    @cached_property
    def _has_words(self) -> bool:
        return is_joined(self._embedded.vectors)

    @cached_property
    def _lengths(self) -> np.ndarray:
        vectors = self._embedded.vectors
        return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


@lru_cache(maxsize=32)  # The page asks again as one scrolls, and after each edit.
def _text_vector(text: str) -> np.ndarray:
    from covey.ops.encoders.words import embed_phrases

    return embed_phrases([text])[0]


def _example(answers: Answers, index: Index, like: str) -> np.ndarray:
    """The vector of any image file, or else of a path or an id in the assignments."""
    encoder, path = answers.encoder, Path(os.path.expanduser(like))
    if encoder.spec.runtime == "given" or not os.path.isfile(path):
        return index.vector_of(answers.row_of(like, readable=True)["image_id"])
    source, failures = GivenImages([path]), dict[str, str]()
    images = source.scan()
    image_id, reason = images.iloc[0][["image_id", "reason"]]
    if image_id in answers.readable_ids:
        return index.vector_of(image_id)
    if pd.isna(reason) and (batch := next(encoder.embed(source.readers(images), failures), None)):
        return batch.vectors[0]
    raise InputError(f"{like} is unreadable ({failures.get(image_id, reason)}). Give an image.")
