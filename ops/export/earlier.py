"""A command may replace an earlier result of covey's, and no other file."""

import csv
import posixpath
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from covey.ops.errors import InputError
from covey.ops.export.uploads import Target, as_local
from covey.ops.export.written import written_columns
from covey.ops.images.names import folder_labels, plain_path

# Each kind of table: the columns that it has had in every release, and those that it may have too.
# Any others must be among its `written_columns`.
TABLES = {
    "path image_id status cluster cluster_name confidence duplicate_of near_duplicate_of reason": (
        r"suggested_name|decided_by|problem|label|exported_as|map_[xy]|embedding(_\d+)?"
    ),
    "path image_id embedding": r"(?!)",
    "class estimate low high answers": r"(?!)",
    "path label suggested doubt is_suspect leaks_from": r"frame_seconds|box",
    "path score": r"(?!)",
    "method seconds quality score agreement failure": r"separation|acc|nmi|ari|agreement_with_\w+",
}
# In inches: the plot of `covey compare` without and with labels, and its margin and each row.
PLOT_WIDTHS, PLOT_MARGIN, PLOT_ROW = (10.9, 14.1), 1.8, 0.45
PLOT_PIXELS_AN_INCH, POINTS_AN_INCH = 100, 72


def require_earlier_table(path: Target, *, has_label_column: bool = False) -> None:
    """People add a `label` too. It is covey's if it is the folders, or the source has one."""
    with as_local(path) as file:
        _require_earlier(file, written_columns(path), has_label_column)


def _require_earlier(path: Path, written: list[str], has_label_column: bool) -> None:
    if _holds_nothing(path):
        return
    try:
        columns = _columns(path)
        usual = next((usual for usual in TABLES if set(usual.split()) <= set(columns)), None)
        if usual is None:
            raise _not_ours(path, "--out")
        others = [name for name in columns if name not in usual.split()]
        added = [
            name for name in others if not (re.fullmatch(TABLES[usual], name) or name in written)
        ]
        if "label" in others and not (has_label_column or _labels_are_folders(path)):
            added.append("label")
    except (OSError, UnicodeError, csv.Error, pd.errors.ParserError, pa.ArrowException) as error:
        raise _not_ours(path, "--out") from error
    if added:
        raise InputError(
            f"{path} has the column {added[0]!r}, which would be lost. "
            "Give --out another file, or delete this one."
        )


def require_earlier_plot(path: Path) -> None:
    """It is known by its maker and its unusual size, which the first release's plots have too."""
    if _holds_nothing(path):
        return
    try:
        width, height = _matplotlib_inches(path)
    except OSError as error:
        raise _not_ours(path, "--plot") from error
    rows = round((height - PLOT_MARGIN) / PLOT_ROW)
    misfit = min(abs(width - usual) for usual in PLOT_WIDTHS)
    if max(misfit, abs(height - PLOT_MARGIN - PLOT_ROW * rows)) > 1.5 / PLOT_PIXELS_AN_INCH:
        raise _not_ours(path, "--plot")


def _holds_nothing(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def _not_ours(path: Path, flag: str) -> InputError:
    return InputError(
        f"{path} exists, and is not a result of covey's. Give {flag} another file, or delete it."
    )


def _columns(path: Path) -> list[str]:
    if not path.is_file():  # Opening a pipe would wait for ever.
        return []
    if path.suffix.lower() == ".parquet":
        return pq.read_schema(path).names
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        header = next(rows, [])
        return header + [""] * (max(map(len, rows), default=0) - len(header))


def _labels_are_folders(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        table = pd.read_parquet(path, columns=["path", "label"]).fillna("")
    else:
        table = pd.read_csv(path, usecols=["path", "label"], dtype="str", keep_default_na=False)
    paths, labels = table["path"].astype("str"), table["label"]
    folders = [folder or "" for folder in folder_labels(map(plain_path, paths))]
    return bool(((labels == folders) | (labels == paths.map(posixpath.dirname))).all())


def _matplotlib_inches(path: Path) -> tuple[float, float]:
    """Zeros for a file that another program made."""
    contents = path.read_bytes() if path.is_file() else b""
    if b"Matplotlib" not in contents:
        return 0, 0
    if path.suffix.lower() == ".png":
        with Image.open(path) as image:
            return image.width / PLOT_PIXELS_AN_INCH, image.height / PLOT_PIXELS_AN_INCH
    box = re.search(rb'(?:viewBox="|/MediaBox \[ )0 0 (\d+\.?\d*) (\d+\.?\d*)', contents)
    return (float(box[1]) / POINTS_AN_INCH, float(box[2]) / POINTS_AN_INCH) if box else (0, 0)
