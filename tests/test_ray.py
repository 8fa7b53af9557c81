"""Embedding and training on two local nodes."""

import signal
import socket
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import covey
from covey.ops.distributed import embedding
from covey.ops.distributed.machines import machine_for
from covey.ops.encoders.embedding import Encoder, joined
from covey.ops.images.entries import distinct
from covey.ops.images.kept_tables import keep_table
from covey.ops.images.sources import open_source
from covey.ops.methods.swav import SwAV
from covey.ops.settings import Settings
from covey.ops.training import loop
from covey.ops.training.loop import Method, Schedule, seeded
from covey.ops.training.sharing import require_same, workers
from covey.ops.training.views import PixelViews
from covey.ops.tuning import SwAVTuning
from tests.layouts import contents, image_table, write_shards
from tests.ray_nodes import NODE, local_cluster
from tests.samples import write_photos


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as started:
        yield started


@pytest.mark.slow
def test_a_lost_node_costs_no_image_and_repeats_none(cluster, encoder, tmp_path, monkeypatch):
    source = open_source(write_photos(tmp_path / "photos", each=200))
    cut = tmp_path / "photos/red/0.png"
    cut.write_bytes(cut.read_bytes()[:200])
    images, on_cluster, arrived = source.scan(), embedding.embed_on_cluster, []

    def losing_a_node(*arguments):
        for batch in on_cluster(*arguments):
            arrived.append(batch.ids)
            if len(arrived) == 2:
                cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            yield batch
        cluster.add_node(**NODE)

    monkeypatch.setattr(embedding, "embed_on_cluster", losing_a_node)
    settings = Settings(source="", ray_address=cluster.address)
    spread = Encoder(encoder).embed_new(source, images, machine_for(settings))
    shards = pd.read_parquet(Encoder(encoder).store.path, columns=["image_id"])
    monkeypatch.setenv("COVEY_HOME", str(tmp_path / "other"))
    alone = Encoder(encoder).embed_new(source, images)

    assert len(arrived) > 10 and sorted(np.concatenate(arrived)) == list(alone.embedded.ids)
    assert sorted(shards["image_id"]) == list(alone.embedded.ids)
    assert spread.failures == alone.failures and len(alone.failures) == 1
    np.testing.assert_allclose(spread.embedded.vectors, alone.embedded.vectors, atol=1e-6)
    np.testing.assert_array_equal(spread.embedded.sketches, alone.embedded.sketches)
    np.testing.assert_allclose(spread.embedded.measures, alone.embedded.measures, equal_nan=False)


@pytest.mark.slow
def test_a_node_with_a_gpu_embeds(cluster, encoder, tmp_path, monkeypatch):
    """The GPU is only claimed, so its actor computes on the CPU."""
    source = open_source(write_photos(tmp_path / "photos"))
    images, node = source.scan(), cluster.add_node(**NODE, num_gpus=1)
    settings = Settings(source="", ray_address=cluster.address, ray_gpus=2)
    monkeypatch.chdir(encoder)  # The node has another working folder.
    try:
        batches = list(embedding.embed_on_cluster(Path("."), source, images, settings))
    finally:
        cluster.remove_node(node)

    assert sorted(joined(batches).ids) == sorted(distinct(images)["image_id"])


def test_workers_read_shards_and_kept_tables(cluster, encoder, tmp_path):
    files = contents(write_photos(tmp_path / "photos", each=6))
    machine = machine_for(Settings(source="", ray_address=cluster.address))
    tars = write_shards(tmp_path / "tars", files, 2, ".tar")

    for location in (tars, keep_table(image_table(files), "kept", open_source)[1]):
        images = (source := open_source(location)).scan()
        batches = list(machine.embed_elsewhere(Path(encoder), source, images))
        assert sorted(joined(batches).ids) == sorted(images["image_id"])


@pytest.mark.slow
def test_a_node_without_the_mount_is_named(cluster, encoder, tmp_path):
    source = open_source(write_photos(tmp_path / "photos", each=2))
    images = source.scan()
    (tmp_path / "photos").rename(tmp_path / "elsewhere")

    with pytest.raises(covey.InputError, match="cannot see .*photos. Mount"):
        Encoder(encoder).embed_new(
            source, images, machine_for(Settings(source="", ray_address=cluster.address))
        )


@pytest.mark.slow
def test_two_workers_learn_what_one_process_does(cluster, tmp_path):
    """SwAV's Sinkhorn codes depend on the whole batch, and it uses the backbone twice a step."""
    source = open_source(write_photos(tmp_path / "photos"))
    views, _ = PixelViews.decode(source, distinct(source.scan()), 16, Settings(source=""), tmp_path)
    schedule = Schedule(
        epochs=3, steps_per_epoch=2, batch_size=15, learning_rate=0.1, optimizer="sgd"
    )

    class Backbone(nn.Linear):
        """In float32 and with no batch statistics, so that sharing the batch changes nothing."""

        def __init__(self):
            super().__init__(48, 32)
            self.register_buffer("most_rows", torch.tensor(0))

        def forward(self, pixels):
            self.most_rows.clamp_(min=len(pixels))
            with torch.autocast(pixels.device.type, enabled=False):
                return super().forward(nn.functional.adaptive_avg_pool2d(pixels, 4).flatten(1))

    def trained(address):
        with seeded(0):
            method = SwAV(Backbone(), 32, len(views), SwAVTuning(small_crops=1))
        start, settings = (
            method.backbone.weight.detach().clone(),
            Settings(source="", ray_address=address),
        )
        curves = machine_for(settings).train(
            method, views, schedule, 0, tmp_path / f"{bool(address)}"
        )
        return (
            curves["loss"],
            method.backbone.weight.detach().cpu() - start,
            method.backbone.most_rows,
        )

    losses, moved, rows = trained(None)
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    shared_losses, shared_moved, shared_rows = trained(cluster.address)

    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert (rows, shared_rows) == (30, 15)
    assert shared_losses == pytest.approx(losses, rel=0.01)
    assert (shared_moved - moved).norm() < 0.05 * moved.norm()


@pytest.mark.slow
def test_training_resumes_with_the_node_that_is_left(cluster, tmp_path, capfd):
    source = open_source(write_photos(tmp_path / "photos"))
    views, _ = PixelViews.decode(source, distinct(source.scan()), 16, Settings(source=""), tmp_path)
    schedule = Schedule(epochs=4, steps_per_epoch=2, batch_size=8, learning_rate=0.01)
    halfway = tmp_path / "halfway"

    class Waiting(Method):
        def before_epoch(self, views, epoch, epochs):
            loop.CHECKPOINT_SECONDS = 0
            # Too few rows to split, through batch statistics that differ between workers.
            require_same(self.outputs(self.backbone, views, rows=torch.arange(3)))
            if epoch == 2 and workers() == 2:
                halfway.touch()
                time.sleep(60)

        def losses(self, views, rows):
            loss = self.backbone(views.draw(rows, "plain")).float().square().mean()
            return {"loss": loss, "workers": torch.tensor(float(workers()))}

    ended = threading.Event()

    def lose_a_node():
        while not ended.wait(0.2):
            if halfway.exists():
                return cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)

    method = Waiting(nn.Sequential(nn.BatchNorm2d(3), nn.Flatten()))
    settings = Settings(source="", ray_address=cluster.address)
    (thread := threading.Thread(target=lose_a_node)).start()
    try:
        curves = machine_for(settings).train(method, views, schedule, 0, tmp_path / "checkpoint")
    finally:
        ended.set()
        thread.join()
        if halfway.exists():
            cluster.add_node(**NODE)

    assert curves["workers"] == [2, 2, 1, 1]
    assert "pid=" not in "".join(capfd.readouterr())


@pytest.mark.slow
def test_a_run_trains_and_embeds_on_the_cluster(cluster, cli, tmp_path):
    photos, config = write_photos(tmp_path / "photos"), tmp_path / "short.yaml"
    config.write_text("epochs: 3\nimage_size: 16\nkeep_color: true")

    cli(
        "run",
        photos,
        "-k",
        3,
        "--encoder",
        "simclr",
        "--config",
        config,
        "--ray-address",
        cluster.address,
    )

    table = covey.Curator("photos").assignments
    assert table.groupby(table["path"].str[0])["cluster"].nunique().tolist() == [1, 1, 1]
    assert table["cluster"].nunique() == 3
    assert covey.run(name="photos", ray_address=None).version == 1


@pytest.mark.parametrize("address", ["local", "auto", "ray://head:10001", "head", "head:99999"])
def test_only_a_host_and_port_is_an_address(cli, tmp_path, address):
    assert "host and port" in cli("run", tmp_path, "--ray-address", address, status=2).err


def test_a_cluster_that_does_not_answer_is_refused(cluster, cli, encoder, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = "--encoder", encoder, "--ray-address", f"127.0.0.1:{closed.getsockname()[1]}"

        assert "Cannot join Ray" in cli("run", write_photos(tmp_path / "a"), *options, status=2).err
