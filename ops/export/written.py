"""Which columns covey wrote to a file. Nothing else tells a source's from one added by hand."""

from contextlib import suppress
from pathlib import Path

from covey.ops.store.files import Damaged, fingerprint, read_json, write_json
from covey.ops.store.home import home


def remember_columns(table: Path | str, names: list[str]) -> None:
    with suppress(OSError):  # A home that may only be read is no reason to withhold a result.
        write_json(_record(table), names)


def written_columns(table: Path | str) -> list[str]:
    with suppress(Damaged):
        return read_json(_record(table), [])
    return []


def _record(table: Path | str) -> Path:
    return home() / "written" / f"{fingerprint(str(table))}.json"
