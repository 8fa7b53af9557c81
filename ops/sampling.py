"""Samples that are the same in every run."""

import numpy as np


def spread_sample(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` rows, in order, and always the same ones."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])
