"""What `mlflow.pyfunc.load_model` returns. Registered models name this module: do not move it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covey.ops.curation.model import PublishedModel
from covey.ops.errors import InputError
from covey.ops.images.given import GivenImages, GivenVectors
from covey.ops.images.sources import open_source


class Assigner:
    def __init__(self, model: PublishedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The assignments table, with a row for each input in its order.

        Takes a table with an `embedding`, `image` or `path` column, a list of paths, bytes or
        vectors, or the path of any source.
        """
        if isinstance(model_input, str | os.PathLike):
            return self.model.assign(open_source(model_input))
        names = None
        if isinstance(model_input, pd.DataFrame | dict):
            table = pd.DataFrame(model_input)
            wanted = ["embedding"] if self.model.takes_vectors else ["image", "path"]
            column = next((name for name in wanted if name in table), None)
            if column is None:
                raise InputError(f"The input needs a column named {' or '.join(wanted)}.")
            names = table["path"].astype("str").tolist() if "path" in table else None
            model_input = table[column]
        if self.model.takes_vectors:
            vectors = [np.asarray(vector, np.float32) for vector in model_input]
            return self.model.assign(GivenVectors(vectors, names, self.model.dimensions))
        return self.model.assign(GivenImages(list(model_input), names))


def _load_pyfunc(path: str) -> Assigner:
    return Assigner(PublishedModel.load(Path(path)))
