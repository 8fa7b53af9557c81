"""The encoder that settings ask for, when it needs no training."""

from pathlib import Path

import pandas as pd

from covey.ops.encoders.machine import HERE, Machine
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.encoders.spec import FAST, SPEC_FILE, EncoderSpec
from covey.ops.errors import InputError
from covey.ops.settings import BOTH, EncoderSettings, is_local

DINOV2_SIZES = {"fast": 112, "default": 168, "best": 224}
DINOV2_SIZES_ON_GPU = {"fast": 168, "default": 224, "best": 224}


def ready_encoder(settings: EncoderSettings, machine: Machine = HERE) -> Path:
    """The folder of a local checkpoint, or of a published model in the cache."""
    if is_local(settings.encoder):
        folder = Path(settings.encoder)
        if not (folder / SPEC_FILE).is_file():
            raise InputError(
                f"{folder} is not a covey encoder. Give a folder with {SPEC_FILE}, "
                "or hf-hub:OWNER/NAME for a timm model on Hugging Face."
            )
        return folder
    name, preset, size, on_gpu = (
        settings.encoder,
        settings.preset,
        settings.image_size,
        machine.on_gpu,
    )
    if name == "auto":
        name, preset = (FAST, "default") if preset == "fast" else (BOTH, preset)
    if size is None and "dinov2" in name:  # Its own 518 pixels cost ten times as much.
        size = (DINOV2_SIZES_ON_GPU if on_gpu else DINOV2_SIZES)[preset]
    return cached_encoder(name, size, quantize=not on_gpu).path


def given_vectors(images: pd.DataFrame) -> EncoderSpec:
    """Stands in for the encoder when the source holds vectors."""
    length = images["width"][images["reason"].isna()].iloc[0]
    return EncoderSpec(architecture="given vectors", runtime="given", dimensions=int(length))
