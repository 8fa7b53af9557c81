"""The real networks: DINOv2 with SigLIP 2, and DINOv2 alone."""

import io

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image

import covey
from covey.ops.clustering.space import unit
from covey.ops.encoders.siglip import SIGLIP, SIGLIP_REPOSITORY, SIGLIP_WEIGHTS
from covey.ops.joined import MEANING
from covey.ops.settings import DINOV2


def siglip_as_published(files):
    weights = {"hf_hub_id": SIGLIP_REPOSITORY, "hf_hub_filename": SIGLIP_WEIGHTS}
    network = timm.create_model(SIGLIP, True, pretrained_cfg_overlay=weights, num_classes=0).eval()
    pictures = [Image.open(io.BytesIO(file)).convert("RGB").resize((224, 224)) for file in files]
    with torch.no_grad():
        batch = torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 127.5 - 1
        return unit(network(batch).numpy())


def test_the_default_sorts_and_names_photos_and_takes_its_vectors_back(cli, data, tmp_path):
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
    some = photos["image"].head(6)
    ours = pd.read_parquet(vectors).set_index("path")["embedding"][[one["path"] for one in some]]
    published = siglip_as_published([one["bytes"] for one in some])
    assert (np.stack(ours)[:, MEANING] * published).sum(axis=1).mean() > 0.93


def test_fast_sees_the_whole_picture_and_an_older_collection_keeps_its_encoder(home, tmp_path):
    (folder := tmp_path / "strips").mkdir()
    for number, color in enumerate(["red", "red", "blue", "blue"]):
        strip = Image.new("RGB", (600, 100), "white")
        strip.paste(color, (0, 0, 180 + 10 * number, 100))
        strip.save(folder / f"{number}.png")

    fast = covey.run(folder, 2, preset="fast", name="fast")
    first = covey.run(folder, 1, encoder=DINOV2, name="older")  # What they have stored.
    later = covey.run(folder, name="older")

    clusters = fast.assignments["cluster"].tolist()
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3]
    assert fast.stages["encoder"]["dimensions"] == 384
    assert later.stages["encoder"]["vectors"] == first.stages["encoder"]["vectors"]
