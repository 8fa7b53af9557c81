"""Any text as the name of one file or folder, on Linux, macOS and Windows alike."""

import itertools
import re
import unicodedata

MOST_BYTES = 150  # File systems allow 255, and a number and a suffix may follow.
FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]')
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def safe_name(text: str) -> str:
    """Never a path, a hidden file or a device. It is empty if nothing of `text` can stay."""
    name = FORBIDDEN.sub("_", unicodedata.normalize("NFC", text))
    name = name.encode("utf-8", "replace")[:MOST_BYTES].decode("utf-8", "ignore").strip(". ")
    return f"_{name}" if WINDOWS_DEVICE.match(name) else name


class UniqueNames:
    """Names in one folder, which differ even where the file system ignores case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._numbers: dict[str, itertools.count[int]] = {}

    def claim(self, stem: str, suffix: str) -> str:
        name = stem + suffix
        numbers = self._numbers.setdefault(name.casefold(), itertools.count(2))
        while name.casefold() in self._taken:
            name = f"{stem}-{next(numbers)}{suffix}"
        self._taken.add(name.casefold())
        return name
