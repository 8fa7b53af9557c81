"""What the `tuning` setting may say about each method. It imports no numeric library."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Optimizer = Literal["adamw", "adam", "sgd", "rmsprop"]
Decay = Literal["cosine", "constant"]


class Tuning(BaseModel, extra="forbid", allow_inf_nan=False):
    """What is left out follows the device, the source of views and the number of images."""

    epochs: PositiveInt | None = None
    batch_size: int | None = Field(None, ge=2)
    learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None
    optimizer: Optimizer | None = None
    decay: Decay | None = None


class SimCLRTuning(Tuning):
    temperature: PositiveFloat = 0.3


class SwAVTuning(Tuning):
    prototypes: int = Field(100, ge=2)
    small_crops: int = Field(2, ge=0)
    queue: int = Field(512, ge=0)
    temperature: PositiveFloat = 0.1
    epsilon: PositiveFloat = 0.05


class SeLaTuning(Tuning):
    clusters: int = Field(64, ge=2)
    heads: PositiveInt = 4
    sharpness: PositiveFloat = 25
    tolerance: PositiveFloat = 0.1
    relabellings: int = Field(100, ge=2)
    spacing: PositiveFloat = 2


class DeepClusterTuning(Tuning):
    clusters: int = Field(100, ge=2)
    whitened: PositiveInt = 32


class SpiceTuning(Tuning):
    heads: PositiveInt = 10
    round_size: int = Field(1000, ge=2)
    passes: PositiveInt = 4
    overlap: bool = True


class CCTuning(Tuning):
    instance_temperature: PositiveFloat = 0.5
    cluster_temperature: PositiveFloat = 1


class PicaTuning(Tuning):
    auxiliary_clusters: int | None = Field(None, ge=2)
    repeats: PositiveInt = 1


class DCCMTuning(Tuning):
    graph_threshold: float = Field(0.95, gt=0, lt=1)
    label_threshold: float = Field(0.9, gt=0, lt=1)
    critic_width: PositiveInt = 64


class AutoencoderTuning(Tuning):
    widths: list[PositiveInt] = [500, 500, 2000]
    code_size: PositiveInt | None = None
    layerwise: bool = False


class DECTuning(Tuning):
    tolerance: NonNegativeFloat = 0.001


class DCNTuning(Tuning):
    clustering_weight: PositiveFloat | None = None


class RetrainingTuning(Tuning):
    threshold: float | None = Field(None, gt=0, lt=1)


TUNINGS: dict[str, type[Tuning]] = {
    "simclr": SimCLRTuning,
    "swav": SwAVTuning,
    "sela": SeLaTuning,
    "deepcluster": DeepClusterTuning,
    "scan": Tuning,
    "spice": SpiceTuning,
    "cc": CCTuning,
    "pica": PicaTuning,
    "dccm": DCCMTuning,
    "autoencoder": AutoencoderTuning,
    "dec": DECTuning,
    "dcn": DCNTuning,
    "fixmatch": RetrainingTuning,
    "self-labelling": RetrainingTuning,
}
