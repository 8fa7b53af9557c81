"""The real networks: DINOv2 with SigLIP 2, and DINOv2 alone."""

import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import covey
from covey.ops.clustering.space import unit
from covey.ops.encoders import choice
from covey.ops.encoders.siglip import SIGLIP, SIGLIP_REPOSITORY, SIGLIP_WEIGHTS
from covey.ops.joined import MEANING
from covey.ops.settings import BOTH, DINOV2
from tests.samples import write_photos


def siglip_as_published(files):
    weights = {"hf_hub_id": SIGLIP_REPOSITORY, "hf_hub_filename": SIGLIP_WEIGHTS}
    network = timm.create_model(SIGLIP, True, pretrained_cfg_overlay=weights, num_classes=0).eval()
    pictures = [Image.open(io.BytesIO(file)).convert("RGB").resize((224, 224)) for file in files]
    with torch.no_grad():
        batch = torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 127.5 - 1
        return unit(network(batch).numpy())


def test_the_default_sorts_and_names_photos_and_takes_its_vectors_back(
    cli, data, kept_encoders, tmp_path
):
    photos = pd.read_parquet(data / "imagenette.parquet").groupby("label").head(8)
    photos.to_parquet(source := tmp_path / "photos.parquet")

    result = covey.run(source, 10, labels="label")
    cli("embed", source, "--out", vectors := tmp_path / "vectors.parquet")
    again = covey.run(vectors, 10).assignments.set_index("path")

    table = result.assignments.set_index("path")
    assert result.stages["encoder"]["runtime"] == "onnx-int8"
    assert result.stages["evaluation"]["published_acc"] >= 0.9
    assert {"church", "parachute", "golf ball"} <= set(table["suggested_name"])
    assert (
        again["suggested_name"][table.index].fillna("") == table["suggested_name"].fillna("")
    ).mean() > 0.9
    some = photos.groupby("label").head(1)["image"]
    ours = pd.read_parquet(vectors).set_index("path")["embedding"][[one["path"] for one in some]]
    published = siglip_as_published([one["bytes"] for one in some])
    assert (np.stack(ours)[:, MEANING] * published).sum(axis=1).mean() > 0.87


@pytest.mark.slow
def test_fast_sees_the_whole_picture(cli, kept_encoders, tmp_path):
    (folder := tmp_path / "strips").mkdir()
    for name in ("china.jpg", "flower.jpg"):
        strip = Image.new("RGB", (600, 100), "white")
        strip.paste(Image.fromarray(load_sample_image(name)).resize((240, 100)))
        strip.save(folder / f"{name}.png")

    cli("embed", folder, "--preset", "fast", "--out", out := tmp_path / "vectors.parquet")

    first, second = unit(np.stack(pd.read_parquet(out)["embedding"]))
    assert len(first) == 384 and first @ second < 0.8


@pytest.mark.slow
def test_a_collection_that_stored_the_old_default_keeps_it(home, encoder, tmp_path, monkeypatch):
    asked = []

    def small_instead(name, size, quantize):
        asked.append(name)
        return SimpleNamespace(path=Path(encoder))

    monkeypatch.setattr(choice, "cached_encoder", small_instead)
    photos = write_photos(tmp_path / "photos", each=4)

    covey.run(photos, 3, encoder=DINOV2)
    covey.run(photos, preset="fast")
    covey.run(photos, encoder="auto", preset="default")

    assert asked == [DINOV2, DINOV2, BOTH]
