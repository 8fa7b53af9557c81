"""What users write today: DINOv2 through transformers, then k-means.

python -m benchmarks.script FOLDER --out FILE
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from benchmarks.peers import kmeans

MODEL, BATCH_SIZE = "facebook/dinov2-small", 32


def main(folder: Path, out: str) -> None:
    processor, model = AutoImageProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    paths, vectors = sorted(folder.glob("*/*")), []
    with torch.inference_mode():
        for start in range(0, len(paths), BATCH_SIZE):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH_SIZE]]
            vectors.append(model(**processor(images=images, return_tensors="pt")).pooler_output)
    clusters = kmeans(torch.cat(vectors).numpy(), 10, seed=0)
    names = [path.relative_to(folder).as_posix() for path in paths]
    pd.DataFrame({"path": names, "cluster": clusters}).to_parquet(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[-1])
