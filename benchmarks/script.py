"""What users write today: DINOv2 through transformers, then k-means.

python -m benchmarks.script FOLDER --out FILE
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from benchmarks.peers import kmeans

MODEL, BATCH_SIZE = "facebook/dinov2-small", 32
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def embedder(name: str = MODEL) -> Callable[[list[Path]], np.ndarray]:
    processor = AutoImageProcessor.from_pretrained(name)
    model = AutoModel.from_pretrained(name).to(DEVICE)

    @torch.inference_mode()
    def embed(paths: list[Path]) -> np.ndarray:
        vectors = []
        for start in range(0, len(paths), BATCH_SIZE):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH_SIZE]]
            inputs = processor(images=images, return_tensors="pt").to(DEVICE)
            vectors.append(model(**inputs).pooler_output)
        return torch.cat(vectors).cpu().numpy()

    return embed


def main(folder: Path, out: str) -> None:
    paths = sorted(folder.glob("*/*"))
    clusters = kmeans(embedder()(paths), 10, seed=0)
    names = [path.relative_to(folder).as_posix() for path in paths]
    pd.DataFrame({"path": names, "cluster": clusters}).to_parquet(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[-1])
