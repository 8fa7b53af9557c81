"""What each cluster means: the mean of its images' SigLIP vectors. Names follow from that alone.

A version stores its clusters' meanings, so that most corrections need no vector to be read.
"""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.space import unit
from covey.ops.curation.held_vectors import HoldingEncoder
from covey.ops.joined import MEANING, is_joined
from covey.ops.store.outputs import Output

MEANINGS_FILE = "meanings.safetensors"
SAMPLE = 256  # Members are in order of content hash, so a cluster's first are a fair sample.
NOTICEABLE = 0.1  # The share of a cluster that must come or go before its meaning is taken again.

type Meanings = dict[int, np.ndarray]  # Empty if the encoder knows no words.


def measure_meanings(encoder: HoldingEncoder, clusters: pd.Series) -> Meanings:
    """`clusters` is by image id. One whose vectors were deleted has no meaning."""
    if encoder.spec.dimensions != MEANING.stop:
        return {}
    clustered = clusters[clusters >= 0]
    return _of_sample(encoder, clustered.groupby(clustered.to_numpy()).head(SAMPLE))


def _sample_key(encoder: HoldingEncoder, sample: pd.Series) -> tuple[Path, str, bytes]:
    return encoder.store.path, "".join(sample.index.tolist()), sample.to_numpy().tobytes()


@cached(LRUCache(1), _sample_key, threading.Lock())
def _of_sample(encoder: HoldingEncoder, sample: pd.Series) -> Meanings:
    """Kept, or each edit after a split would read the store again."""
    found = encoder.available(sample.index)
    return meanings_of(found.vectors, sample[found.ids].to_numpy())


def meanings_of(vectors: np.ndarray, clusters: np.ndarray) -> Meanings:
    if not is_joined(vectors):
        return {}
    # In the precision of the file, so that a name does not depend on having been stored.
    return {
        cluster: unit(vectors[clusters == cluster, MEANING]).mean(axis=0).astype(np.float16)
        for cluster in np.unique(clusters).tolist()
    }


def updated_meanings(
    meanings: Meanings, encoder: HoldingEncoder, before: pd.Series, after: pd.Series
) -> Meanings:
    """From those of the clusters `before` to those `after`, which has the same images."""
    if not meanings:
        return {}
    old, new = before.to_numpy(), after.to_numpy()
    kept = _inherited(meanings, old, new)
    stale = np.setdiff1d(after.unique(), [-1, *kept])
    return kept | (measure_meanings(encoder, after[np.isin(new, stale)]) if len(stale) else {})


def _inherited(meanings: Meanings, old: np.ndarray, new: np.ndarray) -> Meanings:
    """For each new cluster that is much the same as one old one, or as several together."""
    old_sizes, new_sizes = (np.bincount(clusters[clusters >= 0]) for clusters in (old, new))
    stays = (old >= 0) & (new >= 0)
    pairs, counts = np.unique(old[stays] * len(new_sizes) + new[stays], return_counts=True)
    parents: dict[int, dict[int, int]] = {}  # With how many images each has handed down.
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        parent, heir = divmod(pair, len(new_sizes))
        if parent in meanings and 2 * count > old_sizes[parent]:
            parents.setdefault(heir, {})[parent] = count
    inherited = {}
    for heir, handed in parents.items():
        sizes = old_sizes[list(handed)]
        if sizes.sum() + new_sizes[heir] - 2 * sum(handed.values()) < NOTICEABLE * new_sizes[heir]:
            means = np.stack([meanings[parent] for parent in handed])
            inherited[heir] = (sizes / sizes.sum() @ means).astype(np.float16)
    return inherited


def save_meanings(folder: Path, meanings: Meanings) -> None:
    if meanings:
        clusters = sorted(meanings)
        means = np.stack([meanings[cluster] for cluster in clusters])
        save_file({"clusters": np.array(clusters), "means": means}, folder / MEANINGS_FILE)


def load_meanings(output: Output) -> Meanings:
    if MEANINGS_FILE not in output.files:
        return {}
    arrays = load_file(output.file(MEANINGS_FILE))
    return dict(zip(arrays["clusters"].tolist(), arrays["means"], strict=True))
