"""Backbones: pixels from 0 to 1, of shape (batch, 3, side, side), to vectors."""

import hashlib
import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from covey.ops.encoders.siglip import SIGLIP, SIGLIP_WEIGHTS, siglip_file
from covey.ops.encoders.spec import DECODING, FAST, WEIGHTS_FILE, EncoderSpec
from covey.ops.errors import InputError, first_line
from covey.ops.images.crop import WHOLE_PICTURE, Crop
from covey.ops.settings import BOTH, DINOV2, is_on_hub
from covey.ops.training.checkpoints import plain_tensors

SMALL_CNN = "covey-small-cnn"
RESNET = "covey-resnet18"
OWN_PREFIX = "covey-"
SOBEL_SUFFIX = "-sobel"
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
        if not is_own(self.spec.architecture) and pixels.shape[-1] != self.spec.image_size:
            pixels = F.interpolate(pixels, self.spec.image_size, mode="bilinear")  # A small crop.
        return self.network((pixels - self.mean) / self.std)

    def seeing(self, crop: Crop) -> Backbone:
        return Backbone(self.network, self.spec.model_copy(update={"crop": crop}))

    def weights(self) -> dict[str, Tensor]:
        return plain_tensors(self.network.state_dict())

    def current_spec(self) -> EncoderSpec:
        digest = hashlib.sha256()
        for value in self.weights().values():
            digest.update(value.numpy().tobytes())
        changes = {"weights_digest": digest.hexdigest(), "decoding": DECODING}
        return self.spec.model_copy(update=changes)

    def save(self, folder: Path) -> None:
        self.current_spec().save(folder)
        save_file(self.weights(), folder / WEIGHTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> Backbone:
        spec = EncoderSpec.load(folder)
        if is_own(spec.architecture):
            network = _own_network(spec.architecture, spec.image_size)
        elif spec.architecture == BOTH:
            network = BothEncoders(spec.image_size, pretrained=False)
        else:
            network = _timm_network(spec.architecture, spec.image_size, spec.blueprint)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(network, spec)


class BothEncoders(nn.Module):
    """DINOv2-S, which tells looks apart, and SigLIP 2, which knows words: a unit vector of each."""

    def __init__(self, image_size: int, *, pretrained: bool) -> None:
        import timm

        super().__init__()
        options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
        source = {"file": str(siglip_file(SIGLIP_WEIGHTS))} if pretrained else {}
        # Each takes the largest side that its patches fill.
        self.look = timm.create_model(DINOV2, img_size=image_size // 14 * 14, **options)
        self.meaning = timm.create_model(
            SIGLIP, pretrained_cfg_overlay=source, **options
        ).requires_grad_(False)  # Training would cost nine times as much, and lose its words.
        _set_patches(self.meaning, image_size // 16)
        self.for_look = _resizing(image_size, image_size // 14 * 14)
        self.for_meaning = _resizing(image_size, image_size // 16 * 16)

    def forward(self, pixels: Tensor) -> Tensor:
        look = self._seen(self.look, self.for_look(pixels))
        return torch.cat([look, self._seen(self.meaning, self.for_meaning(pixels))], dim=1)

    @staticmethod
    def _seen(network: Any, pixels: Tensor) -> Tensor:
        mean, std = (
            pixels.new_tensor(network.pretrained_cfg[name]).view(-1, 1, 1)
            for name in ("mean", "std")
        )
        return F.normalize(network((pixels - mean) / std).float())


class Resized(nn.Module):
    MODE = "bicubic"

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, pixels: Tensor) -> Tensor:
        return F.interpolate(pixels, self.side, mode=self.MODE)


def _resizing(side: int, new_side: int) -> nn.Module:
    return nn.Identity() if side == new_side else Resized(new_side)


def _set_patches(siglip: Any, count: int) -> None:
    """To `count` a side. A few of SigLIP's positions serve as its memory, which blending spoils.

    The nearest ten of its fourteen rows include them. timm's smooth resampling lowers the cosine to
    its own size by 0.06 more, and costs some fields 20 points of accuracy.
    """
    grid = siglip.pos_embed.mT.unflatten(2, siglip.patch_embed.grid_size)
    resampled = F.interpolate(grid, count, mode="nearest-exact" if count == 10 else "bicubic")
    siglip.set_input_size(img_size=16 * count)
    siglip.pos_embed = nn.Parameter(resampled.flatten(2).mT.contiguous(), requires_grad=False)


class Sobel(nn.Module):
    """Edges across and down the gray image, so that a network cannot group by color."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        across = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
        self.register_buffer("filters", torch.stack([across, across.T])[:, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return F.conv2d(pixels.mean(dim=1, keepdim=True), self.filters, padding=1)


def is_own(architecture: str) -> bool:
    """Whether covey trains it from scratch. Any other is a published network."""
    return architecture.startswith(OWN_PREFIX)


def untrained(architecture: str, image_size: int) -> Backbone:
    return _described(_own_network(architecture, image_size), architecture, image_size)


def pretrained(name: str, image_size: int | None) -> Backbone:
    """A timm model with its published weights, at its own input size unless one is given."""
    import timm

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if name == FAST:
        return pretrained(DINOV2, image_size).seeing(WHOLE_PICTURE)
    if name == BOTH:
        if not image_size or image_size < 16:
            raise InputError("SigLIP needs an image_size of 16 or more. Leave it unset.")
        with _downloading(name):
            both = BothEncoders(image_size, pretrained=True)
        return _described(both, name, image_size, crop=WHOLE_PICTURE, mean=(0,) * 3, std=(1,) * 3)
    config, blueprint = _hub_model(name) if is_on_hub(name) else (_registered_model(name), {})
    image_size = image_size or config["input_size"][-1]
    with _downloading(name):
        network: Any = timm.create_model(name, pretrained=True, **_options(config, image_size))
    config = network.pretrained_cfg
    crop = Crop(share=min(config["crop_pct"], 1), mode=config["crop_mode"])
    described = {"mean": config["mean"], "std": config["std"], "blueprint": blueprint}
    return _described(network, name, image_size, crop=crop, **described)


def _registered_model(name: str) -> dict[str, Any]:
    import timm

    with suppress(RuntimeError):  # An unknown tag.
        if (config := timm.get_pretrained_cfg(name)) and config.has_weights:
            return config.to_dict()
    raise InputError(
        f"Unknown encoder {name!r}. Use simclr, swav, sela, deepcluster, scratch, "
        "a folder with a covey encoder, hf-hub:OWNER/NAME, "
        "or a name from timm.list_pretrained(), such as resnet50."
    )


def _hub_model(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its timm config, and the arguments that build the same network without the hub."""
    from timm.models import resolve_model_input_args

    with _downloading(name):
        try:
            arguments = resolve_model_input_args(name)
        except KeyError as error:
            raise InputError(
                f"{name} is not a timm model. Choose one that Hugging Face lists under timm."
            ) from error
    config = arguments["pretrained_cfg"]
    shape = {key: config[key] for key in ("input_size", "fixed_input_size")}
    return config, arguments | {"pretrained_cfg": shape}


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The hub's client and its HTTP library share no error type.
        raise InputError(
            f"Could not download the weights of {name} ({first_line(error)}). "
            "Check the name and that huggingface.co can be reached, or use --encoder simclr."
        ) from error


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


def _own_network(architecture: str, image_size: int) -> nn.Module:
    name = architecture.removesuffix(SOBEL_SUFFIX)
    channels = 3 if name == architecture else 2
    if name == SMALL_CNN:
        network = _small_cnn(image_size, channels)
    else:
        network = _resnet(name.removeprefix(OWN_PREFIX), image_size, channels)
    return network if name == architecture else nn.Sequential(Sobel(), network)


def _timm_network(name: str, image_size: int, blueprint: dict[str, Any]) -> nn.Module:
    import timm

    config = blueprint["pretrained_cfg"] if blueprint else _registered_model(name)
    arguments: dict[str, Any] = {"model_name": name, **blueprint, **_options(config, image_size)}
    return timm.create_model(**arguments)


def _options(config: dict[str, Any], image_size: int) -> dict[str, Any]:
    # Transformers fix their size when built. Convolutional networks have no such argument.
    return {"num_classes": 0} | ({"img_size": image_size} if config["fixed_input_size"] else {})


def _small_cnn(image_size: int, channels: int) -> nn.Module:
    """Four convolutions, each halving the image until four pixels a side are left."""
    layers: list[nn.Module] = []
    side = image_size
    for before, after in itertools.pairwise((channels, *SMALL_CNN_WIDTHS)):
        stride = 2 if side > 4 and (before > 3 or side > 16) else 1
        side //= stride
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _resnet(name: str, image_size: int, channels: int) -> nn.Module:
    """With SCAN's gentler stem for small images."""
    from torchvision.models import get_model

    network = get_model(name)
    network.fc = nn.Identity()
    if image_size <= 96:
        network.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity() if image_size <= 48 else nn.MaxPool2d(2, padding=1)
    elif channels != 3:
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return network
