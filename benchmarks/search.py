"""How well and how fast search finds images.

python -m benchmarks.search precision CATALOG   against float32 SigLIP 2 at 224 px
python -m benchmarks.search speed               a query in the page, in Chromium
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import covey
from benchmarks.browser import chromium, review_server
from benchmarks.sets import embedded, set_file
from benchmarks.tables import markdown
from covey.ops.clustering.space import unit
from covey.ops.encoders.siglip import SIGLIP, SIGLIP_REPOSITORY, SIGLIP_WEIGHTS
from covey.ops.encoders.vectors import list_column
from covey.ops.encoders.vocabulary import built_in_vocabulary
from covey.ops.encoders.words import embed_phrases
from covey.ops.images.crop import WHOLE_PICTURE
from covey.ops.images.decode import decode
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.joined import LOOK, MEANING
from covey.ops.store.collection import Collection
from covey.ops.store.home import home

SETS = ("aerial", "butterflies", "documents", "pacs", "playing_cards", "weather")
FIRST_RESULTS = 20
REFERENCE_SIDE = 224
CLUSTERS = 50
QUERIES = ("a dog on a beach", "red car", "a scanned letter", "fog", "two cups", "a map", "leaves")
PAINTED = """async (query) => {
    const title = () => document.querySelector("h1")?.textContent;
    while (!title()?.includes(query)) await new Promise(setTimeout);
    await new Promise(requestAnimationFrame);
}"""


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


def speed(count: int) -> None:
    """From Enter until the results are painted. The source holds vectors, so none has a picture."""
    name = _made_up_collection(count)
    with review_server() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(300_000)
        page.goto(f"{server}/collections/{name}/")
        box, seconds = page.get_by_label("Search the images"), []
        for query in QUERIES:
            box.fill(query)
            started = time.perf_counter()
            box.press("Enter")
            page.evaluate(PAINTED, query)
            seconds.append(time.perf_counter() - started)
    first, *later = seconds
    print(
        f"{count:,} images: {first:.2f} s for the first query, which loads the vectors and the "
        f"text encoder. Then a median of {np.median(later):.2f} s, and at most {max(later):.2f} s."
    )


def _made_up_collection(count: int) -> str:
    """Its clusters mean words of the vocabulary, so that they have names."""
    name, random = f"search-{count}", np.random.default_rng(0)
    if not Collection(name).published:
        classes = np.arange(count) % CLUSTERS
        words = random.permutation(built_in_vocabulary().vectors)[:CLUSTERS]
        centers = unit(random.standard_normal((CLUSTERS, LOOK.stop))), words
        parts = [
            unit(part[classes] + 0.03 * random.standard_normal((count, part.shape[1]), np.float32))
            for part in centers
        ]
        source = home() / f"{name}.parquet"
        paths = [f"{row}.jpg" for row in range(count)]
        pq.write_table(
            pa.table({"path": paths, "embedding": list_column(np.hstack(parts))}), source
        )
        covey.run(source, CLUSTERS, name=name, method="kmeans", retraining="none")
    return name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    (command := commands.add_parser("precision")).set_defaults(run=precision)
    command.add_argument("catalog", type=Path)
    command.add_argument("--sets", nargs="+", default=SETS)
    command.add_argument("--first", type=int, default=200, help="images of each set")
    (command := commands.add_parser("speed")).set_defaults(run=speed)
    command.add_argument("--count", type=int, default=100_000)
    options = vars(parser.parse_args())
    options.pop("run")(**options)
