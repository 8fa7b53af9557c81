import numpy as np
import pytest
import torch

from covey.ops.encoders.networks import SMALL_CNN, untrained
from covey.ops.methods.simclr import SimCLR
from covey.ops.training import loop
from covey.ops.training.augment import Augmentation
from covey.ops.training.loop import Diverged, Schedule, seeded, train
from covey.ops.training.views import PixelViews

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


def test_a_damaged_checkpoint_starts_over(views, tmp_path):
    (tmp_path / "state").write_bytes(b"damaged")

    assert len(train(method(), views, SCHEDULE, 1, tmp_path / "state")["loss"]) == 4


def test_divergence_stops_with_its_cause(views):
    with pytest.raises(Diverged, match="epoch 1 is not finite"):
        train(method(temperature=0), views, SCHEDULE, 1)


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
