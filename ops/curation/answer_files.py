"""A table of answers, from `covey ask` or from any other tool."""

import os
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from covey.ops.class_list import loosely
from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError, first_line
from covey.ops.images.containers import Place
from covey.ops.images.names import plain_path
from covey.ops.images.tables import read_list

NONE_OF_THESE = "none of these"
COLUMNS = ("path", "image_id", "answer", "label")


def read_answers(file: Path) -> pd.DataFrame:
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give a .csv or .parquet file of answers.")
    if file.suffix.lower() in (".parquet", ".pq"):
        try:
            names = pq.read_schema(file).names  # Others may be large, so they come empty.
            wanted = [name for name in names if loosely(name) in COLUMNS]
            return (
                pq.read_table(file, columns=wanted)
                .to_pandas(ignore_metadata=True)
                .reindex(columns=names)
            )
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {file} ({first_line(error)}). Write it again."
            ) from error
    header, rows = read_list(Place(str(file)))
    records = [dict(zip(header, cells, strict=False)) for cells in rows]
    table = pd.DataFrame(records, columns=list(dict.fromkeys(header)), dtype="str")
    # covey's own CSV files put a quote before text that a spreadsheet would run.
    return table.replace(re.compile(r"^'(?=\s*[=+\-@])"), "", regex=True)


def answers_by_image(answers: Answers, table: pd.DataFrame, folder: Path) -> dict[str, str | None]:
    """Rows with no answer, or with an unreadable image, are passed over. A path may be as in the
    assignments, or lead to the file from here or from `folder`."""
    table = table.rename(columns=lambda name: loosely(str(name)))
    table = table.loc[:, ~table.columns.duplicated()]
    column = next((name for name in ("answer", "label") if name in table), None)
    if column is None or not {"path", "image_id"} & set(table):
        raise InputError("Answers need the columns path and answer (or label). Add a header.")
    # Whole numbers beside empty cells come as floats, and a class is 3, not 3.0.
    said = table.assign(answer=table[column].convert_dtypes()).reindex(columns=COLUMNS[:3])
    said = said.astype("str").fillna("")
    ids_by_name, given = _ids_by_name(answers), dict[str, str | None]()
    readable, names = set(answers.readable_ids), set(map(loosely, answers.names.values()))
    for path, image_id, text in said[said["answer"].str.strip() != ""].to_numpy():
        keys = (image_id, path, plain_path(path), *_real_paths(path, folder))
        image = next(filter(None, map(ids_by_name.get, keys)), None)
        image = image or answers.row_of(path or image_id)["image_id"]
        name = None if loosely(text) == NONE_OF_THESE and NONE_OF_THESE not in names else text
        if image in readable and loosely(given.setdefault(image, name) or "") != loosely(
            name or ""
        ):
            raise InputError(
                f"{path!r} is answered {text!r}, and it or a copy of it is also answered "
                f"{given[image] or NONE_OF_THESE!r}. Keep one."
            )
    return given


def _real_paths(path: str, folder: Path) -> list[bytes]:
    return [os.fsencode(os.path.abspath(start / path)) for start in (folder, Path())]


def _ids_by_name(answers: Answers) -> dict[str | bytes, str]:
    """By id, path and file, where that names one image."""
    images = answers.images.dropna(subset="image_id")
    keys = [
        images["path"].map(plain_path),
        *(images[name] for name in ("file", "path", "image_id")),
    ]
    found: dict[str | bytes, str] = {}
    for key in keys:
        pairs = pd.DataFrame({"key": key, "id": images["image_id"]}).dropna().drop_duplicates()
        found |= dict(pairs.drop_duplicates("key", keep=False).to_numpy().tolist())
    return found
