"""What an encoder is: a folder with `encoder.json` and one file of weights."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from covey.ops.images.crop import CENTRAL_SQUARE, Crop
from covey.ops.store.files import fingerprint

SPEC_FILE = "encoder.json"
ONNX_FILE = "encoder.onnx"
WEIGHTS_FILE = "weights.safetensors"
FAST = "dinov2"  # DINOv2-S on the whole picture. Under its timm name it sees the central square.
DECODING = 2  # Raise it when a change to decoding changes pixels.
# At their defaults these stay out of the fingerprint, so that older records keep theirs.
LATER_FIELDS = ("crop", "blueprint", "float_layers")


class EncoderSpec(BaseModel, frozen=True):
    """Everything that shapes a vector. Vectors are stored under its fingerprint."""

    architecture: str
    runtime: Literal["onnx-int8", "torch", "given"]
    dimensions: int
    image_size: int = 0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    weights_digest: str = ""
    decoding: int = 1  # The `DECODING` of the covey that made it.
    crop: Crop = CENTRAL_SQUARE
    blueprint: dict[str, Any] = {}  # timm's arguments, so that a hub's model loads without the hub.
    float_layers: int = 0  # How many of an 8-bit network stay in float32.

    @property
    def fingerprint(self) -> str:
        unused = set(LATER_FIELDS) - set(self.model_dump(exclude_defaults=True))
        return fingerprint(self.model_dump(mode="json", exclude=unused))

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / SPEC_FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> EncoderSpec:
        return cls.model_validate_json((folder / SPEC_FILE).read_bytes())


def encoder_files(folder: Path) -> list[Path]:
    paths = (folder / name for name in (SPEC_FILE, ONNX_FILE, WEIGHTS_FILE))
    return list(filter(Path.exists, paths))


def copy_encoder(source: Path, folder: Path) -> None:
    for file in encoder_files(source):
        file.copy_into(folder)
