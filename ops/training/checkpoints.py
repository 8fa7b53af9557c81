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


def saved_curves(path: Path) -> Curves:
    """The curves so far. With no usable file, there are none."""
    return _read(path, [])[0]


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Curves:
    """Restore both and return the curves so far. With no usable file, there are none."""
    state = _state(model, optimizer)
    curves, stored = _read(path, list(state))
    for name, saved in stored.items():
        state[name].copy_(saved)
    return curves


def _read(path: Path, names: list[str]) -> tuple[Curves, dict[str, torch.Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            curves = json.loads(file.metadata()["curves"])
            return curves, {name: file.get_tensor(name) for name in names}
    except OSError, SafetensorError:
        return {}, {}


def _state(model: nn.Module, optimizer: Optimizer) -> dict[str, torch.Tensor]:
    return {**model.state_dict(prefix="model/"), **optimizer.state}
