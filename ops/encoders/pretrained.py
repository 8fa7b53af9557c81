"""Published encoders, made ready once for the user and copied into each home that needs one."""

from functools import partial
from pathlib import Path

from covey.ops.encoders.spec import DECODING
from covey.ops.store.cache import built_in_turn, is_cached_at, through_cache
from covey.ops.store.files import fingerprint
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 3


def cached_encoder(name: str, image_size: int | None, *, quantize: bool) -> Output:
    """A folder with the encoder. Once it exists, nothing is downloaded or exported again.

    It lies in the home, so that a copy of the home and Ray's nodes have it too.
    """
    place = Path("encoders", fingerprint(CODE_VERSION, DECODING, name, image_size, quantize))
    prepare = partial(_prepare, name, image_size, quantize)
    make = prepare if is_cached_at(place, home()) else partial(through_cache, place, prepare)
    return built_in_turn(home() / place, make)


def _prepare(name: str, image_size: int | None, quantize: bool, folder: Path) -> Facts:
    from timm.models import VisionTransformer

    from covey.ops.encoders.networks import pretrained

    backbone = pretrained(name, image_size)
    # Only matrix products are quantized, which does nothing for a convolutional network.
    if quantize and any(isinstance(part, VisionTransformer) for part in backbone.modules()):
        from covey.ops.encoders.quantizing import save_in_fewest_bits

        return save_in_fewest_bits(backbone, folder)
    backbone.save(folder)
    return {}
