"""Sharing each training step among the processes of a group, with DistributedDataParallel.

All draw the same batch. Each runs the backbone on its own part, and the vectors are gathered. So
every loss sees the whole batch, as negatives, Sinkhorn and cluster sizes need, and no method has
to know of the group. Outside a group, nothing here has any effect.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from covey.ops.devices import device
from covey.ops.errors import Fault

LEAST_PART = 2  # For batch normalization.


def workers() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_leader() -> bool:
    return workers() == 1 or distributed.get_rank() == 0


@contextmanager
def shared(method: nn.Module, backbone: nn.Module) -> Iterator[Callable[..., dict[str, Tensor]]]:
    """What to call in place of `method`, so that its gradients are those of the whole batch."""
    if workers() == 1:
        yield method
        return
    if device().type == "cuda":  # On a CPU it does not exist, and each part has its own statistics.
        # PyTorch's own would drop the activation that timm keeps inside many such layers.
        from timm.layers import convert_sync_batchnorm

        convert_sync_batchnorm(backbone)
    count = 0

    def split(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        nonlocal count
        count = len(inputs[0])
        return inputs[0][_own_rows(count)] if count >= LEAST_PART * workers() else inputs[0]

    with (
        backbone.register_forward_pre_hook(split),
        backbone.register_forward_hook(lambda module, inputs, part: gathered(part, count)),
    ):
        # Broadcasting buffers would overwrite what a second pass through the backbone had saved.
        yield DistributedDataParallel(method, broadcast_buffers=False, find_unused_parameters=True)


def gathered(part: Tensor, count: int) -> Tensor:
    """All `count` rows, from this worker's `part` of them."""
    if workers() == 1:
        return part
    # Too few to split. Each worker's own statistics gave it other values, yet all must agree.
    if len(part) == count:
        part = part[_own_rows(count)]
    return _Gather.apply(part.float(), count)


def leaders(values: Tensor) -> Tensor:
    """The first worker's `values`, on the device. Threads make k-means differ from run to run."""
    values = values.to(device(), copy=True)
    if workers() > 1:
        distributed.broadcast(values, 0)
    return values


def require_same(rows: Tensor) -> None:
    """Random draws on a GPU depend on its model, and parts of different batches are nonsense."""
    if workers() > 1 and not torch.equal(rows, leaders(rows)):
        raise Fault("The workers drew different batches. Use one model of GPU throughout.")


def _own_rows(count: int) -> slice:
    """Contiguous, so that an image's two views, half a batch apart, share no statistics."""
    rank = distributed.get_rank()
    return slice(count * rank // workers(), count * (rank + 1) // workers())


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor, count: int) -> Tensor:
        whole = part.new_zeros(count, *part.shape[1:])
        whole[_own_rows(count)] = part
        distributed.all_reduce(whole)  # Unlike all_gather, it allows parts of unequal size.
        return whole

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Every worker has the whole loss. The parts' gradients must add up, and DDP takes a mean.
        return workers() * gradient[_own_rows(len(gradient))], None
