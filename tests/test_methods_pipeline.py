"""Encoders and methods that train on pixels, and what a run of one leaves behind."""

import numpy as np
import pandas as pd
import pytest
import torch

import covey
from covey.assets.mlflow_client import connect
from covey.ops.clustering.on_pixels import fit_on_pixels
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.networks import Backbone
from covey.ops.encoders.training import train_encoder
from covey.ops.images.sources import open_source
from covey.ops.settings import METHODS, validated
from covey.ops.store.collection import Collection
from covey.ops.training import loop
from tests.samples import vector_table, write_photos, write_vectors
from tests.test_pipeline import by_folder

SMALL = {"n_clusters": 3, "image_size": 16, "keep_color": True}
QUICK = {
    "autoencoder": {"widths": [32], "epochs": 12},
    "spice": {"heads": 3, "epochs": 4},
    **{name: {"epochs": 15} for name in ("cc", "pica", "dccm")},
    **{name: {"epochs": 3} for name in ("scan", "dec", "dcn", "fixmatch", "self-labelling")},
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    source = open_source(write_photos(tmp_path_factory.mktemp("photos"), each=12))
    return source, source.scan()


def fit(photos, encoder, method, checkpoint):
    given = {"source": "", "method": method, "train_on": "pixels", "tuning": QUICK}
    return fit_on_pixels(Encoder(encoder), *photos, validated(given | SMALL), checkpoint)


@pytest.fixture
def start(photos, tmp_path):
    """The folder of a new network."""
    settings = validated({"source": "", "encoder": "scratch", "method": "cc", **SMALL})
    train_encoder(*photos, settings, tmp_path / "unused")[0].save(tmp_path / "start")
    return tmp_path / "start"


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"kmeans"}))
def test_each_method_sorts_pixels_and_all_but_spice_move_the_network(photos, start, method):
    backbone, ids, fitted = fit(photos, start, method, start.parent / "state.safetensors")

    paths = photos[1].set_index("image_id")["path"][ids].to_numpy()
    table = pd.DataFrame({"path": paths, "cluster": fitted.labels, "status": "clustered"})
    assert by_folder(table) == 1
    first_layers = (
        next(network.parameters()).cpu() for network in (backbone, Backbone.load(start))
    )
    assert torch.equal(*first_layers) == (method == "spice")


@pytest.mark.parametrize("encoder", ["swav", "sela", "deepcluster"])
def test_an_encoder_resumes_to_the_same_weights(photos, encoder, tmp_path, monkeypatch):
    settings = validated({"source": "", "encoder": encoder, "epochs": 4, "sobel": True, **SMALL})
    straight, curves = train_encoder(*photos, settings, tmp_path / "straight")
    stop_after_saves(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train_encoder(*photos, settings, tmp_path / "state")

    resumed, resumed_curves = train_encoder(*photos, settings, tmp_path / "state")

    assert resumed_curves == curves and len(curves["loss"]) == 4
    assert resumed.current_spec() == straight.current_spec()


def test_dcn_resumes_in_its_second_phase(photos, start, tmp_path, monkeypatch):
    straight = fit(photos, start, "dcn", tmp_path / "straight.safetensors")[2]
    stop_after_saves(monkeypatch, QUICK["autoencoder"]["epochs"] + 1)
    with pytest.raises(KeyboardInterrupt):
        fit(photos, start, "dcn", tmp_path / "state.safetensors")

    resumed = fit(photos, start, "dcn", tmp_path / "state.safetensors")[2]

    np.testing.assert_equal(vars(resumed), vars(straight))


def stop_after_saves(monkeypatch, count):
    save, saves = loop.save_checkpoint, iter(range(1, 1000))

    def save_and_stop(*state):
        save(*state)
        if next(saves) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "save_checkpoint", save_and_stop)


@pytest.mark.slow
def test_a_network_that_a_method_trained_is_recorded_pinned_and_places_images(home, tmp_path):
    photos = write_photos(tmp_path / "photos", each=12)

    first = covey.run(photos, encoder="scratch", method="cc", tuning=QUICK, **SMALL)
    write_photos(photos, each=2, start=12)
    placed = covey.Curator("photos").assign(photos)
    second = covey.run(photos, retraining="none")

    assert by_folder(first.assignments) == by_folder(placed) == by_folder(second.assignments) == 1
    assert first.stages["classifier"]["trained"] == "the network, on pixels"
    assert second.stages["encoder"]["reused"] and second.stages["clusters"]["changed_share"] == 0
    collection, client = Collection("photos"), connect()
    assert "encoder.json" in collection.output(collection.published, "classifier").files
    run_id = collection.output(collection.published, "encoder").made_by["mlflow_run"]
    assert len(client.get_metric_history(run_id, "training/instance")) == QUICK["cc"]["epochs"]
    files = {artifact.path for artifact in client.list_artifacts(run_id)}
    assert {"weights.safetensors", "method.safetensors"} <= files
    assert not list(collection.scratch.glob("*.safetensors"))


def test_a_diverged_run_names_its_cause_and_publishes_nothing(cli, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([20, 20]))
    config = tmp_path / "wild.yaml"
    config.write_text("tuning: {autoencoder: {widths: [8], optimizer: sgd, learning_rate: 1e9}}")

    printed = cli("run", source, "-k", 2, "--method", "dec", "--config", config, status=1)

    assert "Autoencoder diverged" in printed.err and printed.err.count("\n") == 1
    assert Collection("v").published is None
