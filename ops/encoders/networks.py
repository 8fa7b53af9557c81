"""Backbones: pixels from 0 to 1, of shape (batch, 3, side, side), to vectors."""

import hashlib
import itertools
import logging
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from covey.ops.encoders.spec import WEIGHTS_FILE, EncoderSpec
from covey.ops.errors import InputError, first_line

SMALL_CNN = "covey-small-cnn"
RESNET = "covey-resnet18"
SMALL_CNN_WIDTHS = (32, 64, 128, 256)


class Backbone(nn.Module):
    """A network with its own input normalization, and the spec that rebuilds it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, spec: EncoderSpec) -> None:
        super().__init__()
        self.network, self.spec = network, spec
        self.register_buffer("mean", torch.tensor(spec.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.std).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network((pixels - self.mean) / self.std)

    def weights(self) -> dict[str, Tensor]:
        return {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}

    def current_spec(self) -> EncoderSpec:
        digest = hashlib.sha256()
        for value in self.weights().values():
            digest.update(value.numpy().tobytes())
        return self.spec.model_copy(update={"weights_digest": digest.hexdigest()})

    def save(self, folder: Path) -> None:
        self.current_spec().save(folder)
        save_file(self.weights(), folder / WEIGHTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> "Backbone":
        spec = EncoderSpec.load(folder)
        network = _network(spec.architecture, spec.image_size)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(network, spec)


def untrained(architecture: str, image_size: int) -> Backbone:
    return _described(_network(architecture, image_size), architecture, image_size)


def pretrained(name: str, image_size: int | None) -> Backbone:
    """A timm model with its published weights, at its own input size unless one is given."""
    import timm

    architecture = name.split(".")[0]
    try:
        known = timm.is_model(architecture) and timm.get_pretrained_cfg(name).has_weights
    except (RuntimeError, AttributeError):
        known = False
    if not known:
        raise InputError(
            f"Unknown encoder {name!r}. Use simclr, a folder with a covey encoder, "
            "or a name from timm.list_pretrained(), such as resnet50."
        )
    image_size = image_size or timm.get_pretrained_cfg(name).input_size[-1]
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        network = _timm_network(name, image_size, pretrained=True)
    except Exception as error:  # The hub's client and its HTTP library share no error type.
        raise InputError(
            f"Could not download the weights of {name} ({first_line(error)}). "
            "Check that huggingface.co can be reached, or use --encoder simclr."
        ) from error
    config = network.pretrained_cfg
    return _described(network, name, image_size, mean=config["mean"], std=config["std"])


def _described(network: nn.Module, architecture: str, image_size: int, **options: Any) -> Backbone:
    try:
        with torch.no_grad():
            dimensions = network.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{architecture} cannot take images of {image_size} pixels ({first_line(error)}). "
            "Leave image_size unset."
        ) from error
    spec = EncoderSpec(
        architecture=architecture,
        runtime="torch",
        dimensions=dimensions,
        image_size=image_size,
        **options,
    )
    return Backbone(network, spec)


def _network(architecture: str, image_size: int) -> nn.Module:
    if architecture == SMALL_CNN:
        return _small_cnn(image_size)
    if architecture == RESNET:
        return _resnet18(image_size)
    return _timm_network(architecture, image_size, pretrained=False)


def _timm_network(name: str, image_size: int, *, pretrained: bool) -> Any:
    import timm

    # Transformers fix their size when built. Convolutional networks have no such argument.
    options: dict[str, Any] = {}
    if timm.get_pretrained_cfg(name).fixed_input_size:
        options["img_size"] = image_size
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


def _small_cnn(image_size: int) -> nn.Module:
    """Four convolutions, each halving the image until four pixels a side are left."""
    layers: list[nn.Module] = []
    side = image_size
    for before, after in itertools.pairwise((3, *SMALL_CNN_WIDTHS)):
        stride = 2 if side > 4 and (before > 3 or side > 16) else 1
        side //= stride
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _resnet18(image_size: int) -> nn.Module:
    """With SCAN's gentler stem for small images."""
    from torchvision.models import resnet18

    network = resnet18()
    network.fc = nn.Identity()
    if image_size <= 96:
        network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity() if image_size <= 48 else nn.MaxPool2d(2, padding=1)
    return network
