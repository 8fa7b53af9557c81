"""The state of an unfinished training run, in one safetensors file."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from covey.ops.store.files import replacing

Curves = dict[str, list[float]]


def plain_tensors(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """As safetensors needs them."""
    return {name: value.cpu().contiguous() for name, value in tensors.items()}


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, curves: Curves
) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    with replacing(path) as partial:
        save_file(plain_tensors(tensors), partial, metadata={"curves": json.dumps(curves)})


def load_checkpoint(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> Curves:
    """Restore both and return the curves so far. With no usable file, there are none."""
    groups: dict[str, dict[str, torch.Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            curves = json.loads(file.metadata()["curves"])
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key)
    except (OSError, SafetensorError):
        return {}
    model.load_state_dict(groups.pop("model"))
    state = {int(index): values for index, values in groups.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    # Fused optimizers need each moment laid out like its parameter, which the file forgets.
    for parameter, values in optimizer.state.items():
        for name, value in values.items():
            if value.dim() > 1:
                values[name] = torch.empty_like(parameter).copy_(value)
    return curves
