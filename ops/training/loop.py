"""The one training loop. It owns devices, precision, schedules, checkpoints and progress."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from covey.ops.devices import device, mixed_precision
from covey.ops.errors import Fault
from covey.ops.progress import progress_bar
from covey.ops.training.checkpoints import Curves, load_checkpoint, save_checkpoint
from covey.ops.training.compiling import compiled
from covey.ops.training.optimizer import Optimizer
from covey.ops.training.sharing import is_leader, require_same, shared, workers
from covey.ops.training.views import View, Views
from covey.ops.tuning import Decay
from covey.ops.tuning import Optimizer as OptimizerKind

CHECKPOINT_SECONDS = 10
ROWS_AT_ONCE = 256
STEPS_WORTH_COMPILING = 5000
REMEDY = "Lower its learning_rate under tuning."


class Diverged(Fault):
    """Training went wrong in a way that would make its result meaningless."""


class Method(nn.Module):
    """Heads and a loss on top of `backbone`, which on cached vectors has no weights.

    Whatever must outlive an epoch belongs in a buffer, so that a checkpoint holds it.
    """

    least_batch = 2
    epoch_images: int | None = None  # If an epoch is not a pass over the collection.
    has_converged = False  # `before_epoch` may set it, to end training early.
    reads_inner_layers = False  # Compiling would hide them.

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def losses(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        """`loss` is minimized. The other entries are only recorded as curves."""
        raise NotImplementedError

    def forward(self, views: Views, rows: Tensor) -> dict[str, Tensor]:
        return self.losses(views, rows)

    def before_epoch(self, views: Views, epoch: int, epochs: int) -> None:
        """Called without gradients."""

    def after_step(self, views: Views, rows: Tensor) -> None:
        """Called without gradients."""

    def outputs(
        self,
        network: Callable[[Tensor], Tensor],
        views: Views,
        view: View = "plain",
        rows: Tensor | None = None,
    ) -> Tensor:
        """`network`, a part of this method, on `rows` or on every image, in evaluation mode."""
        blocks = (torch.arange(len(views)) if rows is None else rows).to(device())
        was_training = self.training
        self.eval()
        with torch.no_grad(), mixed_precision(views.on_pixels):
            parts = [network(views.draw(block, view)) for block in blocks.split(ROWS_AT_ONCE)]
        self.train(was_training)
        values = torch.cat(parts).float()
        if not values.square().sum(dim=1).isfinite().all():
            raise Diverged(f"{type(self).__name__} diverged: its outputs overflowed. {REMEDY}")
        return values


class Clustering(Method):
    """A method that ends with a cluster for each image."""

    def __init__(self, backbone: nn.Module, n_clusters: int) -> None:
        super().__init__(backbone)
        self.n_clusters = n_clusters

    def logits(self, batch: Tensor) -> Tensor:
        raise NotImplementedError

    def labels(self, views: Views) -> Tensor:
        return self.outputs(self.logits, views).argmax(dim=1)


@dataclass(frozen=True)
class Schedule:
    """Unless it is constant, the rate warms up briefly and decays to zero."""

    epochs: int
    steps_per_epoch: int
    batch_size: int
    learning_rate: float
    backbone_rate: float | None = None  # A pretrained backbone must move slower than a new head.
    weight_decay: float = 0.0
    optimizer: OptimizerKind = "adamw"
    decay: Decay = "cosine"

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def rate_factor(self, step: int) -> float:
        if self.decay == "constant":
            return 1
        warm_up = min(1, (step + 1) / (0.03 * self.steps))
        return warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable draws that leave the caller's random state as it was."""
    with torch.random.fork_rng(
        devices=[torch.cuda.current_device()] if device().type == "cuda" else []
    ):
        torch.manual_seed(seed)
        yield


def drawn_seed() -> int:
    """For a library with its own generator, so that it follows the loop's seed too."""
    return int(torch.randint(2**31, ()))


def train(
    method: Method,
    views: Views,
    schedule: Schedule,
    seed: int,
    checkpoint: Path | None = None,
) -> Curves:
    """Train in place and return each loss by epoch. Resuming gives the same weights as not."""
    method.to(device()).train()
    if views.on_pixels:
        method.backbone.to(memory_format=torch.channels_last)
    while True:
        try:
            with ExitStack() as stack:
                step = stack.enter_context(shared(method, method.backbone))
                if _is_worth_compiling(method, views, schedule):
                    stack.enter_context(compiled(method.backbone))
                return _train(method, step, views, schedule, seed, checkpoint)
        except torch.OutOfMemoryError:
            schedule = _with_half_the_batch(method, schedule)


def _is_worth_compiling(method: Method, views: Views, schedule: Schedule) -> bool:
    is_long = views.on_pixels and schedule.steps >= STEPS_WORTH_COMPILING
    return device().type == "cuda" and is_long and not method.reads_inner_layers


def _with_half_the_batch(method: Method, schedule: Schedule) -> Schedule:
    name, half = type(method).__name__, schedule.batch_size // 2
    if half < method.least_batch or workers() > 1:  # The others would not know of the change.
        raise Fault(
            f"{name} does not fit the GPU's memory with batches of {schedule.batch_size}. "
            "Lower image_size, or its batch_size under tuning."
        )
    logging.getLogger(__name__).warning("%s needs batches of %d to fit the GPU.", name, half)
    return replace(schedule, batch_size=half, steps_per_epoch=2 * schedule.steps_per_epoch)


def _train(
    method: Method,
    losses_of: Callable[[Views, Tensor], dict[str, Tensor]],
    views: Views,
    schedule: Schedule,
    seed: int,
    checkpoint: Path | None,
) -> Curves:
    name = type(method).__name__
    method.train().zero_grad()
    optimizer = Optimizer(method, schedule.optimizer, schedule.weight_decay)
    rates = schedule.learning_rate, schedule.backbone_rate or schedule.learning_rate
    curves = load_checkpoint(checkpoint, method, optimizer) if checkpoint else {}
    first_epoch = len(curves.get("loss", []))
    saved, done = time.monotonic(), first_epoch * schedule.steps_per_epoch
    with progress_bar(name, schedule.steps, "step", done, shown=is_leader()) as bar:
        for epoch in range(first_epoch, schedule.epochs):
            totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device()))
            with seeded(seed * 1_000_003 + epoch):
                with torch.no_grad():
                    method.before_epoch(views, epoch, schedule.epochs)
                if method.has_converged:
                    break
                for step, rows in enumerate(
                    _batches(len(views), schedule), epoch * schedule.steps_per_epoch
                ):
                    with mixed_precision(views.on_pixels):
                        losses = losses_of(views, rows)
                    losses["loss"].backward()
                    optimizer.step(*(rate * schedule.rate_factor(step) for rate in rates))
                    with torch.no_grad():
                        method.after_step(views, rows)
                    for key, value in losses.items():
                        totals[key] += value.detach()
                    bar.update()
            require_same(rows)
            for key, total in totals.items():
                curves.setdefault(key, []).append(total.item() / schedule.steps_per_epoch)
            if not math.isfinite(curves["loss"][-1]):
                raise Diverged(
                    f"{name} diverged: its loss in epoch {epoch + 1} is not finite. {REMEDY}"
                )
            if checkpoint and is_leader() and time.monotonic() >= saved + CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, method, optimizer, curves)
                saved = time.monotonic()
    method.eval()
    return curves


def _batches(count: int, schedule: Schedule) -> Iterator[Tensor]:
    """Full batches without repeats, reshuffled as often as the epoch needs."""
    size = min(schedule.batch_size, count)
    per_pass = count // size
    for step in range(schedule.steps_per_epoch):
        if step % per_pass == 0:
            order = torch.randperm(count, device=device())
        yield order[step % per_pass * size :][:size]
