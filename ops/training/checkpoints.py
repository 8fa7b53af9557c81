"""The state of an unfinished training run, in one safetensors file."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from covey.ops.store.files import replacing
from covey.ops.training.optimizer import Optimizer

Curves = dict[str, list[float]]


def plain_tensors(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """As safetensors needs them."""
    return {name: value.cpu().contiguous() for name, value in tensors.items()}


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, curves: Curves) -> None:
    tensors = plain_tensors(_state(model, optimizer))
    with replacing(path) as partial:
        save_file(tensors, partial, metadata={"curves": json.dumps(curves)})


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Curves:
    """Restore both and return the curves so far. With no usable file, there are none."""
    state = _state(model, optimizer)
    try:
        with safe_open(path, "pt") as file:
            curves = json.loads(file.metadata()["curves"])
            stored = [file.get_tensor(name) for name in state]
    except (OSError, SafetensorError):
        return {}
    for value, saved in zip(state.values(), stored, strict=True):
        value.copy_(saved)
    return curves


def _state(model: nn.Module, optimizer: Optimizer) -> dict[str, torch.Tensor]:
    return {**model.state_dict(prefix="model/"), **optimizer.state}
