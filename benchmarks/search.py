"""How well search finds images.

python -m benchmarks.search precision CATALOG   against float32 SigLIP 2 at 224 px
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sets import embedded, set_file
from benchmarks.tables import markdown
from covey.ops.clustering.space import unit
from covey.ops.encoders.siglip import SIGLIP, SIGLIP_REPOSITORY, SIGLIP_WEIGHTS
from covey.ops.encoders.words import embed_phrases
from covey.ops.images.crop import WHOLE_PICTURE
from covey.ops.images.decode import decode
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.joined import MEANING
from covey.ops.store.home import home

SETS = ("aerial", "butterflies", "documents", "pacs", "playing_cards", "weather")
FIRST_RESULTS = 20
REFERENCE_SIDE = 224


def precision(catalog: Path, sets: list[str], first: int) -> None:
    """`catalog` lists each set's `name`, its `phrase` with {} for a class, and any `names`."""
    entries = {entry["name"]: entry for entry in json.loads(catalog.read_text())}
    rows = {}
    for name in sets:
        labelled, entry = embedded(name, first), entries[name]
        labels = distinct(open_source(set_file(name)).scan("label"))["label"][:first].unique()
        words = [entry.get("names", {}).get(label, label) for label in labels]
        phrases = embed_phrases([entry["phrase"].format(word) for word in words])
        images = {"covey": labelled.vectors[:, MEANING], "float32": _reference(name, first)}
        rows[name] = {}
        for way, vectors in images.items():
            best = np.argsort(-unit(vectors) @ phrases.T, axis=0)[:FIRST_RESULTS]
            rows[name][way] = 100 * (labelled.classes[best] == np.arange(len(words))).mean()
    table = pd.DataFrame(rows).T.rename_axis("Set")
    table.loc["Mean"] = table.mean()
    print(markdown(table, 1))


def _reference(name: str, first: int) -> np.ndarray:
    """Cached, since it takes half a core-second an image."""
    path = home() / f"siglip-float32-{name}-{first}.npy"
    if not path.exists():
        import timm
        import torch

        weights = {"hf_hub_id": SIGLIP_REPOSITORY, "hf_hub_filename": SIGLIP_WEIGHTS}
        network = timm.create_model(SIGLIP, True, pretrained_cfg_overlay=weights, num_classes=0)
        source, vectors = open_source(set_file(name)), {}
        images = distinct(source.scan("label"))[:first]
        with torch.inference_mode():
            for image_id, read in source.readers(images):
                pixels = WHOLE_PICTURE.pixels(decode(read(), REFERENCE_SIDE), REFERENCE_SIDE)
                batch = torch.tensor(pixels).permute(2, 0, 1)[None] / 127.5 - 1
                vectors[image_id] = network.eval()(batch)[0].numpy()
        np.save(path, np.stack([vectors[image_id] for image_id in images["image_id"]]))
    return np.load(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("precision")
    command.add_argument("catalog", type=Path)
    command.add_argument("--sets", nargs="+", default=SETS)
    command.add_argument("--first", type=int, default=200, help="images of each set")
    precision(**vars(parser.parse_args()))
