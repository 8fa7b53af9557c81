"""Embedding against the hand-written script, SimCLR's ResNet-18 against torchvision's loader, and
exact search against FAISS on the CPU.

It needs neither Dagster nor MLflow. Without a GPU it runs a few steps, only to prove itself.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import faiss
import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from PIL import Image
from torchvision import transforms

from benchmarks.script import MODEL, embedder
from benchmarks.sets import unpack
from benchmarks.simclr_rates import (
    SIDE,
    TEMPERATURE,
    TwoViews,
    cifar_pixels,
    covey_rate,
    loader_rate,
)
from benchmarks.tables import markdown
from covey.ops.clustering.search import search, uses_gpu
from covey.ops.devices import device
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.networks import RESNET, untrained
from covey.ops.images.sources import open_source
from covey.ops.methods.simclr import SimCLR, nt_xent
from covey.ops.settings import BOTH, DINOV2, Settings
from covey.ops.training import loop

ON_GPU = device().type == "cuda"
USUAL_VIEW = transforms.Compose(
    [
        transforms.RandomResizedCrop(SIDE, scale=(0.2, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        transforms.RandomGrayscale(0.2),
        transforms.ToTensor(),
    ]
)


def two_views(image: Image.Image) -> list[torch.Tensor]:
    return [USUAL_VIEW(image), USUAL_VIEW(image)]


def second_time(work: Callable[[], object]) -> float:
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def embedding_rates(encoder_name: str, peer_name: str) -> dict[str, float]:
    """From JPEG files to vectors in memory, with the network loaded. covey also hashes them."""
    encoder = Encoder(ready_encoder(Settings(source="", encoder=encoder_name)))
    with tempfile.TemporaryDirectory() as name:
        source = open_source(unpack("imagenette", Path(name), slice(None if ON_GPU else 32)))
        paths = sorted(source.path.glob("*/*"))
        work = {
            "peer": partial(embedder(peer_name), paths),
            "covey": lambda: list(encoder.embed(source.readers(source.scan()), {})),
        }
        return {who: len(paths) / second_time(call) for who, call in work.items()}


def training_rates() -> dict[str, float]:
    # As many as CIFAR-10 trains on. Short epochs would leave the loader's workers idle.
    pixels = np.concatenate([cifar_pixels()] * 5) if ON_GPU else cifar_pixels()[:64]
    batch_size, epochs = (512, 2) if ON_GPU else (32, 1)
    backbone = untrained(RESNET, SIDE)
    projection = SimCLR(backbone, backbone.spec.dimensions, TEMPERATURE).projection
    parts = backbone, projection, partial(nt_xent, temperature=TEMPERATURE)
    peer = loader_rate(
        TwoViews(pixels, two_views),
        *parts,
        batch_size,
        epochs,
        workers=min(cpu_count(), 16),
        tuned=True,
    )
    with patch.object(loop, "STEPS_WORTH_COMPILING", 0):  # Compiled, as a real run is.
        return {"peer": peer, "covey": covey_rate(pixels, RESNET, batch_size, epochs)}


def search_rates() -> dict[str, float]:
    """Among a million vectors, which the GPU takes in pieces. The CPU gets fewer queries."""
    points = np.random.default_rng(0).random((10**6 if ON_GPU else 1000, 384), np.float32) - 0.5
    few, many = points[:1000], points[:50_000]
    on_cpu = partial(faiss.knn, few, points, 11, metric=faiss.METRIC_INNER_PRODUCT)
    return {
        "peer": len(few) / second_time(on_cpu),
        "covey": len(many) / second_time(partial(search, points, many, 11)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default=DINOV2, help="a folder, if there is no network")
    parser.add_argument("--peer", default=MODEL, help="a folder, if there is no network")
    options = parser.parse_args()
    rates = {
        "Embedding": embedding_rates(options.encoder, options.peer),
        "SimCLR": training_rates(),
    }
    if ON_GPU and options.encoder == DINOV2:
        rates["Embedding, with SigLIP 2 too"] = embedding_rates(BOTH, options.peer)
    if uses_gpu() or not ON_GPU:
        rates["Exact search"] = search_rates()
    table = pd.DataFrame(rates).T.rename_axis("Images a second")
    print(torch.cuda.get_device_name() if ON_GPU else "No GPU: these figures mean little.")
    print(markdown(table.assign(ratio=table["covey"] / table["peer"]), 1))


if __name__ == "__main__":
    main()
