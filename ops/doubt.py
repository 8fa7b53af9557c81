"""When a clustering's separation is too low to rely on, and how that is said."""

from collections.abc import Mapping
from typing import Any

DOUBTFUL_BELOW = 0.6  # docs/benchmarks.md has the accuracy on each side of it.
DOUBTFUL = (
    "These groups are doubtful: with a separation of {separation:.2f}, many images could as well "
    "be in another. Look through them before you rely on them."
)


def are_doubtful(facts: Mapping[str, Any]) -> bool:
    """Of the facts of some assignments. Those of format 1 have no separation."""
    separation = facts.get("separation")
    return separation is not None and facts["clusters"] > 1 and separation < DOUBTFUL_BELOW


def shown_separation(facts: Mapping[str, Any]) -> str:
    separation = facts.get("separation")
    return "not measured" if separation is None else f"{separation:.2f}"
