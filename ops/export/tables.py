"""Writing a table as Parquet, or as CSV that a spreadsheet opens correctly."""

import os
from pathlib import Path

import pandas as pd

from covey.ops.errors import InputError
from covey.ops.export.uploads import Target, Url, writing
from covey.ops.export.written import remember_columns
from covey.ops.store.urls import is_url

SUFFIXES = (".parquet", ".csv")
PATH_COLUMNS = ("path", "duplicate_of", "near_duplicate_of", "leaks_from")


def table_target(
    out: str | os.PathLike[str], source: str | None = None, suffixes: tuple[str, ...] = SUFFIXES
) -> Target:
    """Where a table may go. Call it before the long work, not after."""
    path: Target = Url(str(out)) if is_url(out) else Path(out).expanduser().resolve()
    if path.suffix.lower() not in suffixes or os.path.isdir(path):
        raise InputError(f"Cannot write a table to {out}. Name a {' or '.join(suffixes)} file.")
    both_exist = source and os.path.exists(path) and os.path.exists(source)
    if source and (path == source or (both_exist and os.path.samefile(path, source))):
        raise InputError(f"{out} is the source itself. Give --out another file.")
    if isinstance(path, Path):
        require_writable(path)
    return path


def require_writable(path: Path) -> None:
    """Missing parent folders are no obstacle: they are made when the file is."""
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write in {folder}. Give --out another place.")


def write_table(table: pd.DataFrame, path: Target) -> None:
    is_parquet = path.suffix.lower() == ".parquet"
    names = list(table if is_parquet else _defused(pd.Series(table.columns, dtype="str")))
    with writing(path) as partial:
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
