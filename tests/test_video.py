import io
import os
import shutil
import struct

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import covey
from covey.ops.errors import Fault
from covey.ops.images import cutouts, frames, video
from covey.ops.images.entries import distinct, require_images
from covey.ops.images.pictures import read_each
from covey.ops.images.sources import open_source
from covey.ops.settings import validated
from tests.samples import photo

RATE = 4


@pytest.fixture(autouse=True)
def nothing_held():
    cutouts._held.clear()


def write_video(path, pictures):
    path.parent.mkdir(exist_ok=True)
    size = np.shape(pictures[0])[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
    for picture in pictures:
        writer.write(np.asarray(picture)[..., ::-1].copy())
    writer.release()
    return path


def write_clock(path, seconds=50):
    """A white bar whose width is the second, and whose height is the frame within it."""
    pictures = np.zeros((seconds * RATE, 48, 48, 3), np.uint8)
    for number, picture in enumerate(pictures):
        picture[: 8 * (1 + number % RATE), : 1 + number // RATE % 48] = 255
    return write_video(path, pictures)


def time_shown(data):
    is_white = np.asarray(Image.open(io.BytesIO(data)).convert("L")) > 128
    return is_white[2].sum() - 1 + (is_white[:, 0].sum() / 8 - 1) / RATE


def opened(folder, every):
    return open_source(validated({"source": str(folder), "frames_every": every}))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "AVI"])
@pytest.mark.parametrize("every", [1.5, 15.25])
def test_each_row_has_the_frame_of_its_time(tmp_path, suffix, every):
    source = opened(write_clock(tmp_path / f"clips/a.{suffix}", 48).parent, every)
    images, failures = source.scan(), {}
    shown = dict(read_each(source.readers(images), time_shown, failures))
    assert list(images["frame_seconds"]) == list(np.arange(0, 48, every))
    assert ([shown[id_] for id_ in images["image_id"]], failures) == (
        list(images["frame_seconds"]),
        {},
    )


def test_a_video_that_is_listed_twice_has_the_same_rows_each_time(tmp_path):
    write_clock(tmp_path / "a.mp4", 2)
    (tmp_path / "list.csv").write_text("path\na.mp4\na.mp4\n")
    first, second = (opened(tmp_path / "list.csv", 1).scan_again(None, tmp_path) for _ in "12")
    assert list(first["frame_seconds"]) == list(second["frame_seconds"]) == [0, 1, 0, 1]


def test_vectors_stay_vectors_where_videos_are_taken(tmp_path):
    pd.DataFrame({"path": ["a"], "embedding": [[1.0, 2.0]]}).to_parquet(tmp_path / "a.parquet")
    assert opened(tmp_path / "a.parquet", 1).holds_vectors


def test_frames_in_an_archive_survive_the_trip_to_a_worker(tmp_path):
    photo("red", 0).save(write_clock(tmp_path / "clips/a.mp4", 2).with_name("b.png"))
    source = opened(shutil.make_archive(tmp_path / "clips", "tar", tmp_path / "clips"), 1)
    rows = pa.Table.from_pandas(source.scan()).to_pandas(ignore_metadata=True)
    assert len([read() for _, read in source.readers(rows)]) == 3


def test_without_the_flag_videos_are_passed_over_and_counted(tmp_path):
    folder = write_clock(tmp_path / "clips/a.mp4", 2).parent
    photo("red", 0).save(folder / "b.png")
    source = opened(folder, None)
    assert (list(source.scan()["path"]), source.passed_over) == (["b.png"], 1)
    (folder / "b.png").unlink()
    with pytest.raises(covey.InputError, match="videos need --frames-every"):
        require_images(source, source.scan())
    with pytest.raises(covey.InputError, match="is a video"):
        opened(folder / "a.mp4", None)
    assert len(opened(folder / "a.mp4", 1).scan()) == 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cut_off_video_gets_a_reason_and_keeps_the_frames_it_has(tmp_path, suffix, capfd):
    clip = write_clock(tmp_path / f"clips/a.{suffix}")
    os.truncate(clip, clip.stat().st_size * 2 // 3)
    source = opened(clip.parent, 5)
    images = source.scan()
    assert list(images["reason"].dropna().str[:20]) == ["the video is cut off"]
    shown = dict(read_each(source.readers(distinct(images)), time_shown, {}))
    assert list(shown.values()) == list(images["frame_seconds"].dropna())
    assert bool(shown) == (suffix != "mp4")  # Whose index is at its end.
    assert capfd.readouterr().err == ""


def test_a_playlist_or_an_empty_file_is_no_video(tmp_path):
    folder = write_clock(tmp_path / "clips/a.avi", 1).parent
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile a.avi\n")
    (folder / "empty.mov").touch()
    reasons = opened(folder, 5).scan()["reason"].fillna("")
    assert list(reasons) == ["", *["not a video in a supported format"] * 2]


def test_an_unchanged_video_is_not_read_again_and_a_changed_one_is_noticed(tmp_path, monkeypatch):
    folder = write_clock(tmp_path / "clips/a.mp4", 4).parent
    images = opened(folder, 1).scan_again(None, tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(frames, "timeline")
        assert opened(folder, 1).scan_again(None, tmp_path).equals(images)
    write_clock(folder / "a.mp4", 6)
    failures = {}
    assert not list(read_each(opened(folder, 1).readers(images), time_shown, failures))
    assert set(failures.values()) == {"the file changed during the run"}
    assert len(opened(folder, 1).scan_again(None, tmp_path)) == 6


def test_a_video_in_an_archive_gives_the_same_frames(tmp_path):
    folder = write_clock(tmp_path / "clips/a.mp4", 6).parent
    photo("red", 0).save(folder / "b.png")
    source = opened(shutil.make_archive(tmp_path / "clips", "zip", folder), 2)
    images = source.scan()
    assert set(images["image_id"]) == set(opened(folder, 2).scan()["image_id"])
    sent = pa.Table.from_pandas(images).to_pandas(ignore_metadata=True)  # As Ray's workers get it.
    shown = dict(read_each(source.readers(sent[sent["frame_seconds"].notna()]), time_shown, {}))
    assert list(shown.values()) == [0, 2, 4]


def test_a_phone_held_upright_gives_upright_frames(tmp_path):
    clip = write_video(tmp_path / "clips/a.mp4", np.zeros((2, 32, 48, 3), np.uint8))
    data = bytearray(clip.read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)
    clip.write_bytes(data)
    source = opened(clip.parent, 1)
    [(_, read)] = source.readers(images := source.scan())
    assert Image.open(io.BytesIO(read())).size == (images["width"][0], images["height"][0])
    assert images["width"][0] == 32


def test_a_failing_store_is_not_taken_for_the_end_of_the_video(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 2000 and size > 16:
                raise Fault("The store does not answer.")
            return super().read(min(size, 1000))

    with pytest.raises(Fault):
        video.timeline(Failing(write_clock(tmp_path / "a.mkv").read_bytes()))


@pytest.mark.parametrize("every", ["-1", "nan", "often"])
def test_a_bad_interval_is_refused(every):
    with pytest.raises(covey.InputError, match="frames_every cannot be"):
        validated({"source": "clips", "frames_every": every})


def test_frames_are_clustered_beside_photos(home, encoder, tmp_path):
    shots = [photo(color, seed) for color in ("red", "blue") for seed in range(8)]
    folder = write_video(tmp_path / "clips/a.mp4", np.repeat(shots, RATE, 0)).parent
    photo("blue", 100).save(folder / "b.png")
    quick = {"encoder": encoder, "method": "kmeans", "retraining": "none"}

    table = covey.run(folder, 2, frames_every=1, **quick).assignments

    assert list(table["frame_seconds"].fillna(-1)) == [*range(16), -1]
    assert list(table["cluster"] == table["cluster"][0]) == [True] * 8 + [False] * 9
    cutouts._held.clear()
    exported = covey.Curator("clips").export(tmp_path / "out").table["exported_as"]
    assert [Image.open(tmp_path / "out" / name).size for name in exported] == [(48, 48)] * 17
