"""A folder of images, in the other forms in which teams keep them."""

import io
import tarfile
import zipfile

import pandas as pd


def contents(folder):
    files = sorted(folder.rglob("*.*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def image_table(members):
    return pd.DataFrame(
        {"image": [{"bytes": data, "path": name} for name, data in members.items()]}
    )


def write_shards(folder, members, count, suffix=".parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        some, file = dict(list(members.items())[number::count]), folder / f"{number:05}{suffix}"
        if suffix == ".tar":
            write_tar(file, some)
        else:
            image_table(some).to_parquet(file)
    return folder
