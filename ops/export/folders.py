"""A folder for each cluster, as torchvision's `ImageFolder` reads them."""

import itertools
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import pandas as pd

from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.export.loadable import LOADED_SUFFIXES, loadable
from covey.ops.export.names import UniqueNames, safe_name
from covey.ops.export.tables import require_writable
from covey.ops.images.cutouts import are_cutouts
from covey.ops.images.entries import distinct
from covey.ops.images.folder import EXPORT_MARKER, IMAGE_SUFFIXES
from covey.ops.images.pictures import read_each
from covey.ops.progress import progress_bar


@contextmanager
def new_export_folder(path: Path) -> Iterator[None]:
    """Marked before any image is in it, and as it was before if the block fails."""
    existed = path.exists()
    if existed and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Give --out a new one.")
    require_writable(path / EXPORT_MARKER)
    path.mkdir(parents=True, exist_ok=True)
    with (path / EXPORT_MARKER).open("x") as marker:
        marker.write("covey exported this folder, and passes over it inside a source.\n")
    try:
        yield
    except BaseException:
        for made in path.iterdir() if existed else [path]:
            shutil.rmtree(made) if made.is_dir() else made.unlink()
        raise


def write_folders(
    answers: Answers, table: pd.DataFrame, folder: Path, *, links: bool
) -> tuple[pd.Series, dict[str, str]]:
    """Where each clustered row went, and by path the reason why any could not be read."""
    table = table[table["cluster"] >= 0]
    source, images = answers.source, answers.images.loc[table.index]
    if source.holds_vectors:
        raise InputError(f"{source.location} holds only vectors. Export a .parquet or .csv file.")
    if links and images["file"].isna().any():
        raise InputError(f"The images are inside {source.location}, not files. Leave out --links.")
    digits = len(str(max(answers.cluster_ids, default=0)))
    # Clusters that a person gave one name are one class.
    first_named = {
        answers.names[one]: one for one in answers.cluster_ids[::-1] if one in answers.names
    }
    names: dict[int, UniqueNames] = defaultdict(UniqueNames)
    # Each file is checked on its own: of two copies, one may have changed or gone.
    is_file, is_cutout = images["file"].notna(), are_cutouts(images)
    keys = images["image_id"].mask(is_file, images.index.astype("str").to_series(images.index))
    own = (read for _, read in source.readers(images[is_file]))
    readers = itertools.chain(
        zip(keys[is_file], own, strict=True), source.readers(distinct(images[~is_file]))
    )
    rows_of = defaultdict(list)
    for row in table.assign(file=images["file"], key=keys).itertuples():
        rows_of[row.key].append(row)
    exported, failures = {}, dict[str, str]()
    contents = read_each(readers, loadable, failures)
    with progress_bar("Exporting", len(rows_of), "image") as bar:
        for key, (data, suffix, is_converted) in contents:
            for row in rows_of[key]:
                class_name = answers.names.get(row.cluster, "")
                cluster, title = first_named.get(class_name, row.cluster), safe_name(class_name)
                subfolder = f"{cluster:0{digits}}{title and '-'}{title}"
                parts = _name_parts(
                    source.with_slashes(row.path), suffix, is_converted or is_cutout[row.Index]
                )
                name = names[cluster].claim(*parts)
                (folder / subfolder).mkdir(exist_ok=True)
                if links and not is_converted:
                    (folder / subfolder / name).symlink_to(os.fsdecode(row.file))
                else:
                    with (folder / subfolder / name).open("xb") as file:
                        file.write(data)
                exported[row.Index] = f"{subfolder}/{name}"
            bar.update()
    missing = table[~table.index.isin(list(exported))]
    reasons = (failures.get(key, "its row has gone") for key in keys[missing.index])
    return pd.Series(exported, dtype="str"), dict(zip(missing["path"], reasons, strict=True))


def _name_parts(path: str, usual_suffix: str, is_converted: bool) -> tuple[str, str]:
    name = PurePosixPath(path)
    stem = name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name
    keeps_suffix = name.suffix.lower() in LOADED_SUFFIXES and not is_converted
    return safe_name(stem) or "image", name.suffix if keeps_suffix else usual_suffix
