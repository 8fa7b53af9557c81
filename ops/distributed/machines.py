"""A Ray cluster as the place where networks run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from covey.ops.encoders.machine import HERE, Machine
from covey.ops.encoders.vectors import Embedded
from covey.ops.images.entries import Source
from covey.ops.settings import OperatingSettings

if TYPE_CHECKING:
    from covey.ops.training.checkpoints import Curves
    from covey.ops.training.loop import Method, Schedule
    from covey.ops.training.views import Views


def machine_for(settings: OperatingSettings) -> Machine:
    return RayCluster(settings) if settings.ray_address else HERE


@dataclass(frozen=True)
class RayCluster(Machine):
    settings: OperatingSettings

    @property
    def on_gpu(self) -> bool:
        # As asked, not as found: the encoder must not change with the cluster.
        return self.settings.ray_gpus > 0

    def train(
        self, method: Method, views: Views, schedule: Schedule, seed: int, checkpoint: Path | None
    ) -> Curves:
        from covey.ops.distributed.training import train_on_cluster

        if not (views.on_pixels and checkpoint):  # Cached vectors take only seconds here.
            return super().train(method, views, schedule, seed, checkpoint)
        return train_on_cluster(self.settings, method, views, schedule, seed, checkpoint)

    def embed_elsewhere(
        self, encoder: Path, source: Source, images: pd.DataFrame
    ) -> Iterator[Embedded]:
        from covey.ops.distributed.embedding import embed_on_cluster

        if not source.holds_vectors:
            yield from embed_on_cluster(encoder, source, images, self.settings)
