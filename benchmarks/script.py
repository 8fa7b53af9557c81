"""What users write today: an encoder through transformers, then k-means.

The plain script uses the model's own processor. The tuned one decodes on threads, with JPEG draft
decoding, and computes in bfloat16 where the hardware has it. Both see 224 pixels.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pi_heif
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel, SiglipVisionModel

from benchmarks.peers import DINOV2_SMALL, SIGLIP_2, kmeans

MODEL, BATCH_SIZE, SIDE = DINOV2_SMALL, 32, 224
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pi_heif.register_heif_opener()


def embedder(name: str = MODEL, *, tuned: bool = False) -> Callable[[list[Path]], np.ndarray]:
    has_bfloat16 = DEVICE == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    dtype = torch.bfloat16 if tuned and has_bfloat16 else torch.float32
    kind = SiglipVisionModel if name == SIGLIP_2 else AutoModel
    model = kind.from_pretrained(name, dtype=dtype).to(DEVICE)
    processor = AutoImageProcessor.from_pretrained(name)
    mean, std = torch.tensor([processor.image_mean, processor.image_std])[..., None, None]

    def plain_batches(paths: list[Path]) -> Iterator[torch.Tensor]:
        for some in itertools.batched(paths, BATCH_SIZE, strict=False):
            images = [Image.open(path).convert("RGB") for path in some]
            yield processor(images=images, return_tensors="pt")["pixel_values"]

    def decoded(path: Path) -> np.ndarray:
        image = Image.open(path)
        image.draft("RGB", (SIDE, SIDE))
        if name == SIGLIP_2:  # Each sees what its processor would show it.
            return np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return np.asarray(ImageOps.fit(image.convert("RGB"), (SIDE, SIDE), bleed=1 / 16))

    def tuned_batches(paths: list[Path]) -> Iterator[torch.Tensor]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pictures = pool.map(decoded, paths, buffersize=2 * BATCH_SIZE)
            for some in itertools.batched(pictures, BATCH_SIZE, strict=False):
                yield (torch.from_numpy(np.stack(some)).permute(0, 3, 1, 2) / 255 - mean) / std

    @torch.inference_mode()
    def embed(paths: list[Path]) -> np.ndarray:
        batches = tuned_batches(paths) if tuned else plain_batches(paths)
        vectors = [model(batch.to(DEVICE, dtype)).pooler_output.float() for batch in batches]
        return torch.cat(vectors).cpu().numpy()

    return embed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument("--out", required=True)
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*/*"))
    clusters = kmeans(embedder(options.model, tuned=options.tuned)(paths), 10, seed=0)
    names = [path.relative_to(options.folder).as_posix() for path in paths]
    pd.DataFrame({"path": names, "cluster": clusters}).to_parquet(options.out)


if __name__ == "__main__":
    main()
