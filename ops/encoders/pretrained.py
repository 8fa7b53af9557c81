"""Published encoders, made ready once for the user and copied into each home that needs one."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from covey.ops.encoders.spec import DECODING, copy_encoder
from covey.ops.store.files import fingerprint
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts, Output, build_once

CODE_VERSION = 2


def cached_encoder(name: str, image_size: int | None, *, quantize: bool) -> Output:
    """A folder with the encoder. Once it exists, nothing is downloaded or exported again.

    It lies in the home, so that a copy of the home and Ray's nodes have it too.
    """
    place = Path("encoders", fingerprint(CODE_VERSION, DECODING, name, image_size, quantize))
    prepare = partial(_prepare, name, image_size, quantize)
    cache = Path(os.environ.get("COVEY_CACHE") or user_cache_path("covey")).expanduser()
    own, shared = ((root / place).resolve() for root in (home(), cache))

    def through_cache(folder: Path) -> Facts:
        with suppress(OSError):  # In a container the user's own folder is often read-only.
            ready = _built(shared, prepare)
            copy_encoder(ready.path, folder)
            return ready.facts
        return prepare(folder)

    return _built(home() / place, prepare if shared == own else through_cache)


def _built(path: Path, make: Callable[[Path], Facts]) -> Output:
    with FileLock(path.with_suffix(".lock")):
        return build_once(path, make)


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
