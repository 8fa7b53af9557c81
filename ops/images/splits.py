"""Which part of a data set, such as train or test, each image is in."""

import posixpath
import re
from pathlib import PurePosixPath

import pandas as pd

from covey.ops.images.columns import source_columns
from covey.ops.images.names import SPLIT, plain_path, split_folders

# In the order in which a model meets them. A split of any other name counts as for validation.
STAGES = ("train", "val", "test")
USUAL_WORDS = {"dev": "val", "eva": "val", "val": "val", "tra": "train", "tes": "test"}


def find_splits(images: pd.DataFrame) -> pd.Series:
    """From a column `split`, or else folders, or else file names. Null where it is not told."""
    columns = source_columns(images)
    for name in columns:
        if name.strip().lower() == "split":
            text = columns[name].astype("str").str.strip().str.lower()
            return text.mask(text == "")
    paths = images["path"].map(plain_path)
    for told_by in (_by_folder, _by_name):
        if (splits := told_by(paths).astype("str")).nunique() > 1:
            return splits
    return pd.Series(None, images.index, "str")


def find_leaks(paths: pd.Series, splits: pd.Series, pictures: pd.Series) -> pd.Series:
    """For each file, the path of one with its picture in an earlier split, or null."""
    names = sorted(splits.dropna().unique(), key=lambda name: (_stage(name), name))
    files = pd.DataFrame({"path": paths, "picture": pictures})
    files["turn"] = splits.map({name: turn for turn, name in enumerate(names)})
    files = files.dropna().sort_values("turn", kind="stable")
    first = files.groupby("picture").transform("first")
    return first["path"][files["turn"] > first["turn"]].reindex(paths.index).astype("str")


def _by_folder(paths: pd.Series) -> pd.Series:
    folders = paths.map(posixpath.dirname)
    parts = {folder: PurePosixPath(folder).parts for folder in folders.unique()}
    splits = split_folders(set(parts.values()))

    def deepest(names: tuple[str, ...]) -> str | None:
        depths = range(len(names), 0, -1)
        return next((_usual_word(names[n - 1]) for n in depths if names[:n] in splits), None)

    return folders.map({folder: deepest(names) for folder, names in parts.items()})


def _by_name(paths: pd.Series) -> pd.Series:
    def first(path: str) -> str | None:
        words = re.findall(r"[^\W\d_]+", posixpath.basename(path))
        return next(filter(None, map(_usual_word, words)), None)

    return paths.map(first)


def _usual_word(name: str) -> str | None:
    """`val` for `Validation_set` and `val2017` alike."""
    return USUAL_WORDS[found[2][:3].lower()] if (found := SPLIT.fullmatch(name)) else None


def _stage(name: str) -> int:
    return STAGES.index(_usual_word(name) or "val")
