"""Confusion plots, for collections with true labels."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

MAX_TICKS = 30


def plot_confusion(
    path: Path, classes: np.ndarray, stages: dict[str, np.ndarray], titles: dict[str, str]
) -> None:
    """A panel for each stage, with clusters ordered so that a right answer is a diagonal."""
    figure = Figure(figsize=(3.8 * len(stages) + 1, 4.2), layout="constrained")
    panels = figure.subplots(1, len(stages), squeeze=False, sharey=True)[0]
    for panel, (stage, clusters) in zip(panels, stages.items(), strict=True):
        counts = pd.crosstab(classes, clusters)
        matched = linear_sum_assignment(counts.to_numpy(), maximize=True)[1]
        counts = counts.iloc[:, [*matched, *np.setdiff1d(np.arange(counts.shape[1]), matched)]]
        shares = counts.div(counts.sum(axis=1), axis=0)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        panel.set(title=titles[stage], xlabel="cluster", xticks=[])
        if counts.shape[1] <= MAX_TICKS:
            panel.set_xticks(range(counts.shape[1]), map(str, counts.columns), fontsize=8)
    names = [name[:24] for name in counts.index] if len(counts) <= MAX_TICKS else []
    panels[0].set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    panels[0].set_ylabel("true label")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, dpi=90)
