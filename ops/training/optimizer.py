"""The optimizers' state, around PyTorch's own update rules.

Its optimizer classes import its compiler, which took 1.2 CPU seconds, against 0.3 to train a head.
"""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from covey.ops.tuning import Optimizer as Kind

MOMENTS = {
    "adamw": ("mean", "square"),
    "adam": ("mean", "square"),
    "sgd": ("mean",),
    "rmsprop": ("square",),
}


class Optimizer:
    """Parameters under `backbone` have their own rate. `state` is all that resuming needs."""

    def __init__(self, model: nn.Module, kind: Kind, weight_decay: float) -> None:
        self.kind, self.weight_decay = kind, weight_decay
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            self.state[f"steps/{name}"] = parameter.new_zeros((), dtype=torch.float32)
            for moment in MOMENTS[kind]:
                self.state[f"{moment}/{name}"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, rate: float, backbone_rate: float) -> None:
        """Apply the gradients, and clear them."""
        live = [name for name, parameter in self.parameters.items() if parameter.grad is not None]
        for in_backbone, own_rate in ((False, rate), (True, backbone_rate)):
            if names := [name for name in live if name.startswith("backbone.") == in_backbone]:
                self._update(names, own_rate)
        for name in live:
            self.parameters[name].grad = None

    def _update(self, names: list[str], rate: float) -> None:
        def state(kind: str) -> list:
            return [self.state[f"{kind}/{name}"] for name in names]

        values: list = [self.parameters[name] for name in names]
        gradients = [value.grad for value in values]
        options: dict = {"lr": rate, "weight_decay": self.weight_decay, "maximize": False}
        if self.kind == "sgd":
            sgd(
                values,
                gradients,
                state("mean"),
                momentum=0.9,
                dampening=0,
                nesterov=False,
                **options,
            )
        elif self.kind == "rmsprop":
            options |= {"alpha": 0.9, "eps": 1e-8, "momentum": 0, "centered": False}
            rmsprop(values, gradients, state("square"), [], [], state("steps"), **options)
        else:
            options |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "fused": True}
            options["decoupled_weight_decay"] = self.kind == "adamw"
            adam(values, gradients, state("mean"), state("square"), [], state("steps"), **options)
