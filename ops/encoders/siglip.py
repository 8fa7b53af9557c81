"""Where SigLIP 2 (Tschannen et al., 2025; Apache 2.0) comes from. One file holds both halves."""

import logging
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm

from covey.ops.errors import InputError, first_line
from covey.ops.progress import progress_bar

SIGLIP = "vit_base_patch16_siglip_224.v2_webli"
SIGLIP_REPOSITORY = "timm/ViT-B-16-SigLIP2"
SIGLIP_WEIGHTS = "open_clip_model.safetensors"


def siglip_file(name: str) -> Path:
    """The hub is asked only for what is not here, so a search works offline."""
    if isinstance(cached := try_to_load_from_cache(SIGLIP_REPOSITORY, name), str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(SIGLIP_REPOSITORY, name, tqdm_class=_bar))  # type: ignore[call-overload]
    except Exception as error:  # The hub's client and its HTTP library share no error type.
        raise InputError(
            f"Could not download {name} of {SIGLIP_REPOSITORY} ({first_line(error)}). "
            "It is needed once, so check that huggingface.co can be reached."
        ) from error


def _bar(total: int, initial: int = 0, **_: Any) -> tqdm:
    """The hub's own shows nothing in a log."""
    bar = progress_bar("Downloading SigLIP 2", total, "B", initial)
    bar.unit_scale = True
    return bar
