"""A version's scores against true labels, as the page and the terminal show them."""

from typing import Any

from covey.ops.store.outputs import Facts

PLOT_FILE = "confusion.png"
TITLES = {
    "kmeans": "k-means",
    "clusters": "first clusters",
    "classifier": "retrained",
    "published": "published",
}


def score_rows(facts: Facts) -> list[dict[str, Any]]:
    return [
        {"stage": title, **{name: facts[f"{step}_{name}"] for name in ("acc", "nmi", "ari")}}
        for step, title in TITLES.items()
        if f"{step}_acc" in facts
    ]
