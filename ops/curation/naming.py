"""Suggesting for each cluster a word that fits it and tells it from the others.

A word's fit is its mean cosine to the cluster's images: about 0.13 for a right one, and 0.02 for
any one. docs/words.md says how often the names are right.
"""

import threading
from collections.abc import Hashable
from functools import cache

import numpy as np
from cachetools import LRUCache, cached

from covey.ops.clustering.space import unit
from covey.ops.curation.meanings import Meanings
from covey.ops.encoders.vocabulary import (
    VOCABULARY_FILE,
    Vocabulary,
    built_in_vocabulary,
    nondescript_words,
)
from covey.ops.store.outputs import Output

CONTRAST = 0.35  # How much a word's fit to the other clusters counts against it.
RARITY_COST = 0.015  # Of the rarest built-in word, so that horse beats post horse.
PHRASE_COST = 0.005  # SigLIP leans to longer names, such as rock crab for any crab.
RUNNERS_UP, NEARLY_AS_GOOD = 3, 0.008  # What a cluster may take if its best word is another's.
LEAST_FIT = 0.06
LEAST_LEAD = 0.008  # Over the word's mean fit to the other clusters.
RIVALS, LEAST_ACCORD = 10, 0.24
LEAST_STANDING = 1.5  # Of a user's word among the built-in ones, in standard deviations.


def own_vocabulary(model: Output) -> Vocabulary | None:
    """The user's, if the output that holds a model was made with one."""
    return Vocabulary.load(model.file(VOCABULARY_FILE)) if VOCABULARY_FILE in model.files else None


def _key(meanings: Meanings, own: Vocabulary | None = None) -> Hashable:
    means = frozenset((cluster, mean.tobytes()) for cluster, mean in meanings.items())
    return means, own and tuple(own.words)


@cached(LRUCache(1), _key, threading.Lock())  # Most edits change no meaning.
def suggest_names(meanings: Meanings, own: Vocabulary | None = None) -> dict[int, str]:
    """By cluster id. No word is used twice, and a cluster that none fits is left out."""
    if not meanings:
        return {}
    clusters, vocabulary = sorted(meanings), own or built_in_vocabulary()
    means = np.stack([meanings[cluster] for cluster in clusters]).astype(np.float32)
    fits = means @ vocabulary.vectors.T
    elsewhere = (fits.sum(axis=0) - fits) / max(len(clusters) - 1, 1)
    merits = fits - CONTRAST * elsewhere
    if not own:
        merits -= np.linspace(0, RARITY_COST, len(vocabulary.words), dtype=np.float32)
        merits -= _phrase_costs()
    rows, words = _shortlist(merits)
    fit = fits[rows, words]
    is_apt = fit > _standing_bar(means)[rows] if own else _are_credible(means, fits, rows, words)
    is_apt &= (fit >= LEAST_FIT) & (fit - elsewhere[rows, words] >= LEAST_LEAD)
    names: dict[int, str] = {}
    for row, word in zip(rows[is_apt], words[is_apt], strict=True):
        if clusters[row] not in names and vocabulary.words[word] not in names.values():
            names[clusters[row]] = vocabulary.words[word]
    return names


def _shortlist(merits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a cluster's row and one of its best words: first choices, then runners-up."""
    best = _largest(merits, 1 + RUNNERS_UP)
    values = np.take_along_axis(merits, best, axis=1)
    behind = values.max(axis=1, keepdims=True) - values
    rows, places = np.nonzero(behind <= NEARLY_AS_GOOD)
    order = np.lexsort((-values[rows, places], behind[rows, places] > 0))
    return rows[order], best[rows, places][order]


def _are_credible(
    means: np.ndarray, fits: np.ndarray, rows: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """Among thousands of words some always fit, so their fit alone says little.

    Where SigLIP knows the thing, the best words are akin: lake, river, reservoir. Where it only
    sees a shape, they are not: bobby pin, wand, screw. Noise and bare textures do get kindred
    words, but a phrase that says no more than that fits them better.
    """
    vectors = built_in_vocabulary().vectors
    center, rivals = _center(), _largest(fits, RIVALS)[rows]
    kinship = np.einsum("pd,prd->pr", unit(vectors[words] - center), unit(vectors[rivals] - center))
    accord = kinship.mean(axis=1, where=rivals != words[:, None])
    # SigLIP knows a field or does not, so the other clusters count for half.
    accord = (accord + np.median(accord)) / 2
    nondescript = (means @ nondescript_words().vectors.T).max(axis=1)
    return (accord >= LEAST_ACCORD) & (fits[rows, words] > nondescript[rows])


@cache
def _phrase_costs() -> np.ndarray:
    return np.float32([PHRASE_COST * (" " in word) for word in built_in_vocabulary().words])


@cache
def _center() -> np.ndarray:
    return built_in_vocabulary().vectors.mean(axis=0)


def _standing_bar(means: np.ndarray) -> np.ndarray:
    usual = means @ built_in_vocabulary().vectors.T
    return usual.mean(axis=1) + LEAST_STANDING * usual.std(axis=1)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]
