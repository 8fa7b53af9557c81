"""Text for the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime


def plain(text: object) -> str:
    """One line. A file's or cluster's name must not be able to send a terminal its codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda c: ascii(c[0])[1:-1], str(text))


def say(text: object) -> None:
    print(plain(text))


def warn(text: object) -> None:
    print(f"Warning: {plain(text)}", file=sys.stderr)


def local_time(moment: str | datetime) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
