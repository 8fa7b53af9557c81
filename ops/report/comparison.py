"""The plot of `covey compare`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covey.ops.store.files import replacing

PANELS = {
    "Seconds": ["seconds"],
    "Separation, without labels": ["separation"],
    "Against the labels": ["acc", "nmi", "ari"],
}


def plot_comparison(path: Path, table: pd.DataFrame, agreement: pd.DataFrame) -> None:
    """Bars for each method's figures, and a grid of how far each pair agrees."""
    shown = {title: columns for title, columns in PANELS.items() if columns[0] in table}
    size = (3.2 * len(shown) + 4.5, 1.8 + 0.45 * len(table))
    figure = Figure(figsize=size, layout="constrained")
    *panels, grid = figure.subplots(
        1, len(shown) + 1, sharey=True, width_ratios=[*[1] * len(shown), 1.4]
    )
    places = np.arange(len(table))
    for panel, (title, columns) in zip(panels, shown.items(), strict=True):
        height = 0.8 / len(columns)
        for number, column in enumerate(columns):
            middles = places - 0.4 + height * (number + 0.5)
            bars = panel.barh(middles, table[column], height, label=column.upper())
            panel.bar_label(
                bars, fmt="%.1f" if column == "seconds" else "%.3f", fontsize=7, padding=2
            )
        panel.margins(x=0.18)
        panel.set_title(title)
        panel.spines[["top", "right"]].set_visible(False)
        if len(columns) > 1:
            panel.legend(ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.08), frameon=False)
    cells = agreement.reindex(index=table.index, columns=table.index).to_numpy(float)
    grid.imshow(cells, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for y, x in np.argwhere(np.isfinite(cells)):
        color = "white" if cells[y, x] > 0.6 else "black"
        text = f"{cells[y, x]:.2f}"
        grid.text(x, y, text, ha="center", va="center", color=color, fontsize=8)
    grid.set_title("Agreement (ARI)")
    grid.set_xticks(places, table.index, rotation=45)
    panels[0].set_yticks(places, table.index)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
