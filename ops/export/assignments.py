"""`covey export`: a version's assignments as a table, or as a folder for each cluster."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.export.folders import new_export_folder, write_folders
from covey.ops.export.selection import chosen_rows, with_embeddings
from covey.ops.export.tables import SUFFIXES, table_target, write_table
from covey.ops.export.uploads import Target, Url, new_prefix
from covey.ops.store.urls import is_url

# Whoever types one of these wants a file, and would not expect a folder of that name.
OTHER_FILE_SUFFIXES = (".xlsx", ".xls", ".ods", ".tsv", ".txt", ".json", ".jsonl", ".pq", ".zip")


@dataclass(frozen=True)
class Exported:
    path: Target
    table: pd.DataFrame  # The rows that were written. A folder's have `exported_as` too.
    unclustered: int = 0  # Rows that a folder has no place for.
    missing: dict[str, str] = field(default_factory=dict)  # Paths that changed since the run.


def export(
    answers: Answers,
    out: str | os.PathLike[str],
    *,
    min_confidence: float | None = None,
    duplicates: bool = True,
    problems: bool = True,
    embeddings: bool = False,
    links: bool = False,
) -> Exported:
    table = chosen_rows(answers, min_confidence, duplicates, problems)
    named = Path(out).expanduser()
    suffix = "" if os.fspath(out).endswith(("/", os.sep)) else named.suffix.lower()
    if suffix in SUFFIXES + OTHER_FILE_SUFFIXES:
        file = table_target(out)
        if os.path.lexists(named) or file.exists():
            raise InputError(f"{out} exists. Delete it, or give --out a new name.")
        if links:
            raise InputError("--links is for a folder. Leave it out, or give --out a folder.")
        if embeddings:
            table = with_embeddings(answers, table, as_columns=file.suffix.lower() == ".csv")
        write_table(table, file)
        return Exported(file, table)
    unclustered = int((table["cluster"] < 0).sum())
    if unclustered == len(table):
        raise InputError("No clustered image is left to export. Lower --min-confidence.")
    if links and is_url(out):
        raise InputError("A bucket cannot hold links. Leave out --links.")
    target: Target = Url(str(out)) if is_url(out) else named.resolve()
    staging = new_prefix(target) if isinstance(target, Url) else nullcontext(target)
    with staging as path, new_export_folder(path):
        places, missing = write_folders(answers, table, path, links=links)
        if places.empty:
            name, reason = next(iter(missing.items()))
            raise InputError(f"No image can be read ({name!r}: {reason}). Check the source.")
        table = table.assign(exported_as=places).dropna(subset="exported_as")
        write_table(table, path / "assignments.csv")
        if embeddings:
            table = with_embeddings(answers, table, as_columns=False)
            write_table(table, path / "embeddings.parquet")
    return Exported(target, table, unclustered, missing)
