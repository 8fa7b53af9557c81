"""How long each method trains. Budgets count images, not seconds, so that a busy machine gives
the same result."""

import math
from dataclasses import dataclass, replace

from covey.ops.errors import InputError
from covey.ops.training.loop import Method, Schedule
from covey.ops.tuning import Decay, Tuning

PRESET_EFFORT = {"fast": 0.25, "default": 1.0, "best": 1.0}
LEAST_EPOCHS = 10  # What a method does between epochs must happen several times.
LEAST_STEPS = 200
PUBLISHED_RATE = 2e-6  # For a pretrained network. Ten times this spoils DINOv2 in twenty steps.
GPU_EFFORT = 10  # Times the passes, with a larger network and no limit to speak of on images.


@dataclass(frozen=True)
class Budget:
    batch_size: int
    learning_rate: float
    passes: int
    most_images: float
    decay: Decay = "cosine"


ON_VECTORS = {
    "spice": Budget(128, 5e-3, 100, 1e5),
    "cc": Budget(256, 1e-2, 100, 1.5e5),
    "pica": Budget(256, 1e-2, 100, 1.5e5),
    "dccm": Budget(256, 1e-3, 100, 1.5e5),
    "autoencoder": Budget(256, 1e-3, 30, 1e5),
    "dec": Budget(256, 3e-4, 20, 1.5e5),
    "dcn": Budget(256, 1e-4, 20, 5e4),
}
ON_PIXELS = {
    "swav": Budget(128, 3e-3, 60, 1.5e5),
    "sela": Budget(128, 3e-3, 60, 3e5),
    # Its classifier starts anew each epoch, and could learn nothing at a decayed rate.
    "deepcluster": Budget(128, 2e-3, 60, 2.5e5, "constant"),
    "scan": Budget(128, 1e-3, 10, 5e4),
    "spice": Budget(128, 5e-3, 100, 1e5),
    "cc": Budget(128, 3e-3, 60, 2e5),
    "pica": Budget(256, 1e-3, 60, 2e5),
    "dccm": Budget(128, 1e-3, 60, 3e5),
    "autoencoder": Budget(128, 1e-3, 30, 1.5e5),
    "dec": Budget(256, 1e-4, 20, 5e4),
    "dcn": Budget(256, 1e-4, 20, 5e4),
}


def vector_schedule(name: str, method: Method, count: int, tuning: Tuning) -> Schedule:
    return _schedule(name, ON_VECTORS[name], method, count, tuning)


def pixel_schedule(
    name: str,
    method: Method,
    count: int,
    tuning: Tuning,
    preset: str,
    *,
    is_published: bool,
    on_gpu: bool,
) -> Schedule:
    """A network that `is_published` is slow to train and quick to spoil."""
    budget = ON_PIXELS[name]
    if is_published:
        batch_size, passes, most_images = (128, 20, 1e6) if on_gpu else (32, 5, 6e3)
        budget = replace(budget, batch_size=batch_size, passes=passes, most_images=most_images)
    elif on_gpu:
        budget = replace(
            budget, batch_size=256, passes=GPU_EFFORT * budget.passes, most_images=25e6
        )
    effort = PRESET_EFFORT[preset]
    budget = replace(
        budget, passes=math.ceil(effort * budget.passes), most_images=effort * budget.most_images
    )
    return _schedule(
        name, budget, method, count, tuning, PUBLISHED_RATE if is_published else None, 0.01
    )


def tuned(schedule: Schedule, tuning: Tuning, count: int) -> Schedule:
    """`schedule` with what the user has set. An epoch that they count is a whole pass."""
    changes = tuning.model_dump(include=set(Tuning.model_fields), exclude_none=True)
    if tuning.learning_rate:
        scaled = PUBLISHED_RATE * tuning.learning_rate / schedule.learning_rate
        changes["backbone_rate"] = scaled if schedule.backbone_rate == PUBLISHED_RATE else None
    if tuning.epochs:
        changes["steps_per_epoch"] = max(1, count // (tuning.batch_size or schedule.batch_size))
    return replace(schedule, **changes)


def require_batch(name: str, tuning: Tuning, least: int) -> None:
    if tuning.batch_size and tuning.batch_size < least:
        raise InputError(
            f"{name} cannot fill {least} clusters from batches of {tuning.batch_size} images. "
            f"Give it a batch_size of {least} or more, or none."
        )


def _schedule(
    name: str,
    budget: Budget,
    method: Method,
    count: int,
    tuning: Tuning,
    backbone_rate: float | None = None,
    weight_decay: float = 0.0,
) -> Schedule:
    require_batch(name, tuning, method.least_batch)
    batch_size = min(tuning.batch_size or max(budget.batch_size, 2 * method.least_batch), count)
    # A batch that had to grow keeps the steps of the usual one.
    usual = min(batch_size, tuning.batch_size or budget.batch_size)
    steps = min(
        max(budget.passes * count / usual, LEAST_STEPS),
        budget.most_images / (tuning.batch_size or budget.batch_size),
    )
    if method.epoch_images:
        count = min(method.epoch_images, LEAST_EPOCHS * count)
    per_epoch = max(1, min(count // batch_size, math.ceil(steps / LEAST_EPOCHS)))
    schedule = Schedule(
        math.ceil(steps / per_epoch),
        per_epoch,
        batch_size,
        budget.learning_rate,
        backbone_rate,
        weight_decay,
        decay=budget.decay,
    )
    return tuned(schedule, tuning, count)
