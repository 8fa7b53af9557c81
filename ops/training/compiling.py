"""Compiling a network for the steps of a long training run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def compiled(network: nn.Module) -> Iterator[None]:
    """In place, so that its weights keep their names. Without a C compiler it runs as it is."""
    from torch._dynamo import config

    plain = network.forward
    fast = torch.compile(plain, dynamic=False)

    def forward(batch: Tensor) -> Tensor:
        # Passes over the collection are few, and each new shape would be compiled again.
        return fast(batch) if torch.is_grad_enabled() else plain(batch)

    network.forward = forward
    try:
        with config.patch(suppress_errors=True):
            yield
    finally:
        del network.forward
