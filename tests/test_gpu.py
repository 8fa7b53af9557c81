"""The paths that only a GPU takes. These need neither Dagster nor MLflow."""

from contextlib import contextmanager

import faiss
import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from covey import Clusterer
from covey.ops.clustering import gpu_search
from covey.ops.clustering.head import Head
from covey.ops.clustering.network_retraining import retrain_network
from covey.ops.clustering.on_pixels import fit_on_pixels
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.clustering.retraining import retrain
from covey.ops.clustering.search import search
from covey.ops.clustering.space import Space
from covey.ops.devices import device
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.machine import HERE
from covey.ops.encoders.networks import RESNET, Backbone, untrained
from covey.ops.encoders.probes import agreement, probe_pictures
from covey.ops.encoders.training import train_encoder
from covey.ops.images.decode import decode
from covey.ops.images.sources import open_source
from covey.ops.methods.simclr import SimCLR
from covey.ops.settings import BOTH, DINOV2, METHODS, Settings, validated
from covey.ops.training import loop, views
from covey.ops.training.augment import Augmentation
from covey.ops.training.loop import Schedule, seeded, train
from covey.ops.training.views import PixelViews
from tests.samples import groups, write_photos

pytestmark = pytest.mark.skipif(device().type != "cuda", reason="there is no GPU")

QUICK = {
    "autoencoder": {"widths": [32], "epochs": 60},
    "spice": {"heads": 3, "epochs": 4},
    **{name: {"epochs": 40} for name in ("cc", "pica", "dccm")},
    **{name: {"epochs": 3} for name in ("scan", "dec", "dcn")},
}
SMALL = {"source": "", "n_clusters": 3, "image_size": 16, "keep_color": True}
DRIFT = 0.05  # A GPU's kernels may add in any order, so two runs' losses part.
SCHEDULE = Schedule(epochs=4, steps_per_epoch=4, batch_size=64, learning_rate=1e-3)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    source = open_source(write_photos(tmp_path_factory.mktemp("photos"), each=24))
    return source, source.scan()


def simclr():
    with seeded(0):
        return SimCLR(untrained(RESNET, 32), 512, 0.3)


def patches():
    """784 pieces of real photos."""
    pixels = probe_pictures(224).reshape(16, 7, 32, 7, 32, 3).swapaxes(2, 3).reshape(-1, 32, 32, 3)
    return PixelViews(pixels, Augmentation(), np.arange(len(pixels)))


def embedded(encoder, source, images):
    return np.concatenate([batch.vectors for batch in encoder.embed(source.readers(images), {})])


@contextmanager
def memory_cap(megabytes):
    """Over what is held already."""
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(("preset", "architecture"), [("fast", DINOV2), ("default", BOTH)])
def test_published_encoders_give_the_vectors_of_float32_on_the_cpu(data, preset, architecture):
    source = open_source(data / "imagenette.parquet")
    images, encoder = source.scan()[:70], Encoder(ready_encoder(Settings(source="", preset=preset)))
    spec, crop = encoder.spec, encoder.spec.crop
    pictures = [decode(read(), crop.least_side(224)) for _, read in source.readers(images)]
    pixels = torch.tensor(np.stack([crop.pixels(each, 224) for each in pictures]))
    with torch.no_grad():
        exact = Backbone.load(encoder.folder).eval()(pixels.permute(0, 3, 1, 2) / 255).numpy()

    vectors = embedded(encoder, source, images)

    assert (spec.architecture, spec.runtime, spec.image_size) == (architecture, "torch", 224)
    for part in np.split(np.arange(spec.dimensions), [384] if architecture == BOTH else []):
        assert agreement(exact[:, part], vectors[:, part]) > 0.995


def test_retraining_the_default_encoder_moves_dinov2_a_little_and_siglip_not(photos, tmp_path):
    settings = Settings(source="")
    encoder, labels = Encoder(ready_encoder(settings)), np.arange(72) // 24
    before, first = embedded(encoder, *photos), Backbone.load(encoder.folder).weights()
    space = Space.around(before)
    head = Head.toward_centroids(space.points(before), labels, 3)
    pseudo = PseudoLabels(np.arange(72), labels, np.full(72, "reliable"))

    backbone, head, _ = retrain_network(
        encoder, space, head, pseudo, *photos, settings, tmp_path / "state", HERE
    )

    backbone.save(tmp_path / "trained")
    after = embedded(Encoder(tmp_path / "trained"), *photos)
    moved = {name for name, value in backbone.weights().items() if not value.equal(first[name])}
    assert {name.partition(".")[0] for name in moved} == {"look"}
    assert agreement(before, after) > 0.9
    assert (head.predict(space.points(after)) == labels).mean() > 0.9


def test_embedding_halves_a_batch_that_does_not_fit(photos, tmp_path):
    with seeded(0):
        untrained(RESNET, 512).save(tmp_path / "large")
    encoder = Encoder(tmp_path / "large")
    roomy, refusals = embedded(encoder, *photos), torch.cuda.memory_stats()["num_ooms"]

    with memory_cap(400):
        cramped = embedded(encoder, *photos)

    assert torch.cuda.memory_stats()["num_ooms"] > refusals
    assert agreement(roomy, cramped) > 0.99


@pytest.mark.parametrize("method", METHODS)
def test_each_method_sorts_vectors(method):
    vectors, classes = groups([40] * 3, spread=0.8)

    fitted = Clusterer(3, method, tuning=QUICK).fit(vectors)

    assert adjusted_rand_score(classes, fitted.labels_) == 1
    assert (fitted.predict(groups([40] * 3, seed=1, spread=0.8)[0]) == fitted.labels_).all()


@pytest.mark.parametrize("retraining", ["fixmatch", "self-labelling"])
def test_clusterer_finds_uneven_groups_and_repeats_itself(retraining):
    vectors, classes = groups([900, 400, 200, 100], spread=1)

    first, second = (Clusterer(retraining=retraining).fit(vectors) for _ in range(2))

    assert adjusted_rand_score(classes, first.labels_) == 1
    np.testing.assert_equal(first.confidence_, second.confidence_)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"kmeans"}))
def test_each_method_sorts_pixels(photos, encoder, method, tmp_path):
    settings = validated(SMALL | {"method": method, "train_on": "pixels", "tuning": QUICK})

    _, ids, fitted = fit_on_pixels(Encoder(encoder), *photos, settings, tmp_path / "state")

    colors = photos[1].set_index("image_id")["path"][ids].str.split("/").str[0]
    assert adjusted_rand_score(colors, fitted.labels) == 1


@pytest.mark.parametrize("name", ["simclr", "swav", "sela", "deepcluster"])
def test_each_encoder_trains_a_resnet_that_tells_colors_apart(photos, name, tmp_path):
    settings = validated(SMALL | {"encoder": name, "epochs": 20})

    backbone, curves = train_encoder(*photos, settings, tmp_path / "state")

    backbone.save(tmp_path / "trained")
    vectors = embedded(Encoder(tmp_path / "trained"), *photos)
    colors = photos[1]["path"].str.split("/").str[0].to_numpy()
    nearest = search(*[vectors / np.linalg.norm(vectors, axis=1, keepdims=True)] * 2, 2)[0][:, 1]
    assert backbone.spec.architecture == RESNET and len(curves["loss"]) == 20
    assert (colors[nearest] == colors).mean() > 0.95


@pytest.mark.parametrize("retraining", ["fixmatch", "self-labelling"])
def test_retraining_on_pixels_moves_every_layer(retraining):
    backbone, nodes = simclr().backbone, np.arange(100)
    before = [weights.clone() for weights in backbone.parameters()]
    head = Head(groups([1, 1], dimensions=512)[0] / 10, np.zeros(2, np.float32))
    pseudo = PseudoLabels(nodes, nodes % 2, np.full(100, "reliable"))
    settings = Settings(source="", retraining=retraining, tuning={retraining: {"threshold": 0.5}})

    retrain(head, pseudo, patches(), settings, backbone, SCHEDULE)

    pairs = zip(before, backbone.cpu().parameters(), strict=True)
    assert not any(torch.equal(*pair) for pair in pairs)


def test_pixels_that_do_not_fit_on_the_gpu_train_the_same(monkeypatch):
    resident, fetched = patches(), patches()
    losses = train(simclr(), resident, SCHEDULE, 1)["loss"]
    monkeypatch.setattr(views, "GPU_SHARE", 0)

    assert train(simclr(), fetched, SCHEDULE, 1)["loss"] == pytest.approx(losses, rel=DRIFT)
    assert resident.resident.is_cuda and fetched.resident is None


def test_compiled_steps_learn_as_plain_ones_do(monkeypatch):
    from torch._dynamo.utils import counters

    plain = train(simclr(), patches(), SCHEDULE, 1)["loss"]
    monkeypatch.setattr(loop, "STEPS_WORTH_COMPILING", 0)
    counters.clear()

    fast = train(simclr(), patches(), SCHEDULE, 1)["loss"]

    frames = counters["frames"]  # A failure to compile is not raised.
    assert counters["aot_autograd"]["ok"] and frames["ok"] == frames["total"]
    assert fast == pytest.approx(plain, rel=DRIFT) and fast[-1] < fast[0]


def test_training_halves_a_batch_that_does_not_fit(caplog):
    with memory_cap(900):
        losses = train(simclr(), patches(), Schedule(4, 1, 768, 1e-3), 1)["loss"]

    assert "needs batches of" in caplog.text
    assert len(losses) == 4 and losses[-1] < losses[0]


def test_resuming_redoes_no_epoch_and_ends_at_the_same_loss(tmp_path, monkeypatch):
    def stop_in_the_third_epoch(views, epoch, epochs):
        if epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    checkpoint, straight, stopped, resumed = tmp_path / "state", simclr(), simclr(), simclr()
    losses, epochs = train(straight, patches(), SCHEDULE, 1)["loss"], []
    stopped.before_epoch = stop_in_the_third_epoch
    with pytest.raises(KeyboardInterrupt):
        train(stopped, patches(), SCHEDULE, 1, checkpoint)
    resumed.before_epoch = lambda views, epoch, _: epochs.append(epoch)

    curves = train(resumed, patches(), SCHEDULE, 1, checkpoint)

    assert epochs == [2, 3] and curves["loss"] == pytest.approx(losses, rel=DRIFT)


@pytest.mark.skipif(not hasattr(faiss, "StandardGpuResources"), reason="FAISS is the CPU build")
@pytest.mark.parametrize("share_bytes", [256 << 20, 1 << 19])
def test_faiss_finds_the_same_neighbors_on_the_gpu_whole_or_in_pieces(share_bytes, monkeypatch):
    points = groups([2500] * 2)[0]
    expected = faiss.knn(points, points, 20, metric=faiss.METRIC_INNER_PRODUCT)
    monkeypatch.setattr(gpu_search, "SHARE_BYTES", share_bytes)

    rows, similarities = search(points, points, 20)

    assert gpu_search.uses_gpu() and (rows == expected[1]).mean() > 0.99  # Near ties may swap.
    np.testing.assert_allclose(similarities, expected[0], rtol=1e-4)
