"""What has arrived since a person last looked. A re-run gives unknown images a cluster, so the
published version alone cannot say."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from covey.ops.curation.answers import Answers
from covey.ops.curation.members import are_among
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged, read_json, write_json
from covey.ops.store.versions import Version

LOOK_FILE = "looked.json"


@dataclass(frozen=True)
class Novelty:
    """Masks over `Answers.members`."""

    is_new: np.ndarray
    was_unknown: np.ndarray

    @classmethod
    def since(cls, looked: int, answers: Answers) -> Novelty:
        """The first version that is kept stands in for one that was never seen, or is pruned."""
        collection, ids = answers.collection, answers.members.index
        numbers = [
            number for number in collection.state.versions if number < answers.version.number
        ]
        is_new, was_unknown = np.zeros(len(ids), bool), np.zeros(len(ids), bool)
        if looked >= answers.version.number or not numbers:
            return cls(is_new, was_unknown)
        seen = max((number for number in numbers if number <= looked), default=numbers[0])
        for number in numbers[numbers.index(seen) :]:
            # Damage to the past must not hide the present.
            with suppress(Damaged, OSError, pa.ArrowException):
                output = collection.output(collection.version(number), "assignments")
                path = output.path / "members.parquet"
                if number == seen:
                    is_new = ~are_among(ids, pd.read_parquet(path, columns=[]).index)
                if number > looked and output.facts["unknown"]:
                    unknown = pd.read_parquet(path, columns=[], filters=[("cluster", "<", 0)])
                    was_unknown |= are_among(ids, unknown.index)
        return cls(is_new, was_unknown)


def last_look(collection: Collection) -> int:
    """The number of the version that was last marked as seen, or 0."""
    with suppress(Damaged):
        if isinstance(number := read_json(collection.path / LOOK_FILE, 0), int):
            return number
    return 0


def mark_seen(collection: Collection, version: Version) -> None:
    write_json(collection.path / LOOK_FILE, version.number)
