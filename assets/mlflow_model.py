"""What `mlflow.pyfunc.load_model` returns. Registered models name this module: do not move it."""

import base64
import binascii
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.artifacts import download_artifacts
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType
from safetensors.numpy import load_file, save_file

from covey.ops.curation.answers import Answers
from covey.ops.curation.members import completed
from covey.ops.curation.model import MODEL_FILE, REFERENCES_FILE, PublishedModel
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import encoder_files
from covey.ops.errors import InputError
from covey.ops.images.given import GivenImages, GivenVectors
from covey.ops.images.sources import open_source
from covey.ops.store.files import read_json, write_json
from covey.ops.store.outputs import save_table
from covey.ops.teaching.lesson import Lesson

PARTS_FILE = "parts.json"
NAMES_FILE, SUGGESTED_FILE = "names.json", "suggested_names.json"
MEMBERS_FILE, LESSON_FILE = "members.parquet", "lesson.safetensors"
CORRECTED = ["cluster", "confidence", "is_decided", "is_excluded"]
LIST_COLUMN: Any = 0  # Where MLflow puts the items of a plain list.
OUTPUTS = {
    **dict.fromkeys(("path", "image_id", "status"), "string"),
    **{"cluster": "long", "cluster_name": "string", "confidence": "double"},
    **dict.fromkeys(("duplicate_of", "near_duplicate_of", "reason", "suggested_name"), "string"),
    **dict.fromkeys(("decided_by", "problem"), "string"),
}


class Assigner:
    def __init__(self, model: PublishedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The assignments table, with a row for each input in its order.

        Takes a table with an `embedding`, `image` or `path` column, or a list of paths, bytes or
        vectors.
        """
        table = self._assign(model_input)
        # Missing text is then null in JSON, which has no NaN.
        return table.astype({name: "string" for name in table.select_dtypes("str")})

    def _assign(self, model_input: Any) -> pd.DataFrame:
        if isinstance(model_input, str | os.PathLike):
            return self.model.assign(open_source(model_input))
        names = None
        if isinstance(model_input, pd.DataFrame | dict):
            table = pd.DataFrame(model_input)
            wanted = ["embedding"] if self.model.takes_vectors else ["image", "path"]
            column = next((name for name in (*wanted, *self._list_column) if name in table), None)
            if column is None:
                raise InputError(f"The input needs a column named {' or '.join(wanted)}.")
            names = table["path"].astype("str").tolist() if "path" in table else None
            model_input = table[column]
        if self.model.takes_vectors:
            vectors = [np.asarray(vector, np.float32) for vector in model_input]
            return self.model.assign(GivenVectors(vectors, names, self.model.dimensions))
        return self.model.assign(GivenImages(list(map(_decoded, model_input)), names))

    @property
    def _list_column(self) -> list[Any]:
        return [] if self.model.takes_vectors else [LIST_COLUMN]


def _decoded(item: Any) -> Any:
    """MLflow's server decodes base64 in a dataframe, but not in `inputs` or `instances`. No image
    file is itself valid base64."""
    with suppress(binascii.Error):
        return base64.b64decode(item, validate=True) if isinstance(item, bytes) else item
    return item


def signature(answers: Answers) -> ModelSignature:
    outputs = Schema([ColSpec(kind, name, required=False) for name, kind in OUTPUTS.items()])
    if (
        answers.encoder.spec.runtime == "given"
    ):  # No schema admits both a column and a list of vectors.
        return ModelSignature(outputs=outputs)
    inputs: dict[str, Any] = {LIST_COLUMN: AnyType(), "image": "binary", "path": "string"}
    return ModelSignature(
        Schema([ColSpec(kind, name, required=False) for name, kind in inputs.items()]), outputs
    )


def files_by_part(answers: Answers) -> dict[str, tuple[str, str, list[Path]]]:
    """For each role: the part's name, its digest and its files. No correction changes any."""
    encoder, own = answers.encoder, answers.output
    model = answers.collection.output(answers.model_version, "assignments")
    names = (MODEL_FILE, REFERENCES_FILE, MEMBERS_FILE)
    parts = {
        role: (
            f"tables-{version.number}",
            output.fingerprint,
            [output.path / name for name in names if name in output.files],
        )
        for role, version, output in (
            ("model", answers.model_version, model),
            ("members", answers.version, own),
        )
    }
    return {
        "encoder": ("encoder", encoder.spec.fingerprint, encoder_files(encoder.folder)),
        **parts,
    }


def save_changes(folder: Path, answers: Answers, parts: dict[str, str]) -> None:
    """All that a model version holds itself: where its parts are, and what corrections changed."""
    model = PublishedModel.of(answers)
    stored = {
        MEMBERS_FILE: completed(answers.output.table("members")),
        REFERENCES_FILE: answers.collection.output(answers.model_version, "assignments").table(
            "references"
        ),
    }
    folder.mkdir()
    for name, corrected in {MEMBERS_FILE: model.members, REFERENCES_FILE: model.references}.items():
        columns = corrected.columns.intersection(CORRECTED)
        differs = (corrected[columns] != stored[name][columns]).any(axis=1).to_numpy()
        save_table(corrected[columns].reset_index(drop=True)[differs], folder / name)
    if model.lesson:
        save_file(model.lesson.arrays(), folder / LESSON_FILE)
    write_json(folder / NAMES_FILE, model.names)
    write_json(folder / SUGGESTED_FILE, model.suggested_names)
    write_json(folder / PARTS_FILE, parts)


def _load_pyfunc(path: str) -> Assigner:
    folder = Path(path)
    names, suggested = (
        {int(cluster): name for cluster, name in read_json(folder / file, {}).items()}
        for file in (NAMES_FILE, SUGGESTED_FILE)
    )
    references, members = (
        pd.read_parquet(folder / name) for name in (REFERENCES_FILE, MEMBERS_FILE)
    )
    if (ids := read_json(folder / PARTS_FILE)) is None:  # In format 1, a model holds all its files.
        return Assigner(
            PublishedModel(
                Encoder(folder), folder / MODEL_FILE, references, completed(members), names
            )
        )
    fetched = {one: Path(download_artifacts(f"models:/{one}")) for one in set(ids.values())}
    encoder, model, tables = (fetched[ids[role]] for role in ("encoder", "model", "members"))
    references = _changed(pd.read_parquet(model / REFERENCES_FILE), references)
    members = _changed(completed(pd.read_parquet(tables / MEMBERS_FILE)), members)
    lesson = (
        Lesson.from_arrays(load_file(file)) if (file := folder / LESSON_FILE).exists() else None
    )
    return Assigner(
        PublishedModel(
            Encoder(encoder), model / MODEL_FILE, references, members, names, suggested, lesson
        )
    )


def _changed(table: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    for name in changes:
        table.iloc[changes.index, table.columns.get_loc(name)] = changes[name].to_numpy()
    return table
