"""Writing a table as Parquet, or as CSV that a spreadsheet opens correctly."""

import os
from pathlib import Path

import pandas as pd

from covey.ops.errors import InputError
from covey.ops.export.written import remember_columns
from covey.ops.store.files import replacing

SUFFIXES = (".parquet", ".csv")
PATH_COLUMNS = ("path", "duplicate_of", "near_duplicate_of", "leaks_from")


def table_target(
    out: str | os.PathLike[str], source: str | None = None, suffixes: tuple[str, ...] = SUFFIXES
) -> Path:
    """Where a table may go. Call it before the long work, not after."""
    path = Path(out).expanduser().resolve()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write a table to {out}. Name a {' or '.join(suffixes)} file.")
    if source and path.exists() and os.path.exists(source) and path.samefile(source):
        raise InputError(f"{out} is the source itself. Give --out another file.")
    require_writable(path)
    return path


def require_writable(path: Path) -> None:
    """Missing parent folders are no obstacle: they are made when the file is."""
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write in {folder}. Give --out another place.")


def write_table(table: pd.DataFrame, path: Path) -> None:
    is_parquet = path.suffix.lower() == ".parquet"
    names = list(table if is_parquet else _defused(pd.Series(table.columns, dtype="str")))
    with replacing(path) as partial:
        remember_columns(path, names)
        if is_parquet:
            table.to_parquet(partial, index=False)
            return
        table = table.copy(deep=False)
        for name in table.select_dtypes("str"):
            table[name] = _defused(table[name])
        # Without the byte order mark, a spreadsheet would garble accents.
        table.to_csv(
            partial, header=names, index=False, encoding="utf-8-sig", lineterminator="\r\n"
        )


def _defused(cells: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run gets a `'`, or a `./` if that leaves a path the same."""
    is_formula = cells.str.match(r"\s*[=+\-@]|[\t\r]") & ~cells.str.fullmatch(r"-[\w.-]*")
    is_dashed_path = cells.str.startswith("-") & (cells.name in PATH_COLUMNS)
    return cells.mask(is_formula, ("'" + cells).mask(is_dashed_path, "./" + cells))
