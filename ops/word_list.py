"""A user's own words, from a list or from a file that has one on each line."""

import codecs
import os
from pathlib import Path
from typing import Any

MOST_WORDS = 5000  # Embedding them takes about ten core-minutes.
LONGEST_WORD = 200


def word_list(given: Any) -> list[str] | None:
    """Without blanks and repeats. Empty text stands for no list."""
    if given is None or given == "":
        return None
    lines = lines_of(Path(given).expanduser()) if isinstance(given, str | os.PathLike) else given
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise ValueError("give a text file with a name on each line, or a list of names in quotes")
    words = list(dict.fromkeys(" ".join(line.split()) for line in lines if line.strip()))
    if not 1 <= len(words) <= MOST_WORDS or max(map(len, words)) > LONGEST_WORD:
        raise ValueError(
            f"give 1 to {MOST_WORDS:,} names, one a line, of up to {LONGEST_WORD} characters"
        )
    return words


def lines_of(path: Path) -> list[str]:
    if not path.is_file():
        raise ValueError("there is no such file; give a text file with a name on each line")
    try:
        contents = path.read_bytes()
        is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return contents.decode("utf-16" if is_wide else "utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise ValueError("it cannot be read as text; save it as UTF-8") from error
