"""`covey ask`: the images whose answers would help most, or a fair sample."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from covey.ops.curation.accuracy import draw, drawn
from covey.ops.curation.answers import Answers
from covey.ops.curation.members import mask_of
from covey.ops.errors import InputError
from covey.ops.images.columns import PLACE_COLUMNS
from covey.ops.teaching.asking import most_helpful

MOST_QUESTIONS = 10_000


def ask(
    answers: Answers, n: int, *, random: bool = False, skip: Iterable[str] = ()
) -> pd.DataFrame:
    """Fewer than `n` if nobody need answer so many."""
    if not 1 <= n <= MOST_QUESTIONS:
        raise InputError(f"Cannot ask {n} questions. Give -n from 1 to {MOST_QUESTIONS:,}.")
    ids = images_to_ask(answers, n, random=random, skip=skip)
    files = answers.images[answers.images["image_id"].isin(ids)].drop_duplicates("image_id")
    table = files.set_index("image_id").loc[ids].rename_axis("image_id").reset_index()
    guesses = answers.members["cluster"][ids].map(answers.names).to_numpy()
    asked = table[["path", "image_id"]].assign(guess=guesses, answer=None).astype("str")
    return asked.join(table.filter(PLACE_COLUMNS))


def images_to_ask(answers: Answers, n: int, *, random: bool, skip: Iterable[str]) -> pd.Index:
    members = answers.members
    readable = np.flatnonzero(members["reason"].isna().to_numpy())
    is_open = ~(members["is_decided"].to_numpy() | mask_of(members.index, skip))[readable]
    if random:
        return draw(answers, members.index[readable[is_open]], n)
    # An image that is picked for being hard would spoil a fair sample that it is in.
    is_drawn = mask_of(members.index, drawn(answers.collection))
    is_last = (members["near_copy_of"].notna().to_numpy() | is_drawn)[readable]
    first = _most_helpful(answers, is_open & ~is_last, n)
    rows = np.r_[first, np.flatnonzero(is_open & is_last)][:n]
    return members.index[readable[rows]]


def _most_helpful(answers: Answers, is_open: np.ndarray, count: int) -> np.ndarray:
    teaching = answers.teaching
    teacher, embedded, (ids, vectors) = teaching.teacher, teaching.embedded, teaching.examples
    found, lesson = teaching.found_clusters, teaching.lesson
    known = [*teaching.found_of(ids), *answers.decisions.named_as_found]
    return most_helpful(
        teacher.sample,
        embedded.ids.get_indexer(teacher.sampled.ids),
        embedded.vectors,
        vectors,
        is_open,
        # Without words, a cluster that nobody has looked at may hold a class that has no name yet.
        unseen=np.where(np.isin(found, known) | bool(teacher.words), -1, found),
        margins=teaching.verdicts.margins if teaching.verdicts and len(ids) else None,
        classes=len(lesson.said.ids) - 1 if lesson else 0,
        count=count,
    )
