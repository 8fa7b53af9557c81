import pandas as pd
import pytest
from PIL import Image

import covey
from covey.ops.store.collection import Collection
from tests.samples import vector_table, write_vectors

WILD = {"autoencoder": {"widths": [8], "optimizer": "sgd", "learning_rate": 1e9}}


def test_methods_are_tabled_and_plotted_and_nothing_is_published(cli, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 30, 30]))
    covey.run(source, labels="label", tuning=WILD)
    collection = Collection("v")
    before = collection.state, collection.settings, collection.latest
    files = ("--out", tmp_path / "table.csv", "--plot", tmp_path / "plot.png")

    printed = cli("compare", "v", "--methods", "kmeans,scan", "dec", *files)

    table = pd.read_csv(tmp_path / "table.csv", index_col="method")
    figures = ["quality", "agreement", "agreement_with_scan", "acc", "nmi", "ari"]
    assert table.loc[["kmeans", "scan"], figures].to_numpy() == pytest.approx(1)
    assert table.loc["dec", figures].isna().all() and "diverged" in table.loc["dec", "failure"]
    assert "diverged" in printed.err and "ACC" in printed.out
    assert Image.open(tmp_path / "plot.png").width > 1000
    assert (collection.state, collection.settings, collection.latest) == before


def test_without_labels_there_are_no_scores_and_bad_input_exits_2(cli, tmp_path):
    covey.run(write_vectors(tmp_path / "v.parquet", vector_table([20, 20])))

    printed = cli("compare", "v", "--methods", "kmeans", "-k", 4)

    assert printed.out.split("\n")[0].split() == [
        "method",
        "seconds",
        "quality",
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
