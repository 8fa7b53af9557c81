"""Whole runs on every kind of source, and a real S3 server that fails in its usual ways."""

import io
import itertools
import sys

import dagster as dg
import fsspec
import numpy as np
import pandas as pd
import pytest

import covey
from covey.ops.curation.answers import Answers
from covey.ops.images import arrivals
from covey.ops.images.entries import content_hash
from covey.ops.images.sources import open_source
from covey.ops.report.catalog import Catalog
from covey.ops.settings import validated
from covey.ops.store.collection import Collection
from covey.ops.store.remote import RemoteFile, Unreachable
from covey.ops.store.urls import without_credentials
from covey.pipelines.definitions import defs
from covey.pipelines.instance import open_instance
from covey.review.pictures import Pictures
from tests.bucket import KEY, SECRET, local_bucket
from tests.layouts import contents, image_table, write_shards, write_tar, write_zip
from tests.samples import write_photos
from tests.test_boxes import crops, scanned, write_coco, write_scenes
from tests.test_video import time_shown, write_clock

QUICK = {"method": "kmeans", "retraining": "none"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with local_bucket(tmp_path_factory.mktemp("s3")) as gate:
        yield gate


@pytest.fixture
def bucket(served):
    served.reset()
    return served


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), each=6)


@pytest.fixture
def impatient(bucket, monkeypatch):
    """With no retries, which would take a quarter of a minute."""
    monkeypatch.setitem(
        fsspec.config.conf, "s3", {"config_kwargs": {"retries": {"max_attempts": 0}}}
    )


def clusters(table):
    return dict(zip(table["image_id"], table["cluster"], strict=True))


def test_every_kind_of_source_gives_one_result(cli, bucket, photos, encoder, tmp_path, monkeypatch):
    files = contents(photos)
    sources = {
        "shards": write_shards(tmp_path / "shards", files, 3),
        "tar": write_tar(tmp_path / "a.tar", files),
        "bucket": bucket.put(photos, "every"),
        "frame": image_table(files).assign(site="north"),
    }
    expected = clusters(covey.run(photos, 3, encoder=encoder, **QUICK).assignments)
    assert len(set(expected.values())) == 3

    for name, source in sources.items():
        for vectors in (tmp_path / "home").glob("vectors/*/*"):
            vectors.unlink()  # Or only the folder's images would ever be decoded.
        result = covey.run(source, 3, name=name, encoder=encoder, watch=True, **QUICK)
        assert clusters(result.assignments) == expected, name
        answers = Answers(Collection(name))
        pictures = Pictures(answers, Catalog(answers))
        assert all(pictures.jpeg(image_id, "small") for image_id in expected)
        cli("export", name, "--out", tmp_path / f"{name}-sorted")
        exported = (tmp_path / f"{name}-sorted").glob("*/*")
        assert {
            content_hash(file.read_bytes()): int(file.parent.name) for file in exported
        } == expected

    monkeypatch.setattr(arrivals, "SETTLE_SECONDS", 0)
    with open_instance() as instance:
        context = dg.build_sensor_context(instance=instance, definitions=defs)
        sensor = defs.resolve_sensor_def("place_arrivals")
        first = sensor(context)
        assert {request.partition_key for request in first.run_requests} == set(sources)
        bucket.put(
            write_photos(tmp_path / "new", 1, ("red",), start=50) / "red/50.png", "every/n.png"
        )
        context.update_cursor(first.cursor)
        assert [one.partition_key for one in sensor(context).run_requests] == ["bucket"]


@pytest.mark.slow
def test_an_outage_publishes_nothing_and_leaks_nothing(
    cli, home, bucket, impatient, photos, encoder, tmp_path
):
    url, out = bucket.put(photos, "outage"), "s3://bucket/outage/result.csv"
    run = ["run", url, "-k", 3, "--encoder", encoder, "--method", "kmeans", "--retraining", "none"]
    cli(*run, "--out", out)
    assert len(pd.read_csv(io.BytesIO(bucket.files.cat(out)))) == 18
    bucket.reset()
    assert "unchanged" in cli(*run).out and bucket.fetched == []

    more = write_photos(tmp_path / "more", each=3, start=20)
    bucket.put(more, "outage/more")
    bucket.before = lambda method, path: bucket.server.stop() if len(bucket.fetched) > 9 else None
    error = cli(*run, "--allow-shrink", status=1).err  # After the scan, while it embeds.
    assert error.startswith(f"covey: Cannot read {url}/more/") and error.count("\n") == 1
    assert Collection("outage").state.versions == [1]

    bucket.server.start()
    bucket.reset()
    assert "27 images in 3 clusters" in cli(*run, "--out", out).out
    cli("export", "outage", "--out", "s3://bucket/outage/sorted")
    assert len(bucket.files.glob("bucket/outage/sorted/*/*.png")) == 27
    assert len(open_source(url).scan()) == 27
    assert "not empty" in cli("export", "outage", "--out", f"{url}/sorted/", status=2).err
    bucket.files.pipe_file("bucket/mine.csv", b"a,b\n1,2\n")
    assert "s3://bucket/mine.csv exists" in cli(*run, "--out", "s3://bucket/mine.csv", status=2).err
    for file in filter(lambda path: path.is_file(), home.rglob("*")):
        assert not any(secret.encode() in file.read_bytes() for secret in (KEY, SECRET)), file


@pytest.mark.parametrize("form", ["objects", "shards", "tars", "a.tar.gz", "a.zip", "list.csv"])
def test_what_is_unchanged_is_not_fetched_again(bucket, photos, tmp_path, form):
    files, local = contents(photos), tmp_path / form
    if form == "list.csv":
        bucket.put(photos, "forms/listed")
        paths = [
            f"{start}listed/{name}"
            for name, start in zip(files, itertools.cycle(["", "s3://bucket/forms/"]))
        ]
        pd.DataFrame({"path": paths}).to_csv(local)
    elif form == "objects":
        photos.copy(local)
        (local / "red/0.png").rename(local / "red/0")
        (local / "LICENSE").write_text("words")
    elif "." in form:
        write_zip(local, files) if form == "a.zip" else write_tar(local, files, "w:gz")
    else:
        write_shards(local, files, 3, ".tar" if form == "tars" else ".parquet")
    source = open_source(bucket.put(local, f"forms/{form}"))

    images = source.scan_again("folders" if form != "list.csv" else None, tmp_path)

    ids = sorted(map(content_hash, files.values()))
    assert sorted(images["image_id"]) == ids
    assert sorted(content_hash(read()) for _, read in source.readers(images)) == ids
    bucket.reset()
    again = open_source(source.settings).scan_again(None, tmp_path)
    assert sorted(again["image_id"]) == ids and bucket.fetched == []


def test_a_changed_object_alone_is_fetched(bucket, photos, tmp_path):
    source = open_source(bucket.put(photos, "changing") + "/*/[01].png")
    source.scan_again(None, tmp_path)
    bucket.files.pipe_file("bucket/changing/red/0.png", data := contents(photos)["red/5.png"])
    bucket.files.rm_file("bucket/changing/red/1.png")
    bucket.reset()

    images = source.scan_again(None, tmp_path).set_index("path")

    assert bucket.fetched == ["/bucket/changing/red/0.png"]
    assert len(images) == 5 and images["image_id"]["red/0.png"] == content_hash(data)


def test_a_long_listing_is_read_to_its_end(bucket):
    bucket.files.pipe({f"bucket/many/{number}.png": b"" for number in range(1010)})

    assert len(open_source("s3://bucket/many").stamps()) == 1010
    assert sum("list-type" in path for _, path in bucket.requests) == 2


def test_passing_errors_are_tried_again(bucket, photos):
    url, statuses = bucket.put(photos, "flaky"), itertools.cycle([500, 503])
    first_time = lambda request: bucket.requests.count(request) == 1  # noqa: E731
    bucket.before = lambda *request: first_time(request) and next(statuses)

    images = open_source(url).scan()

    assert len(images) == 18 and images["reason"].isna().all() and len(bucket.fetched) == 36


@pytest.mark.parametrize(
    "status, cause", [(403, "refused"), (500, "try again"), (404, "no such b")]
)
def test_a_refusal_is_not_taken_for_a_deletion(bucket, impatient, photos, tmp_path, status, cause):
    url = bucket.put(photos, "refused")
    tar = bucket.put(write_tar(tmp_path / "a.tar", contents(photos)), "refused-tars/a.tar")
    (tmp_path / "list.csv").write_text(f"path\n{url}/red/0.png\n{url}/gone.png\n")
    sources = list(map(open_source, [url, tar, tar.removesuffix("/a.tar"), tmp_path / "list.csv"]))
    scans = [source.scan() for source in sources]
    assert scans[-1]["reason"].fillna("").tolist() == ["", "no such object"]
    bucket.before = lambda method, path: status

    for source, images in zip(sources, scans, strict=True):
        with pytest.raises(Unreachable, match=cause):
            source.scan(earlier=images)
        with pytest.raises(Unreachable, match=cause):
            list(source.readers(images[:1]))


def test_a_refused_folder_under_a_pattern_is_not_taken_for_empty(bucket, impatient, photos):
    source = open_source(bucket.put(photos, "in-part") + "/*/*.png")
    assert source.scan()["path"].tolist() == list(contents(photos))
    bucket.before = lambda method, path: 403 if "red" in path else None

    with pytest.raises(Unreachable, match="refused"):
        source.scan()


def test_an_object_reads_as_its_file_does(bucket):
    rng = np.random.default_rng(0)
    bucket.files.pipe_file("bucket/noise", data := rng.bytes(10**6))
    remote, local = RemoteFile("s3://bucket/noise"), io.BytesIO(data)

    for _ in range(60):
        if rng.random() < 0.3:
            assert remote.seek(position := int(rng.integers(1.1e6))) == local.seek(position)
        size = int(rng.choice([0, 1, 512, 70_000, 300_000]))
        assert remote.read(size) == local.read(size)


def test_a_credential_in_an_address_is_never_stored(tmp_path):
    signed = ["s3://me:hunter2@bucket/a.png", "az://box/a.png?sv=1&sig=hunter2"]
    for url in signed:
        with pytest.raises(covey.InputError, match="has a credential") as refusal:
            covey.run(url)
        assert "hunter2" not in str(refusal.value)
        with pytest.raises(covey.InputError, match="^boxes cannot be a URL: [^/]*$"):
            covey.run(tmp_path, boxes=url)
    pd.DataFrame({"path": signed, "origin": signed}).to_csv(tmp_path / "list.csv")

    images = open_source(tmp_path / "list.csv").scan()

    assert images["reason"].str.contains("has a credential").all()
    assert "hunter2" not in images.to_csv()
    assert without_credentials(plain := "https://example.com:8443/logo@2x.png") == plain


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)

    assert cli("run", "gs://photos", status=2).err == (
        "covey: gs:// needs another package. In covey's folder, run: pip install '.[gs]'\n"
    )


def test_frames_and_boxes_are_cut_from_a_bucket(bucket, tmp_path):
    folder = write_clock(write_scenes(tmp_path / "both") / "a.mkv", 6).parent
    url = bucket.put(folder, "cutouts")
    source = open_source(validated({"source": url, "frames_every": 2}))
    frames = source.scan().dropna(subset="frame_seconds")
    assert [time_shown(read()) for _, read in source.readers(frames)] == [0, 2, 4]
    coco = write_coco(tmp_path / "coco.json", ["1.png"])
    assert [crop.shape[0] for crop in crops(*scanned(url, coco))] == [30, 60, 40]
