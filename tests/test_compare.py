import pandas as pd
import pytest
from PIL import Image

import covey
from covey.comparison import compare
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.store.collection import Collection
from tests.samples import vector_table, write_photos, write_vectors

WILD = {"autoencoder": {"widths": [8], "optimizer": "sgd", "learning_rate": 1e9}}


def test_methods_are_tabled_and_plotted_and_nothing_is_published(cli, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 30, 30]))
    covey.run(source, labels="label", tuning=WILD)
    collection = Collection("v")
    before = collection.state, collection.settings
    files = ("--out", tmp_path / "table.csv", "--plot", tmp_path / "plot.png")

    printed = cli("compare", "v", "--methods", "kmeans,scan", "dec", *files)

    table = pd.read_csv(tmp_path / "table.csv", index_col="method")
    figures = ["separation", "quality", "agreement", "agreement_with_scan", "acc", "nmi", "ari"]
    assert table.loc[["kmeans", "scan"], figures].to_numpy() == pytest.approx(1)
    assert table.loc["dec", figures].isna().all() and "diverged" in table.loc["dec", "failure"]
    assert "diverged" in printed.err and "ACC" in printed.out
    assert Image.open(tmp_path / "plot.png").width > 1000
    assert (collection.state, collection.settings) == before


def test_the_published_neighbors_are_read_even_after_a_run_that_failed(cli, tmp_path, monkeypatch):
    source = write_vectors(tmp_path / "v.parquet", vector_table([20, 20]))
    covey.run(source)
    write_vectors(source, vector_table([20, 20, 20]))
    cli("run", source, "-k", 100, status=2)
    monkeypatch.delattr(Neighborhood, "of")

    assert compare("v", "kmeans").labels["kmeans"].value_counts().tolist() == [20, 20]


@pytest.mark.slow
def test_tuning_for_pixels_is_not_used_on_embeddings(tmp_path):
    photos = write_photos(tmp_path / "photos", each=12)
    options = {"encoder": "scratch", "method": "cc", "retraining": "none", "image_size": 16}
    covey.run(photos, n_clusters=2, tuning={"cc": {"epochs": 4, "batch_size": 4}}, **options)

    assert compare("photos", "cc", n_clusters=5).table["failure"].isna().all()


def test_a_batch_that_is_too_small_for_k_fails_only_its_method(cli, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([20, 20]))
    covey.run(source, labels="label", tuning={"cc": {"batch_size": 2}})

    for methods in ("cc,kmeans", "cc"):
        printed = cli("compare", "v", "--methods", methods, "-k", 3, "--out", tmp_path / "t.csv")

        assert "cc cannot fill 3 clusters" in printed.err
        assert pd.read_csv(tmp_path / "t.csv")["score"].count() == methods.count("kmeans")


def test_without_labels_there_are_no_scores_and_bad_input_exits_2(cli, tmp_path):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([20, 20])))

    printed = cli("compare", "v", "--methods", "kmeans", "-k", 4)

    assert printed.out.split("\n")[0].split() == [
        "method",
        "seconds",
        "separation",
        "score",
        "agreement",
    ]
    assert (Collection("v").path / "comparison.png").exists()
    for arguments, cause in [
        (["nobody"], "no collection"),
        (["v", "--methods", "deck"], "no method 'deck'"),
        (["v", "-k", 40], "Give -k"),
        (["v", "--plot", "plot.txt"], ".png"),
    ]:
        assert cause in cli("compare", *arguments, status=2).err
