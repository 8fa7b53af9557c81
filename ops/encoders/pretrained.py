"""Published encoders, made ready for this machine once and cached."""

from pathlib import Path

from filelock import FileLock

from covey.ops.encoders.spec import DECODING
from covey.ops.store.files import fingerprint
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts, Output, build_once

CODE_VERSION = 2


def cached_encoder(name: str, image_size: int | None, *, quantize: bool) -> Output:
    """A folder with the encoder. Once it exists, nothing is downloaded or exported again."""

    def make(folder: Path) -> Facts:
        from timm.models import VisionTransformer

        from covey.ops.encoders.networks import pretrained

        backbone = pretrained(name, image_size)
        # Only matrix products are quantized, which does nothing for a convolutional network.
        if quantize and any(isinstance(part, VisionTransformer) for part in backbone.modules()):
            from covey.ops.encoders.quantizing import save_in_fewest_bits

            return save_in_fewest_bits(backbone, folder)
        backbone.save(folder)
        return {}

    path = home() / "encoders" / fingerprint(CODE_VERSION, DECODING, name, image_size, quantize)
    with FileLock(path.with_suffix(".lock")):
        return build_once(path, make)
