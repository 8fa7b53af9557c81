"""SimCLR and SCAN from scratch on `cifar10-train`, then each retraining, scored on `cifar10-test`.

python -m benchmarks.methods_cifar10           for a GPU
python -m benchmarks.methods_cifar10 --short   5,000 images, a small network and a few epochs

It needs neither Dagster nor MLflow. If it is stopped, the same command carries on from its last
checkpoint.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from safetensors.numpy import load_file

from benchmarks.methods import percent_scores
from benchmarks.methods_stages import build_stages
from benchmarks.sets import set_file
from benchmarks.tables import markdown
from covey.ops.clustering.head import Head
from covey.ops.clustering.space import Space
from covey.ops.config_file import read_config
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from covey.ops.settings import validated
from covey.ops.stages.labelling import HEAD_FILE
from covey.ops.stages.neighbors import SPACE_FILE
from covey.ops.store.outputs import Output

CONFIG = Path(__file__).parent.parent / "configs" / "cifar10-20-minutes.yaml"
SHORT = {
    "network": "small-cnn",
    "tuning": {
        "simclr": {"epochs": 10, "batch_size": 128},
        "scan": {"epochs": 2},
        "fixmatch": {"epochs": 2},
        "self-labelling": {"epochs": 2},
    },
}
SELF_LABELLING = {"epochs": 150, "batch_size": 512}  # Unless the config tunes it.
FIRST = "SimCLR + SCAN"
RETRAININGS = {"self-labelling": "+ self-labelling", "fixmatch": "+ SPICE retraining"}


def test_scores(outputs: dict[str, Output], stage: str) -> dict[str, float]:
    """Every test image gets the head's best guess: none is set aside as unknown."""
    holder = outputs[stage if SPEC_FILE in outputs[stage].files else "encoder"]
    source = open_source(set_file("cifar10-test"))
    images = distinct(source.scan("label"))
    embedded = Encoder(holder.path).embed_new(source, images).embedded
    space = Space.from_arrays(load_file(outputs["neighbors"].path / SPACE_FILE))
    head = Head.from_arrays(load_file(outputs[stage].path / HEAD_FILE))
    labels = head.predict(space.points(embedded.vectors))
    classes = images.set_index("image_id")["label"][embedded.ids]
    return percent_scores(classes.to_numpy(object), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--config", default=CONFIG, help="other settings, such as a paper's")
    options = parser.parse_args()
    given = read_config(options.config) | (SHORT if options.short else {})
    given["tuning"] = {"self-labelling": SELF_LABELLING} | given.get("tuning", {})
    name = "cifar10-train-tail" if options.short else "cifar10-train"
    rows, first_minutes = {}, 0.0
    for retraining, title in RETRAININGS.items():
        settings = validated({**given, "source": str(set_file(name)), "retraining": retraining})
        started, outputs = time.monotonic() - 60 * first_minutes, {}
        for output, _ in build_stages(f"methods-{name}", settings):
            outputs[output.stage] = output
            minutes = (time.monotonic() - started) / 60
            print(f"{output.stage}: {'reused' if output.reused else 'made'} at {minutes:.1f} min")
            if output.stage == "clusters" and not rows:
                first_minutes = minutes
                rows[FIRST] = {**test_scores(outputs, "clusters"), "minutes": minutes}
        rows[title] = {**test_scores(outputs, "classifier"), "minutes": minutes}
        if rejected := outputs["classifier"].facts["rejected"]:
            print(f"{retraining} {rejected}, so the first clusters were kept.")
    print(markdown(pd.DataFrame(rows).T, 1))


if __name__ == "__main__":
    main()
