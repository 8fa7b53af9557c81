"""Shards, archives and tables in memory: the same images as a folder, and odd ones."""

import io
import json
import os
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import covey
from covey.ops.images import archives, arrivals, entries
from covey.ops.images.columns import source_columns
from covey.ops.images.entries import STAMPS, content_hash
from covey.ops.images.kept_tables import keep_table, kept_file
from covey.ops.images.limits import Unreadable
from covey.ops.images.sources import open_source
from covey.ops.settings import SourceSettings
from covey.ops.stages.images import _without_unsettled
from covey.ops.stages.store import digest
from covey.ops.store.collection import default_name
from tests.layouts import contents, image_table, write_shards, write_tar, write_zip
from tests.samples import write_photos

FORMS = {
    "parquet shards": lambda at, files: write_shards(at / "shards", files, 3),
    "pattern": lambda at, files: write_shards(at / "a/b", files, 3).parent / "**/0*.parquet",
    "tar shards": lambda at, files: write_shards(at / "shards", files, 3, ".tar"),
    "tar": lambda at, files: write_tar(at / "a.tar", files),
    "gzip": lambda at, files: write_tar(at / "a.TGZ", files, "w:gz"),
    "zstandard": lambda at, files: write_tar(at / "a.tar.zst", files, "w:zst"),
    "zip": lambda at, files: write_zip(at / "a.zip", files),
    "frame": lambda at, files: kept(image_table(files)),
    "arrow": lambda at, files: kept(pa.table(image_table(files))),
}
VECTORS = list(np.random.default_rng(0).random((12, 16), np.float32))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), each=4)


@pytest.fixture(scope="module")
def files(photos):
    return contents(photos)


def kept(table):
    return keep_table(table, "kept", open_source)[1]


def opened(path, **columns):
    return open_source(SourceSettings(source=str(path), **columns))


def reasons(source):
    return dict(open_source(source).scan()[["path", "reason"]].fillna("").to_numpy().tolist())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_holds_the_folder_s_images(tmp_path, photos, files, form, monkeypatch):
    source = open_source(FORMS[form](tmp_path, files))
    images = source.scan_again("folders", tmp_path)
    expected = open_source(photos).scan("folders")

    same = ["image_id", "size", "width", "height", "label"]
    assert sorted(images[same].to_numpy().tolist()) == sorted(expected[same].to_numpy().tolist())
    for count in (0, 1, 5, 12):
        wanted = images.sample(count, random_state=count)
        readers = dict(open_source(source.settings).readers(wanted))
        assert sorted(content_hash(read()) for read in readers.values()) == sorted(wanted.image_id)
    monkeypatch.delattr(entries.Entry, "describe")  # Nothing is read again.
    assert digest(open_source(source.settings).scan_again("folders", tmp_path)) == digest(images)


@pytest.mark.parametrize("suffix", [".parquet", ".tar"])
def test_a_scan_that_remembers_equals_a_fresh_one(tmp_path, files, suffix):
    folder, rng = tmp_path / "shards", np.random.default_rng(0)
    folder.mkdir()
    for step in range(12):
        file = folder / f"{rng.integers(4)}{suffix}"
        some = {name: files[name] for name in map(str, rng.choice(list(files), 3, replace=False))}
        extra = [{"n": 1}, {"n": 0.5}, {"flag": True}, {"site": "a"}, {}][rng.integers(5)]
        if suffix == ".tar":
            sides = {name.replace("png", "json"): json.dumps(extra).encode() for name in some}
            write_tar(file, some | sides | {"README.md": b"x"})
        else:
            image_table(some).assign(**extra).to_parquet(file)
        source, fresh = open_source(folder), open_source(folder)
        again = source.scan_again(None, tmp_path)
        pd.testing.assert_frame_equal(again, fresh.scan(), check_like=True, check_dtype=False)
        assert source.passed_over == fresh.passed_over
        assert digest(open_source(folder).scan_again(None, tmp_path)) == digest(again), step


@pytest.mark.parametrize(
    "columns, flags, holds",
    [
        ("img=cells", {}, "images"),
        ("key=keys jpg=bytes md5=noise", {}, "images"),
        ("image=cells mask=cells", {}, "images"),
        ("left=bytes right=bytes", {}, "several image columns: left, right"),
        ("left=noise right=bytes", {"image_column": "RIGHT"}, "images"),
        ("key=keys file_name=paths", {}, "images"),
        ("path=paths md5=noise box=boxes", {}, "images"),
        ("a=paths b=paths", {}, "Choose one with --path-column"),
        ("a=keys b=paths", {"path_column": "b"}, "images"),
        ("key=keys clip=vectors box=boxes", {}, "vectors"),
        ("clip=vectors dino=vectors", {}, "Choose one with --embedding-column"),
        ("img=cells clip=vectors", {"embedding_column": "clip"}, "vectors"),
        ("path=paths embedding=vectors", {}, "vectors"),
        ("path=paths embedding=vectors", {"image_column": "path"}, "images"),
        ("path=paths clip=vectors", {}, "both files and vectors"),
        ("img=cells", {"image_column": "picture"}, "no column 'picture'"),
        ("img=cells key=keys", {"embedding_column": "key"}, "lists of numbers"),
        ("key=keys", {}, "no column of images, paths or vectors"),
    ],
)
def test_columns_are_found_or_asked_for(tmp_path, photos, files, columns, flags, holds):
    cells = {
        "cells": image_table(files)["image"],
        "bytes": list(files.values()),
        "noise": [b"\x00\x01"] * 12,
        "keys": list("abcdefghijkl"),
        "paths": [str(photos / name) for name in files],
        "boxes": [[0.0, 1.0, 2.0, 3.0]] * 12,
        "vectors": VECTORS,
    }
    pairs = (pair.split("=") for pair in columns.split())
    pd.DataFrame({name: cells[kind] for name, kind in pairs}).to_parquet(tmp_path / "t.parquet")

    if holds in ("images", "vectors"):
        source = opened(tmp_path / "t.parquet", **flags)
        data = files.values() if holds == "images" else map(np.ndarray.tobytes, VECTORS)
        assert source.holds_vectors == (holds == "vectors")
        assert source.scan()["image_id"].tolist() == list(map(content_hash, data))
    else:
        with pytest.raises(covey.InputError, match=holds):
            opened(tmp_path / "t.parquet", **flags)


def test_a_hugging_face_folder_gives_its_class_names(tmp_path, files):
    (tmp_path / "data").mkdir()
    (tmp_path / "logo.png").write_bytes(files["red/0.png"])
    table = pa.table(image_table(files).assign(label=[0, 1, -1] * 4, year=2020))
    features = {"info": {"features": {"label": {"names": ["cat", "dog"]}}}}
    table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    pq.write_table(table[:6], tmp_path / "data/train-0.parquet")
    pq.write_table(table[6:], tmp_path / "data/train-1.parquet")
    pd.DataFrame({"path": list(files), "cluster": 0}).to_parquet(tmp_path / "result.parquet")
    (tmp_path / "data/train-2.parquet").write_bytes(b"PAR1 cut short")

    source = open_source(tmp_path)
    images = source.scan("Label")

    assert images["label"][:12].fillna("").tolist() == ["cat", "dog", ""] * 4
    assert source_columns(images).iloc[1].tolist() == ["dog", 2020]
    assert images["path"][12:].tolist() == ["data/train-2.parquet"]
    assert "not a readable Parquet" in images["reason"][12] and source.passed_over == 2
    with pytest.raises(covey.InputError, match="no column 'kind'. Its columns are: label, year"):
        source.scan("kind")


def test_a_backup_and_a_result_among_photos_are_passed_over(tmp_path, files):
    folder = write_photos(tmp_path / "photos", each=1)
    write_zip(folder / "backup.zip", files)
    pd.DataFrame({"path": list(files), "embedding": VECTORS}).to_parquet(folder / "v.parquet")

    source = open_source(folder)

    assert not source.holds_vectors and len(source.scan()) == 3 and source.passed_over == 2
    assert len(open_source(folder / "*.zip").scan()) == 12


def test_tables_that_describe_archives_are_passed_over(tmp_path, files):
    write_shards(tmp_path / "crawl", files, 2, ".tar")
    for number in range(3):
        pd.DataFrame({"path": list(files)}).to_parquet(tmp_path / f"crawl/{number}.parquet")

    assert list(reasons(tmp_path / "crawl").values()) == [""] * 12


def test_side_files_become_columns(tmp_path, files):
    first, second, third, *_ = files.values()
    members = {
        "0.cls": b"3\n",
        "0.png": first,
        "0.json": b'\xef\xbb\xbf{"site": "a\\ud83d", "n": 1, "tags": ["x"]}',
        "1.left.png": second,
        "1.json": b'{"site": 7, "n": 2}',
        "1.txt": "é".encode(),
        "2.png": third,
        "2.json": b"{cut",
    }

    images = open_source(write_tar(tmp_path / "a.tar", members)).scan("cls")

    assert source_columns(images).to_numpy(object, na_value=None).tolist() == [
        ["a?", 1, "3", None],
        ["7", 2, None, "é"],
        [None] * 4,
    ]
    assert images["label"].fillna("").tolist() == ["3", "", ""]


@pytest.mark.parametrize("name, write", [("a.tar", write_tar), ("a.zip", write_zip)])
def test_odd_members_get_reasons(tmp_path, files, name, write):
    data = files["red/0.png"]
    members = ["./é.png", "no-suffix", "../x", "/etc/y.png", "a\\..\\..\\z.png"]
    members = dict.fromkeys([*members, "__MACOSX/._é.png"], data)
    archive = write(tmp_path / name, members | {"bad.jpg": b"?", "LICENSE": b"words"})

    outside = "its name leads outside the archive"
    assert reasons(archive) == {
        **dict.fromkeys(["é.png", "no-suffix"], ""),
        **dict.fromkeys(["../x", "/etc/y.png", "a/../../z.png"], outside),
        "bad.jpg": "not an image in a supported format",
    }
    assert {path.name for path in tmp_path.iterdir()} <= {name, "home"}
    assert not (tmp_path.parent / "x").exists()


def test_links_in_a_tar_are_not_followed_out_of_it(tmp_path, photos, files):
    path = write_tar(tmp_path / "a.tar", {"a.png": files["red/0.png"]})
    with tarfile.open(path, "a") as archive:
        for kind, name, to in [
            (tarfile.LNKTYPE, "hard.png", "a.png"),
            (tarfile.SYMTYPE, "soft.png", str(photos / "red/1.png")),
        ]:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, to
            archive.addfile(link)

    assert reasons(path) == {
        "a.png": "",
        "hard.png": "",
        "soft.png": "a link or special file in an archive",
    }


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_that_is_cut_anywhere_says_so(tmp_path, files, mode):
    whole = write_tar(tmp_path / "a.tar", files, mode)
    data, ids = whole.read_bytes(), list(map(content_hash, files.values()))
    cuts = np.random.default_rng(0).integers(len(data) // 4, len(data) // 2, 6).tolist()
    with tarfile.open(whole) as archive:
        between = archive.getmembers()[3].offset

    for cut in [*cuts, between, between + 100]:
        whole.write_bytes(data[:cut])
        images = open_source(whole).scan()
        assert images["image_id"][:-1].tolist() == ids[: len(images) - 1] != []
        assert "cut off or damaged" in images["reason"].iloc[-1]


def test_a_damaged_member_of_a_zip_spares_the_others(tmp_path, files):
    path = write_zip(tmp_path / "a.zip", files)
    data = bytearray(path.read_bytes())
    data[200] ^= 0xFF
    path.write_bytes(data)

    first, *others = reasons(path).values()

    assert first.startswith("cannot be unpacked") and others == [""] * 11
    path.write_bytes(data[:5000])
    with pytest.raises(covey.InputError, match="cut off or damaged"):
        reasons(path)


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, files, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2**20)
    members = {"zeros.png": bytes(2**23)}
    long_name = {"x" * 2**23: b""}

    for bomb in (
        write_zip(tmp_path / "a.zip", members),
        write_tar(tmp_path / "a.tar.gz", members, "w:gz"),
        write_tar(tmp_path / "b.tar.gz", long_name, "w:gz"),
    ):
        with pytest.raises(covey.InputError, match="limit of 100 times its size"):
            reasons(bomb)
    write_zip(tmp_path / "good.zip", files)
    assert sum("past the limit" in reason for reason in reasons(tmp_path).values()) == 3


def test_a_zip_from_a_mac_keeps_its_accents(tmp_path, files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("XX.png", files["red/0.png"])
    (tmp_path / "a.zip").write_bytes(buffer.getvalue().replace(b"XX.png", "é.png".encode()))

    assert reasons(tmp_path / "a.zip") == {"é.png": ""}


@pytest.mark.parametrize("suffix", [".parquet", ".tar"])
def test_a_shard_that_goes_or_changes_spoils_only_its_own_rows(tmp_path, files, suffix):
    folder = write_shards(tmp_path / "shards", files, 3, suffix)
    source = open_source(folder)
    images = source.scan()
    (folder / f"00000{suffix}").replace(folder / f"00001{suffix}")

    readable = []
    for image_id, read in source.readers(images):
        try:
            readable.append(content_hash(read()))
        except Unreadable:
            assert image_id not in images["image_id"][8:].tolist()
    assert readable == images["image_id"][8:].tolist()


def test_watching_sees_a_new_shard_once_it_is_whole(tmp_path, files, monkeypatch):
    folder = write_shards(tmp_path / "shards", files, 2, ".tar")
    settings, published = SourceSettings(source=str(folder)), open_source(folder).scan()
    assert arrivals.settled_listing(settings) is None
    os.truncate(folder / "00001.tar", 12_000)  # As when it is being copied again.

    waiting = _without_unsettled(open_source(folder).scan(), published.drop(columns=STAMPS))

    assert waiting["image_id"].tolist() == published["image_id"].tolist()
    monkeypatch.setattr(arrivals, "SETTLE_SECONDS", 0)
    before = arrivals.settled_listing(settings)
    write_tar(folder / "00002.tar", files)
    assert arrivals.settled_listing(settings) not in (before, None)


def test_a_program_s_paths_start_where_it_runs(tmp_path, photos, files, monkeypatch):
    monkeypatch.chdir(photos)
    frame = pd.DataFrame({"file": list(files), "odd": [1, "a", None] * 4})
    given = [list(files), frame["file"], sorted(photos.rglob("*.png")), frame.set_index("file")]
    locations = list(map(kept, given))
    monkeypatch.chdir(tmp_path)

    for location in locations:
        images = open_source(location).scan()
        assert images["image_id"].tolist() == list(map(content_hash, files.values()))
    assert images["path"].tolist() == list(files) and images["column:odd"][1] == "a"


@pytest.mark.parametrize(
    "given, cause",
    [([], "no rows"), (7, "Cannot use a int"), (pd.DataFrame({"n": [1]}), "^The table has no col")],
)
def test_a_table_that_will_not_do_is_refused_and_not_kept(bare_home, given, cause):
    with pytest.raises(covey.InputError, match=cause):
        covey.run(given)

    assert list(bare_home.rglob("*.parquet")) == []


def test_names_of_collections(tmp_path):
    tar = write_tar(tmp_path / "crawl.tar.gz", {}, "w:gz")
    sources = [tar, tmp_path / "crawl/**/*.tar", "s3://b/crawl", "s3://b/crawl.zip", "gs://crawl"]

    assert {default_name(str(source)) for source in sources} == {"crawl"}


def test_a_column_that_parquet_cannot_hold_comes_back_as_text(photos):
    odd = {"bin": pd.cut([1, np.nan], [0, 2]), "month": pd.Period("2020-01"), "extra": [{}, {}]}
    frame = pd.DataFrame({"path": sorted(photos.rglob("*.png"))[:2], **odd})
    columns = source_columns(open_source(kept(frame)).scan())
    assert columns.fillna("").to_numpy().tolist() == [
        ["(0, 2]", "2020-01", "{}"],
        ["", "2020-01", "{}"],
    ]


def test_a_kept_table_has_no_credential_in_its_image_cells():
    location = kept([{"bytes": None, "path": "s3://me:hunter2@bucket/a.png"}])
    assert pd.read_parquet(kept_file(location))["image"][0]["path"] == "s3://***@bucket/a.png"


def test_a_64_bit_hash_keeps_its_digits_beside_a_gap():
    frame = pd.DataFrame(
        {"path": ["a.png", "b.png"], "hash": pd.array([2**64 - 1, None], "UInt64")}
    )
    assert str(open_source(kept(frame)).scan()["column:hash"][0]) == str(2**64 - 1)


def test_no_signature_is_kept_with_a_pyarrow_table():
    cells = [{"bytes": b"x", "path": "s3://b/a.png?X-Amz-Signature=secret"}, None]
    kept = kept_file(keep_table(pa.table({"image": cells}), "signed", lambda path: None)[1])
    stored = pd.read_parquet(kept)["image"]
    assert "secret" not in stored[0]["path"]
    assert (stored[0]["bytes"], stored[1]) == (b"x", None)
