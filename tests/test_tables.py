"""Lists, vectors and config files as people really save them."""

import numpy as np
import pandas as pd
import pytest

import covey
from covey.ops.config_file import read_config
from covey.ops.images.sources import open_source
from covey.ops.settings import validated
from tests.samples import photo, vector_table, write_vectors

CLEAN = 'path,label\n"a, b.png",cat\né.png,dog\n'
LISTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": "path;label\na, b.png;cat\né.png;dog\n",
    "tabs": "path\tlabel\na, b.png\tcat\né.png\tdog\n",
    "header case": CLEAN.replace("path,label", " Path , LABEL"),
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "title": f"My photos,\n\n{CLEAN}",
    "separator hint": "sep=;\npath;label\na, b.png;cat\né.png;dog\n",
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "index column": ',path,label\n0,"a, b.png",cat\n1,é.png,dog\n',
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, form):
    for name in ("a, b.png", "é.png"):
        photo("red", len(name)).save(tmp_path / name)
    (tmp_path / "list.csv").write_bytes(LISTS[form].encode())

    images = open_source(tmp_path / "list.csv").scan("label")

    assert images[["path", "label"]].to_numpy().tolist() == [["a, b.png", "cat"], ["é.png", "dog"]]
    assert images["reason"].isna().all()


@pytest.mark.parametrize(
    "name, contents, cause",
    [
        ("list.csv", CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("list.csv", CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("list.csv", b"file\na.png\n", "no 'path' column"),
        ("list.parquet", b"PAR1 cut short", "not a readable Parquet"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)

    with pytest.raises(covey.InputError, match=cause):
        open_source(tmp_path / name)


@pytest.mark.parametrize(
    "contents",
    [
        b"n_clusters: 7\nkeep_color: true\n",
        b"\xef\xbb\xbf# Mine\r\n\r\nK: '7'\r\nKeep-Color: yes\r\n",
        "n_clusters: 7\nkeep_color: true\n".encode("utf-16"),
        b'{\n\t"n_clusters": 7,\n\t"keep_color": true\n}',
        b'\xef\xbb\xbf{\n\t"n_clusters": 7,\n\t"keep_color": true\n}',
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, contents):
    (tmp_path / "config").write_bytes(contents)

    settings = validated({"source": "x", **read_config(tmp_path / "config")})

    assert (settings.n_clusters, settings.keep_color) == (7, True)


@pytest.mark.parametrize("name", ["2024_01", "007", "1.10", "2024-13-01"])
def test_a_name_that_looks_like_a_number_or_a_date_is_kept_as_written(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / "c.yaml").write_text(f"source: {name}\nlabels: {name}")

    assert read_config(tmp_path / "c.yaml") == {"source": str(tmp_path / name), "labels": name}


def test_case_and_spaces_are_forgiven_in_choices(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "Method: SCAN\nTrain on: ' Embeddings'\nretraining: Self labelling\nencoder: SimCLR\n"
        "labels: Kind\ntuning: {SimCLR: {Optimizer: AdamW}}\n"
    )

    settings = validated({"source": "x", "preset": "FAST ", **read_config(tmp_path / "c.yaml")})

    assert settings == validated(
        {"source": "x", "preset": "fast", "retraining": "self-labelling", "encoder": "simclr"}
        | {"labels": "Kind", "tuning": {"simclr": {"optimizer": "adamw"}}}
    )


@pytest.mark.parametrize(
    "contents, cause",
    [
        ("seed: 1\nseed: 2\n", "seed is given again on line 2"),
        ("k: 3\nseed: 1\nN-Clusters: 4\n", "n_clusters is given again on line 3"),
        ('{"tuning": {"cc": {"epochs": 1, "epochs": 2}}}', "epochs is given again"),
        ("k:\xa03\nseed: 1\n", "no-break space"),
        ("tuning:\n\tcc: {}\n", r"line 2: found character '\\t'"),
    ],
)
def test_a_config_that_is_in_doubt_is_refused_with_the_cause(tmp_path, contents, cause):
    (tmp_path / "c.yaml").write_text(contents, encoding="utf-8")

    with pytest.raises(covey.InputError, match=cause):
        read_config(tmp_path / "c.yaml")


def test_a_misspelt_setting_is_refused_with_the_nearest_name(cli, tmp_path):
    (tmp_path / "config.yaml").write_text("n_cluster: 3\n")

    assert (
        "'n_clusters'?" in cli("run", tmp_path, "--config", tmp_path / "config.yaml", status=2).err
    )
    with pytest.raises(covey.InputError, match="'encoder'"):
        covey.run(tmp_path, encodr="x")


@pytest.mark.slow
def test_bad_vectors_are_reported_by_row(home, tmp_path):
    table = vector_table([10, 10])
    vectors = table["embedding"].tolist()
    vectors[0], vectors[4], vectors[8] = vectors[0][:9], np.zeros(64, np.float32), None
    vectors[2][5] = np.nan

    result = covey.run(
        write_vectors(tmp_path / "v.parquet", table.assign(embedding=pd.Series(vectors))), 2
    )

    assert result.assignments["reason"].dropna().tolist() == [
        "the vector in row 1 has 9 values, not 64",
        "the vector in row 3 has a missing or infinite value",
        "the vector in row 5 is all zeros",
        "the vector in row 9 is empty",
    ]
    assert result.assignments["cluster"].value_counts().to_dict() == {0: 10, 1: 6, -1: 4}


def test_a_torchvision_data_set_is_a_source(bare_home):
    raw = bare_home / "datasets/FashionMNIST/raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):  # In place already, so that nothing is downloaded.
        pixels = np.array([0x803, 3, 28, 28], ">i4").tobytes() + np.random.default_rng(0).bytes(
            3 * 784
        )
        (raw / f"{split}-images-idx3-ubyte").write_bytes(pixels)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(
            np.array([0x801, 3], ">i4").tobytes() + bytes([1, 8, 1])
        )

    images = open_source("Fashion-MNIST:test").scan("label")

    assert images["label"].tolist() == ["Trouser", "Bag", "Trouser"] and set(images["width"]) == {
        28
    }


def test_a_list_of_one_column_keeps_its_commas_and_quotes(tmp_path):
    (tmp_path / "list.csv").write_text('path\nSmith, John.png\n"x" y.png\n"a,""b"".png"\n')

    paths = open_source(tmp_path / "list.csv").scan()["path"]

    assert paths.tolist() == ["Smith, John.png", '"x" y.png', 'a,"b".png']


@pytest.mark.parametrize("group_size", [1, 7, 300, 1000])
def test_any_rows_are_read_whatever_the_row_groups(tmp_path, group_size):
    table = vector_table([700])
    table.to_parquet(tmp_path / "v.parquet", row_group_size=group_size)
    source = open_source(tmp_path / "v.parquet")
    images = source.scan()

    for count in (0, 1, 5, 200, 700):
        wanted = images.sample(count, random_state=count)
        read = {image_id: reader() for image_id, reader in source.readers(wanted)}
        assert read == {
            row.image_id: table["embedding"].iloc[row.row].tobytes() for row in wanted.itertuples()
        }
