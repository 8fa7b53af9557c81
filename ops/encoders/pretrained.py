"""Published encoders, made ready for this machine once and cached."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from covey.ops.encoders.spec import ONNX_FILE
from covey.ops.store.files import fingerprint
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts, Output, build_once

if TYPE_CHECKING:
    from covey.ops.encoders.networks import Backbone

CODE_VERSION = 1


def cached_encoder(name: str, image_size: int | None, *, quantize: bool) -> Output:
    """A folder with the encoder. Once it exists, nothing is downloaded or exported again."""

    def make(folder: Path) -> Facts:
        from timm.models import VisionTransformer

        from covey.ops.encoders.networks import pretrained

        backbone = pretrained(name, image_size)
        # Only matrix products are quantized, which does nothing for a convolutional network.
        if quantize and isinstance(backbone.network, VisionTransformer):
            _export_8_bit(backbone, folder)
        else:
            backbone.save(folder)
        return {}

    path = home() / "encoders" / fingerprint(CODE_VERSION, name, image_size, quantize)
    with FileLock(path.with_suffix(".lock")):
        return build_once(path, make)


def _export_8_bit(backbone: Backbone, folder: Path) -> None:
    """For one image a call: activations are scaled by batch, so batch mates would matter."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    side = backbone.spec.image_size
    full_precision = folder / "float32.onnx"
    with _silence():
        torch.onnx.export(
            backbone.eval(),
            (torch.zeros(1, 3, side, side),),
            full_precision,
            input_names=["pixels"],
            external_data=False,
            verbose=False,
        )
        quantize_dynamic(
            full_precision,
            folder / ONNX_FILE,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,  # Without it, processors that lack VNNI overflow.
            weight_type=QuantType.QInt8,
        )
    full_precision.unlink()
    backbone.current_spec().model_copy(update={"runtime": "onnx-int8"}).save(folder)


@contextmanager
def _silence() -> Iterator[None]:
    """The exporters give advice that is meant for covey's authors, not its users."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
