"""Where networks run. Ray's way is passed in from above, so that no layer here imports it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from covey.ops.driver import has_gpu_driver

if TYPE_CHECKING:
    import pandas as pd

    from covey.ops.encoders.vectors import Embedded
    from covey.ops.images.entries import Source
    from covey.ops.training.checkpoints import Curves
    from covey.ops.training.loop import Method, Schedule
    from covey.ops.training.views import Views


class Machine:
    """The one that covey runs on."""

    @property
    def on_gpu(self) -> bool:
        if not has_gpu_driver():
            return False
        from covey.ops.devices import device

        return device().type == "cuda"

    def train(
        self, method: Method, views: Views, schedule: Schedule, seed: int, checkpoint: Path | None
    ) -> Curves:
        from covey.ops.training.loop import train

        return train(method, views, schedule, seed, checkpoint)

    def embed_elsewhere(
        self, encoder: Path, source: Source, images: pd.DataFrame
    ) -> Iterator[Embedded]:
        """Vectors from other machines, of which there are none. The caller embeds what is left."""
        return iter(())


HERE = Machine()
