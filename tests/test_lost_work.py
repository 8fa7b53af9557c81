"""What people have done is not lost, and what they have deleted is not kept."""

import base64
import os
import re
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

import covey
from covey.ops.curation import edits
from covey.ops.stages import candidate as candidates
from covey.ops.store.collection import Collection
from covey.review.routes import index
from tests.samples import vector_table, write_photos, write_vectors

SIZES = [60, 50, 40, 30]


def by_path(name):
    return covey.Curator(name).assignments.set_index("path")


@pytest.fixture
def source(home, tmp_path):
    return write_vectors(tmp_path / "v.parquet", vector_table(SIZES))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rename", "split", "move"])
def test_a_correction_made_during_a_run_holds_though_the_run_ends_its_cluster(
    source, monkeypatch, kind
):
    first = covey.run(source, 4).assignments
    collection, propose, corrected = Collection("v"), candidates.propose, []

    def propose_then_correct(*arguments, **options):
        candidate = propose(*arguments, **options)
        ended = min({0, 1, 2, 3} - set(candidate.table()["cluster"]))
        if kind == "move":
            edits.move(collection, first["image_id"][first["cluster"] != ended][:1], ended)
        else:
            getattr(edits, kind)(collection, ended, *["mine"] * (kind == "rename"))
        table = by_path("v")
        corrected.append(table[table["cluster"].isin([ended, 4])][["cluster", "cluster_name"]])
        return candidate

    with monkeypatch.context() as patch:
        patch.setattr(candidates, "propose", propose_then_correct)
        assert covey.run(source, 2).version == 2

    (wanted,) = corrected
    for _ in range(2):
        pd.testing.assert_frame_equal(by_path("v").loc[wanted.index, wanted.columns], wanted)
        covey.run(source)
    covey.Curator("v").undo()
    assert 4 not in set(by_path("v")["cluster"]) and by_path("v")["cluster_name"].isna().all()


@pytest.mark.slow
def test_moving_a_near_copy_moves_only_it_and_undo_restores_its_confidence(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos")
    Image.open(photos / "red/0.png").resize((40, 40)).save(photos / "red/small.png")
    before = covey.run(photos, 3, encoder=encoder).assignments.set_index("path")
    assert before["near_duplicate_of"]["red/small.png"] == "red/0.png"
    blue = before["cluster"]["blue/0.png"]
    moved = ["red/small.png", before["confidence"].filter(like="green").idxmin()]
    covey.Curator("photos").move(moved, to=blue)

    after = covey.run(photos).assignments.set_index("path")

    reds = after["cluster"][after.index.str.startswith("red/")]
    assert list(reds.index[reds == blue]) == ["red/small.png"]
    covey.Curator("photos").undo()
    columns = ["cluster", "confidence"]
    assert by_path("photos").loc[moved, columns].equals(before.loc[moved, columns])
    assert before["confidence"][moved[1]] < 1


@pytest.mark.slow
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_lost_correction_is_named_and_no_other_is_overwritten(cli, source, position):
    covey.run(source, 4)
    for cluster in range(3):
        edits.rename(Collection("v"), cluster, f"name {cluster}")
    lost = Collection("v").path / f"corrections/{position:08}.json"
    lost.unlink()

    assert str(lost) in cli("rename", "v", 3, "new", status=1).err

    lost.write_text('{"kind": "undo"}')
    edits.rename(Collection("v"), 3, "new")
    names = {f"name {cluster}" for cluster in range(3) if cluster != position}
    assert set(by_path("v")["cluster_name"].dropna()) == names | {"new"}


@pytest.mark.slow
def test_a_damaged_file_is_named_and_other_collections_work(cli, source):
    for name in ("sound", "hurt"):
        covey.run(source, 2, name=name)
    edits.rename(Collection("hurt"), 0, "x")

    for file in ("settings.json", "state.json", "versions/1.json", "corrections/00000000.json"):
        whole = (path := Collection("hurt").path / file).read_bytes()
        for damaged in (whole[:9], b"[]", b"\xff\0"):
            path.write_bytes(damaged)
            listed = cli("list")
            assert re.search(r"sound +1 +180 +2", listed.out) and str(path) in listed.err
            assert str(path) in cli("history", "hurt", status=1).err
            assert index(None).status_code < 400
        path.write_bytes(whole)


def jpegs_in(folder):
    """The start of every JPEG in any file, whether it is stored as bytes or in base64."""
    found = set()
    for path in filter(os.path.isfile, folder.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".jpg":
            found.add(data[:900])
        for text in re.findall(rb"data:image/jpeg;base64,([\w+/]{800,1200})", data):
            found.add(base64.b64decode(text[: len(text) // 4 * 4]))
    return found


@pytest.mark.slow
def test_no_picture_of_a_deleted_photo_outlasts_a_prune(cli, home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos", each=4, colors=("red", "green", "violet"))
    covey.run(photos, 3, encoder=encoder)
    then = jpegs_in(home)
    shutil.rmtree(photos / "violet")
    covey.run(photos, 2)
    private = then - jpegs_in(home / "collections/photos/stages/report")
    assert len(private) >= 5 and private <= jpegs_in(home)  # Four thumbnails and a contact sheet.

    cli("prune", "photos")

    assert not private & jpegs_in(home)
    assert len(pd.read_parquet(home / "collections/photos/pictures.parquet")) == 8
    assert len(list(home.glob("artifacts/**/report.html"))) == 1


@pytest.mark.slow
def test_prune_frees_space_before_it_needs_any(home, source):
    for k in (4, 3, 2):
        covey.run(source, k)
    command = [sys.executable, "-B", "-m", "covey", "prune", "v", "--keep", "1"]

    def no_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    subprocess.run(command, preexec_fn=no_writing, capture_output=True)

    assert len(list(home.glob("collections/v/stages/classifier/*"))) == 1
    assert [version.number for version in Collection("v").versions()] == [3]
    assert covey.run(source, 4).version == 4


def test_every_file_in_a_home_is_as_open_as_the_umask_says(bare_home, encoder, tmp_path):
    usual = os.umask(0o002)
    try:
        covey.run(write_photos(tmp_path / "photos", each=4), 3, encoder=encoder)
        covey.Curator("photos").rename(0, "shared")
    finally:
        os.umask(usual)

    assert list(bare_home.rglob("*.safetensors"))
    assert [path for path in bare_home.rglob("*") if ~path.stat().st_mode & 0o064] == []


@pytest.mark.slow
def test_images_that_are_unknown_count_as_wrong(home, tmp_path):
    from covey.pipelines.launch import launch

    table = vector_table([40, 40, 20])
    source = write_vectors(tmp_path / "v.parquet", table[table["label"] < 2])
    covey.run(source, 2, labels="label")
    write_vectors(source, table)

    facts = launch("v", {}, "place").facts

    assert (facts["assignments"]["unknown"], facts["evaluation"]["published_acc"]) == (20, 0.8)
