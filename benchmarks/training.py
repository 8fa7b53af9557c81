"""SimCLR with the four-layer network: covey against lightly's data loader, transform and loss."""

import pandas as pd
from joblib import cpu_count
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform

from benchmarks.simclr_rates import (
    SIDE,
    TEMPERATURE,
    TwoViews,
    cifar_pixels,
    covey_rate,
    loader_rate,
)
from benchmarks.tables import markdown
from covey.ops.encoders.networks import SMALL_CNN, untrained

BATCH_SIZE, EPOCHS = 128, 1


def main() -> None:
    pixels = cifar_pixels()
    # As in lightly's CIFAR-10 examples, there is no blur.
    dataset = TwoViews(pixels, SimCLRTransform(input_size=SIDE, gaussian_blur=0.0))
    rates = {"covey": covey_rate(pixels, SMALL_CNN, BATCH_SIZE, EPOCHS)}
    for tuned in (False, True):
        for workers in (0, cpu_count()):
            backbone = untrained(SMALL_CNN, SIDE)
            width = backbone.spec.dimensions
            parts = backbone, SimCLRProjectionHead(width, width, 128), NTXentLoss(TEMPERATURE)
            name = f"lightly, {workers} workers" + ", covey's precision and layout" * tuned
            rates[name] = loader_rate(
                dataset, *parts, BATCH_SIZE, EPOCHS, workers=workers, tuned=tuned
            )
    table = pd.Series(rates).to_frame("images a second")
    table["covey's ratio"] = rates["covey"] / table["images a second"]
    print(markdown(table, 1))


if __name__ == "__main__":
    main()
