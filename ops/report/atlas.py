"""Where each image of a version lies: a short vector to compare it by, and its place on the map."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.space import Space, unit
from covey.ops.curation.answers import Answers
from covey.ops.curation.model import MODEL_FILE
from covey.ops.report.layout import lay_out
from covey.ops.store.files import fingerprint, replacing

CODE_VERSION = 1
ATLAS_FILE = "atlas.safetensors"
DIMENSIONS = 64
LANDMARKS = 1200
LANDMARKS_EACH = 4  # For even the smallest cluster to have a place of its own.
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Atlas:
    """Rows are those of `Answers.members`. An unreadable image has zeros, and NaN for a place."""

    points: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, answers: Answers) -> Atlas:
        """No correction changes it, so the published version's is kept in a file."""
        path = answers.collection.path / ATLAS_FILE
        key = {"key": fingerprint(CODE_VERSION, answers.output.fingerprint)}
        with contextlib.suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
            if file.metadata() == key:
                return cls(file.get_tensor("points"), file.get_tensor("places"))
        atlas = cls._computed(answers)
        if answers.version == answers.collection.published:
            with replacing(path) as partial:
                save_file(vars(atlas), partial, key)
        return atlas

    @classmethod
    def _computed(cls, answers: Answers) -> Atlas:
        members = answers.output.table("members")
        readable = members["reason"].isna().to_numpy()
        model = answers.collection.output(answers.model_version, "assignments").path / MODEL_FILE
        space = Space.from_arrays(load_file(model))
        vectors = answers.encoder.stored(members.index[readable]).vectors
        landmarks = _landmarks(members[readable])
        sample = space.stretched(space.centered(vectors[landmarks]))
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :DIMENSIONS]
        projection = space.projection @ axes
        blocks = np.split(vectors, range(ROWS_AT_ONCE, len(vectors), ROWS_AT_ONCE))
        short = np.concatenate([unit(space.centered(block) @ projection) for block in blocks])
        points = np.zeros((len(members), short.shape[1]), np.float32)
        places = np.full((len(members), 2), np.nan, np.float32)
        points[readable], places[readable] = short, lay_out(short, landmarks)
        return cls(points, places)


def _landmarks(members: pd.DataFrame) -> np.ndarray:
    """Members are in order of content hash, so the first ones are a random and lasting sample."""
    turn = members.groupby("cluster").cumcount().to_numpy().clip(max=LANDMARKS_EACH)
    return np.sort(np.lexsort((turn, members["near_copy_of"].notna()))[:LANDMARKS])
