"""The encoder that settings ask for, when it needs no training."""

import os
from pathlib import Path

import pandas as pd

from covey.ops.driver import has_gpu_driver
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.encoders.spec import SPEC_FILE, EncoderSpec, is_on_hub
from covey.ops.errors import InputError
from covey.ops.settings import Settings

DINOV2_SIZES = {"fast": 112, "default": 168, "best": 224}
DINOV2_SIZES_ON_GPU = {"fast": 168, "default": 224, "best": 224}


def uses_gpu(settings: Settings) -> bool:
    # As asked, not as found: the encoder must not change with the cluster.
    if settings.ray_address:
        return settings.ray_gpus > 0
    if not has_gpu_driver():
        return False
    from covey.ops.devices import device

    return device().type == "cuda"


def ready_encoder(settings: Settings) -> Path:
    """The folder of a local checkpoint, or of a published model in the cache."""
    if is_local(settings.encoder):
        folder = Path(settings.encoder)
        if not (folder / SPEC_FILE).is_file():
            raise InputError(
                f"{folder} is not a covey encoder. Give a folder with {SPEC_FILE}, "
                "or hf-hub:OWNER/NAME for a timm model on Hugging Face."
            )
        return folder
    size, on_gpu = settings.image_size, uses_gpu(settings)
    if size is None and "dinov2" in settings.encoder:  # Its own 518 pixels cost ten times as much.
        size = (DINOV2_SIZES_ON_GPU if on_gpu else DINOV2_SIZES)[settings.preset]
    return cached_encoder(settings.encoder, size, quantize=not on_gpu).path


def is_local(encoder: str) -> bool:
    return (os.sep in encoder or "/" in encoder) and not is_on_hub(encoder)


def given_vectors(images: pd.DataFrame) -> EncoderSpec:
    """Stands in for the encoder when the source holds vectors."""
    length = images["width"][images["reason"].isna()].iloc[0]
    return EncoderSpec(architecture="given vectors", runtime="given", dimensions=int(length))
