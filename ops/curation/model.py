"""The published model: what places new images, for `covey assign`, the sensor and MLflow alike."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from covey.ops.clustering.confidence import (
    FAMILIAR_NEIGHBORS,
    confidence,
    familiarity,
    least_familiarity,
)
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import CLOSE_NEIGHBORS, sample_with_each
from covey.ops.clustering.search import nearest_neighbors, search
from covey.ops.clustering.space import Centered, Space, unit
from covey.ops.curation.answers import Answers, assignments_table
from covey.ops.curation.members import are_among, members_table
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.vectors import Embedded
from covey.ops.errors import InputError
from covey.ops.images.entries import Source, distinct
from covey.ops.images.problems import NO_LIMITS, find_problems
from covey.ops.progress import progress_bar
from covey.ops.store.outputs import save_table
from covey.ops.teaching.lesson import Lesson

MODEL_FILE = "model.safetensors"
REFERENCES_FILE = "references.parquet"
ROWS_AT_ONCE = 1024


def save_model(
    folder: Path,
    space: Space,
    head: Head,
    centered: Centered,
    nodes: pd.DataFrame,
    similarities: np.ndarray | None,
    problem_limits: np.ndarray,
) -> pd.DataFrame:
    """Returns the table of references: the images that new ones are compared with.

    `nodes` is by image id, with `cluster`, the levels, and `class`: its row of the head.
    `similarities` are to each node's nearest among `centered`, if they are known.
    """
    kept = sample_with_each(nodes["class"].to_numpy())
    references = centered[kept].astype(np.float16)
    least = 1 - 1e-3
    if len(references) > 1:
        if similarities is None or len(kept) < len(nodes):
            similarities = nearest_neighbors(references, FAMILIAR_NEIGHBORS)[1]
        least = least_familiarity(familiarity(similarities))
    arrays = {"least_familiarity": np.array([least], np.float32), "problem_limits": problem_limits}
    space = space.halved()
    if not len(space.lift):  # They are most of a version's size, and keep a cosine of 0.9999.
        peaks = np.abs(references).max(axis=1, keepdims=True).astype(np.float32).clip(1e-9)
        references = (127 * (references / peaks)).round().astype(np.int8)
    save_file(
        {**space.arrays(), **head.arrays(), **arrays, "references": references}, folder / MODEL_FILE
    )
    table = nodes.iloc[kept][["class", "cluster", "coarser", "finer"]]
    save_table(table, folder / REFERENCES_FILE)
    return table


@dataclass(frozen=True)
class PublishedModel:
    """A version's model with today's corrections. An image that it has met keeps its answer."""

    encoder: Encoder
    model_file: Path
    references: pd.DataFrame
    members: pd.DataFrame
    names: dict[int, str]
    suggested_names: dict[int, str] = field(default_factory=dict)
    lesson: Lesson | None = None

    @classmethod
    def untaught(cls, answers: Answers) -> PublishedModel:
        version = answers.model_version
        output = answers.collection.output(version, "assignments")
        references = output.table("references")
        references["cluster"] = answers.log.apply(references["cluster"], version.corrections)
        model_file = output.file(MODEL_FILE)
        return cls(answers.encoder, model_file, references, answers.found, answers.names)

    @classmethod
    def of(cls, answers: Answers) -> PublishedModel:
        """With people's classes laid over it, as they see it."""
        return replace(
            cls.untaught(answers),
            members=answers.members,
            suggested_names=answers.suggested_names,
            lesson=answers.teaching.lesson if answers.is_taught else None,
        )

    @property
    def takes_vectors(self) -> bool:
        return self.encoder.spec.runtime == "given"

    @property
    def dimensions(self) -> int:
        return self.encoder.spec.dimensions

    def assign(self, source: Source, images: pd.DataFrame | None = None) -> pd.DataFrame:
        """The assignments table for any source. Nothing is stored."""
        images = source.scan() if images is None else images
        self.require_suitable(source, images)
        wanted = distinct(images)
        known = self.members[are_among(self.members.index, wanted["image_id"])]
        new = wanted[~are_among(wanted["image_id"], known.index)]
        failures: dict[str, str] = {}
        placed = [known]
        if len(new):
            with progress_bar("Placing", len(new), "image") as bar:
                for batch in self.encoder.embed(source.readers(new), failures):
                    placed.append(self.place(batch))
                    bar.update(len(batch.ids))
        members = members_table(pd.concat(placed), failures)
        return assignments_table(images, members, self.names, self.suggested_names)

    def members_for(
        self, source: Source, images: pd.DataFrame, known: pd.DataFrame
    ) -> tuple[pd.DataFrame, int]:
        """A members table for a scan, and how many were placed: those that are not `known`."""
        self.require_suitable(source, images)
        wanted = distinct(images)
        kept = known[are_among(known.index, wanted["image_id"])]
        new = wanted[~are_among(wanted["image_id"], kept.index)]
        if new.empty:
            return kept, 0
        embedded, failures, _ = self.encoder.embed_new(source, new)
        placed = [self.place(embedded)] if len(embedded.ids) else []
        return members_table(pd.concat([kept, *placed]), failures), len(embedded.ids)

    def require_suitable(self, source: Source, images: pd.DataFrame) -> None:
        if source.holds_vectors != self.takes_vectors:
            kind = "vectors, as path and embedding columns" if self.takes_vectors else "images"
            raise InputError(f"This model was made from {kind}. Give it a source of that kind.")
        lengths = set(distinct(images)["width"]) if self.takes_vectors else set()
        if lengths - {self.dimensions}:
            raise InputError(
                f"These vectors have {max(lengths)} values, and the model's {self.dimensions}. "
                "Make them with the same encoder."
            )

    def place(self, embedded: Embedded) -> pd.DataFrame:
        """Rows of a members table for images that the model has not met."""
        ids, vectors = embedded.ids, embedded.vectors
        blocks = range(0, len(ids), ROWS_AT_ONCE)
        placed = pd.concat([self._place(vectors[start:][:ROWS_AT_ONCE]) for start in blocks])
        placed = placed.assign(found=placed["cluster"], found_confidence=placed["confidence"])
        if self.lesson:
            verdicts = self.lesson.verdicts(vectors, placed["found"].to_numpy())
            clusters, confidences = verdicts.over(placed["confidence"].to_numpy())
            placed = placed.assign(cluster=clusters, confidence=confidences * (clusters >= 0))
        problems = find_problems(
            ids, embedded.measures, self._arrays.get("problem_limits", NO_LIMITS)
        )
        return members_table(placed.set_axis(ids).assign(problem=problems), {})

    def most_similar(self, vector: np.ndarray, count: int) -> pd.DataFrame:
        rows, similarities = search(self._centered, self._space.centered(vector[None]), count)
        return pd.DataFrame(
            {"image_id": self.references.index[rows[0]], "similarity": similarities[0]}
        )

    def _place(self, vectors: np.ndarray) -> pd.DataFrame:
        head, classes = Head.from_arrays(self._arrays), self.references["class"].to_numpy()
        offsets = self._space.offsets(vectors)
        centered, points = unit(offsets), self._space.lifted(offsets)
        guesses = head.predict(points)
        # Through its nearest reference, so that it follows merges, splits and moves at once.
        closeness = self._space.stretched(centered) @ self._stretched.T
        closeness += 2 * (classes == guesses[:, None])
        placed = self.references.iloc[closeness.argmax(axis=1)][["cluster", "coarser", "finer"]]
        rows, similarities = search(self._centered, centered, CLOSE_NEIGHBORS)
        places = np.clip(np.bincount(classes, minlength=len(head))[guesses], 1, rows.shape[1])
        agreement = (classes[rows] == guesses[:, None]).sum(axis=1) / places
        familiar, least = familiarity(similarities), self._arrays["least_familiarity"][0]
        sure = confidence(head.probability_of(points, guesses), agreement, familiar, least)
        placed = placed.assign(confidence=sure.round(4))
        placed.loc[(familiar < least) & (similarities[:, 0] < 0.99)] = [-1, -1, -1, 0.0]
        return placed

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return load_file(self.model_file)

    @cached_property
    def _space(self) -> Space:
        return Space.from_arrays(self._arrays)

    @cached_property
    def _centered(self) -> np.ndarray:
        return unit(self._arrays["references"].astype(np.float32))

    @cached_property
    def _stretched(self) -> np.ndarray:
        return self._space.stretched(self._centered)
