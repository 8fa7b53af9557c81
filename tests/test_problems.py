"""Blank, tiny, dark, overexposed and blurry images, judged against their collection."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_digits

import covey
from covey.ops.encoders.embedding import Encoder
from covey.ops.images.crop import WHOLE_PICTURE
from covey.ops.images.problems import PROBLEMS, find_problems, measure_picture, problem_limits
from covey.ops.images.sources import open_source
from covey.pipelines.launch import launch

DAMAGE = {
    "blank": lambda image: Image.new("RGB", image.size, "gray"),
    "tiny": lambda image: image.resize((20, 20)),
    "dark": lambda image: image.point(lambda level: level // 6),
    "overexposed": lambda image: image.point(lambda level: min(255, 170 + level // 2)),
    "blurry": lambda image: image.filter(ImageFilter.GaussianBlur(7)),
}


def scene(seed, side=96):
    """Sharp discs of any color on a white and a black half."""
    random, image = np.random.default_rng(seed), Image.new("RGB", (side, side), (220,) * 3)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, side // 2, side, side), (20,) * 3)
    for _ in range(12):
        color = tuple(random.integers(20, 230, 3).tolist())
        draw.circle(random.uniform(0, side, 2).tolist(), random.uniform(0.05, 0.15) * side, color)
    return image


def problems_of(images):
    measures = np.stack(
        [measure_picture(image, WHOLE_PICTURE.pixels(image, 96), image.size) for image in images]
    )
    found = find_problems(pd.RangeIndex(len(images)), measures, problem_limits(measures))
    return found.dropna().to_dict()


def test_sound_icons_have_no_problem_and_a_dark_one_has():
    levels = (load_digits().images * 255 / 16).astype(np.uint8)
    digits = [Image.fromarray(digit).convert("RGB") for digit in levels]

    assert problems_of([DAMAGE["dark"](digits[0]), *digits]) == {0: "dark"}


def write_scenes(folder, seeds, damage=()):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        scene(seed).save(folder / f"{seed}.png")
    for problem in damage:
        DAMAGE[problem](scene([seeds[0], PROBLEMS.index(problem)])).save(folder / f"{problem}.png")
    return folder


def marked(table):
    return table.set_index("path")["problem"].dropna().to_dict()


@pytest.mark.parametrize("problem", PROBLEMS)
def test_damage_is_marked_unless_the_whole_collection_is_like_that(problem):
    sound = [scene(seed) for seed in range(20)]
    damaged = [DAMAGE[problem](image) for image in sound]

    assert problems_of(damaged[:2] + sound) == {0: problem, 1: problem}
    assert problems_of(damaged) == {}


def test_a_camera_that_runs_day_and_night_has_no_dark_frames():
    frames = [scene(seed) for seed in range(20)]

    assert problems_of(frames[:12] + [DAMAGE["dark"](frame) for frame in frames[12:]]) == {}


def test_the_blank_backs_of_pages_are_marked_and_hide_no_blur():
    backs = [Image.new("RGB", (96, 96), (250 + number % 5,) * 3) for number in range(12)]
    pages = [DAMAGE["blurry"](scene(0)), *map(scene, range(1, 12))]

    assert problems_of(backs + pages) == dict.fromkeys(range(12), "blank") | {12: "blurry"}


def test_a_sharp_subject_before_a_soft_or_white_ground_is_sound():
    portrait, product = DAMAGE["blurry"](scene(0)), Image.new("RGB", (96, 96), "white")
    for image in (portrait, product):
        image.paste(scene(1, side=56), (20, 20))

    assert problems_of([portrait, product, *map(scene, range(20))]) == {}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 120), st.integers(1, 120), st.sampled_from([(0, 0), (255, 255), (0, 255)]))
def test_any_shape_is_measured_and_is_sound_on_its_own(width, height, levels):
    pixels = np.random.default_rng(0).choice(np.uint8(levels), (height, width, 3))
    image = Image.fromarray(pixels)

    assert np.isfinite(measure_picture(image, WHOLE_PICTURE.pixels(image, 32), image.size)).all()
    assert problems_of([image]) == {}


def test_shards_without_measures_get_them_once_and_keep_their_vectors(encoder, tmp_path):
    source = open_source(write_scenes(tmp_path / "photos", range(4)))
    images, store = source.scan(), Encoder(encoder).store
    first = Encoder(encoder).embed_new(source, images).embedded
    (shard,) = store.path.iterdir()
    pq.write_table(pq.read_table(shard).drop_columns("measures"), shard)
    assert np.isnan(store.require(first.ids).measures).all()

    for _ in range(2):
        again = Encoder(encoder).embed_new(source, images)

    assert again.newly_embedded == 0 and len(list(store.path.iterdir())) == 2
    np.testing.assert_array_equal(again.embedded.vectors, first.vectors)
    np.testing.assert_array_equal(again.embedded.measures, first.measures)


@pytest.mark.slow
def test_problems_are_in_the_table_and_exports_can_leave_them_out(
    cli, encoder, tmp_path, monkeypatch
):
    folder = write_scenes(tmp_path / "photos", range(24), PROBLEMS)
    expected = {f"{problem}.png": problem for problem in PROBLEMS}

    printed = cli("run", folder, "-k", 2, "--encoder", encoder, "--out", tmp_path / "all.csv")
    cli("export", "photos", "--no-problems", "--out", tmp_path / "sound.csv")

    assert marked(pd.read_csv(tmp_path / "all.csv")) == expected and "1 blurry" in printed.out
    assert set(pd.read_csv(tmp_path / "sound.csv")["path"]) == {f"{n}.png" for n in range(24)}
    # New images are judged against the collection, and not against each other.
    (inbox := tmp_path / "inbox").mkdir()
    DAMAGE["dark"](scene(99)).save(inbox / "night.png")
    assert marked(covey.Curator("photos").assign(inbox)) == {"night.png": "dark"}
    (inbox / "night.png").move_into(folder)
    monkeypatch.setattr("covey.ops.images.arrivals.SETTLE_SECONDS", 0)
    launch("photos", {}, "place")
    assert marked(covey.Curator("photos").assignments) == expected | {"night.png": "dark"}
