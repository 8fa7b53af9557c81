"""Progress bars for long work."""

import sys

from tqdm import tqdm


def progress_bar(
    description: str, total: int, unit: str, done: int = 0, *, shown: bool = True
) -> tqdm:
    """A bar with time left. It appears only once work has run for a while, and rarely in logs."""
    interactive = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        disable=not shown,
        leave=False,
        smoothing=0.05,
        delay=1 if interactive else 15,
        mininterval=0.2 if interactive else 15,
        maxinterval=60,
    )
