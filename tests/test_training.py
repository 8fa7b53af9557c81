from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from covey.ops.encoders.networks import SMALL_CNN, untrained
from covey.ops.encoders.training import train_encoder
from covey.ops.errors import Fault
from covey.ops.images.sources import open_source
from covey.ops.methods.autoencoder import Autoencoder
from covey.ops.methods.dec import DEC
from covey.ops.methods.simclr import SimCLR
from covey.ops.settings import Settings
from covey.ops.training import loop
from covey.ops.training.augment import Augmentation
from covey.ops.training.budgets import PUBLISHED_RATE, tuned
from covey.ops.training.features import shallow_and_deep
from covey.ops.training.loop import Diverged, Schedule, seeded, train
from covey.ops.training.optimizer import Optimizer
from covey.ops.training.views import PixelViews
from covey.ops.tuning import DECTuning, Tuning
from tests.samples import write_photos

SCHEDULE = Schedule(epochs=4, steps_per_epoch=2, batch_size=8, learning_rate=1e-2)
PIXELS = np.random.default_rng(0).integers(256, size=(17, 16, 16, 3), dtype=np.uint8)


class Interrupted(SimCLR):
    steps_left = 10**6

    def losses(self, views, rows):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise KeyboardInterrupt
        return super().losses(views, rows)


def method(steps=10**6, temperature=0.3):
    with seeded(0):
        made = Interrupted(untrained(SMALL_CNN, 16), 256, temperature)
    made.steps_left = steps
    return made


@pytest.fixture
def views():
    return PixelViews(PIXELS, Augmentation(), np.arange(len(PIXELS)))


def test_resuming_redoes_no_epoch_and_ends_with_the_same_weights(views, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    checkpoint, straight, resumed = tmp_path / "state.safetensors", method(), method(steps=4)
    curves = train(straight, views, SCHEDULE, seed=1)
    with pytest.raises(KeyboardInterrupt):
        train(method(steps=5), views, SCHEDULE, 1, checkpoint)

    assert train(resumed, views, SCHEDULE, 1, checkpoint) == curves
    torch.testing.assert_close(resumed.state_dict(), straight.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "kind, reference",
    [
        ("adamw", torch.optim.AdamW),
        ("adam", torch.optim.Adam),
        ("sgd", partial(torch.optim.SGD, momentum=0.9)),
        ("rmsprop", partial(torch.optim.RMSprop, alpha=0.9)),
    ],
)
def test_each_optimizer_steps_as_pytorchs_does(kind, reference):
    with seeded(0):
        layers = {name: torch.nn.Linear(4, 4) for name in ("backbone", "head", "unused")}
    ours, theirs = (deepcopy(torch.nn.ModuleDict(layers)) for _ in range(2))
    groups = [
        {"params": layer.parameters(), "lr": 0.01 if name == "backbone" else 0.1}
        for name, layer in theirs.items()
    ]
    optimizer, expected = Optimizer(ours, kind, 0.1), reference(groups, weight_decay=0.1)

    for _ in range(5):
        for model in (ours, theirs):
            model.head(model.backbone(torch.eye(4))).square().sum().backward()
        optimizer.step(0.1, 0.01)
        expected.step()
        expected.zero_grad()

    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_damaged_checkpoint_starts_over(views, tmp_path):
    (tmp_path / "state").write_bytes(b"damaged")

    assert len(train(method(), views, SCHEDULE, 1, tmp_path / "state")["loss"]) == 4


def test_divergence_stops_with_its_cause(views):
    with pytest.raises(Diverged, match="epoch 1 is not finite"):
        train(method(temperature=0), views, SCHEDULE, 1)


def test_batches_are_halved_until_they_fit(views):
    class Cramped(SimCLR):
        seen, room = [], 2

        def losses(self, views, rows):
            if len(rows) > self.room:
                raise torch.OutOfMemoryError
            self.seen.append(len(rows))
            return super().losses(views, rows)

    cramped = Cramped(untrained(SMALL_CNN, 16), 256, 0.3)

    assert len(train(cramped, views, SCHEDULE, 1)["loss"]) == 4
    assert cramped.seen == [2] * (4 * 2 * 4)
    cramped.room = 1
    with pytest.raises(Fault, match="does not fit"):
        train(cramped, views, SCHEDULE, 1)


def test_dec_does_not_take_a_second_start_for_convergence(views):
    class Cramped(DEC):
        def losses(self, views, rows):
            if len(rows) > 4:
                raise torch.OutOfMemoryError
            return super().losses(views, rows)

    start = Autoencoder(untrained(SMALL_CNN, 16), 256, 8, [4])

    assert train(Cramped(start, 4, len(views), 2, DECTuning()), views, SCHEDULE, 1)["loss"]


def test_the_shallow_map_is_found_with_synchronized_statistics():
    backbone, batch = untrained(SMALL_CNN, 16).eval(), torch.rand(2, 3, 16, 16)
    maps = shallow_and_deep(backbone, batch)[0]

    synchronized = torch.nn.SyncBatchNorm.convert_sync_batchnorm(backbone).eval()

    torch.testing.assert_close(shallow_and_deep(synchronized, batch)[0], maps)


def test_compiled_steps_learn_the_same_and_leave_a_plain_network(views, monkeypatch):
    plain, fast, graphs = method(), method(), []
    curves = train(plain, views, SCHEDULE, 1)
    monkeypatch.setattr(loop, "_is_worth_compiling", lambda *arguments: True)

    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        assert train(fast, views, SCHEDULE, 1)["loss"] == pytest.approx(curves["loss"])

    assert len(graphs) == 1 and "forward" not in vars(fast.backbone)


def test_a_learning_rate_does_not_hurry_a_published_network():
    tuning = Tuning(learning_rate=2e-2)

    assert tuned(replace(SCHEDULE, backbone_rate=PUBLISHED_RATE), tuning, 9).backbone_rate == 4e-6
    assert tuned(replace(SCHEDULE, backbone_rate=3e-4), tuning, 9).backbone_rate is None


@pytest.mark.parametrize(
    "name, tuning",
    [("simclr", {"temperature": 1e4}), ("swav", {"epsilon": 1e4, "temperature": 1e4})],
)
def test_an_encoder_whose_loss_is_that_of_guessing_is_refused(tmp_path, name, tuning):
    source = open_source(write_photos(tmp_path / "photos", each=8))
    settings = Settings(source="", encoder=name, epochs=3, image_size=16, tuning={name: tuning})

    with pytest.raises(Diverged, match="stuck at that of guessing"):
        train_encoder(source, source.scan(), settings, tmp_path / "state")


def test_training_leaves_the_callers_random_state_alone(views):
    made, before = method(), torch.get_rng_state()
    train(made, views, SCHEDULE, 1)

    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("keep", [True, False])
def test_color_and_orientation_are_kept_on_request(keep):
    red_on_the_left = torch.zeros(200, 3, 32, 32)
    red_on_the_left[:, 0] = torch.linspace(0.7, 0.2, 32)
    with seeded(0):
        view = Augmentation(keep, keep).contrastive(red_on_the_left)

    assert (view[:, 0, :, :16].sum((1, 2)) > view[:, 0, :, 16:].sum((1, 2))).all() == keep
    assert (view[:, 0].sum((1, 2)) > view[:, 1].sum((1, 2)) + 10).all() == keep
