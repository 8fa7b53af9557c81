"""What follows from a person's classes and answers for every other image.

Each image starts from a prior: what the words say, or the name of its cluster. Ridge regression
then learns where the answers differ from their priors.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from covey.ops.clustering.space import by_blocks
from covey.ops.teaching.linear import Features, Ridge, Sample
from covey.ops.teaching.words import Words

NONE = -1  # The cluster of an image that fits no class.
NOISE = 0.3  # The ridge.
FIRST_TRUST = 0.5  # In the words, and also how far off that may be.
ROUNDS, SHARPNESS, LEVELLING = 3, 2, 0.75  # Of spreading answers over the sample.
# How far the answers must point to a class to take an image from a cluster that has no name.
HOLD = 0.4
CONFIDENCE_SHARPNESS = 5.5


@dataclass(frozen=True)
class Said:
    """What people have said. Classes are columns, and the last one is for none of them."""

    ids: np.ndarray  # Each column's cluster id.
    clusters: np.ndarray  # The clusters that are in a class, in order,
    columns: np.ndarray  # their columns,
    are_named: np.ndarray  # and whether a person named each as it was found.
    sharing: np.ndarray  # From the classes in words to columns, after merges and splits.

    def columns_of(
        self, clusters: np.ndarray, among: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """-1 for one that is in no class."""
        known, columns = np.r_[self.clusters[among], np.inf], np.r_[self.columns[among], -1]
        places = np.searchsorted(known, clusters)
        is_known = known[places] == clusters
        return np.where(is_known, columns[places], -1)


@dataclass(frozen=True)
class Examples:
    vectors: np.ndarray
    found: np.ndarray  # The cluster in which covey had put each.
    columns: np.ndarray
    are_fair: np.ndarray  # Moves are not: people move only what is wrong.
    kinds: int  # How many classes they were of, before any merge or split.
    reached: np.ndarray  # The clusters, as found, in which a person has answered.


@dataclass(frozen=True)
class Verdicts:
    clusters: np.ndarray
    confidences: np.ndarray  # NaN where the image stays as it was found.
    margins: np.ndarray  # Small where an answer would teach most.

    def over(self, found_confidences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clusters and confidences."""
        is_held = np.isnan(self.confidences)
        return self.clusters, np.where(is_held, found_confidences, self.confidences.round(4))


@dataclass(frozen=True)
class Lesson:
    said: Said
    features: Features
    words: Words | None
    trust: np.ndarray  # One value: the weight of the words.
    direct: np.ndarray  # Weights from the answers alone,
    spread: np.ndarray  # and from the sample too.
    reached: np.ndarray  # The clusters, as found, of the answered images.
    holds: np.ndarray  # For such a cluster, and for any other.

    def verdicts(self, vectors: np.ndarray, found: np.ndarray) -> Verdicts:
        def of_block(rows: slice) -> np.ndarray:
            return self._decide(*self.scores(vectors[rows], found[rows]), found[rows])

        clusters, confidences, margins = by_blocks(of_block, len(vectors)).T
        return Verdicts(clusters.astype(np.int64), confidences, margins)

    def scores(self, vectors: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's for each column, and how far it is past being held in its cluster."""
        count = len(self.said.ids)
        weights = [self.direct, self.spread, *([self.words.weights] if self.words else [])]
        products = self.features.times(vectors, np.hstack(weights))
        direct, spread, of_words = np.split(products, [count, 2 * count], axis=1)
        named = self.named(found)
        hold = np.where(np.isin(found, self.reached), *self.holds)
        hold[found == NONE] = HOLD
        spread = spread + named
        if self.words:
            spread += self.trust * (self.words.shares(of_words) @ self.said.sharing)
            hold[self.words.fit_clearly(of_words) | (found != NONE)] = 0
        return spread, np.where((hold > 0) & ~named.any(axis=1), direct.max(axis=1) - hold, np.inf)

    def named(self, found: np.ndarray) -> np.ndarray:
        columns = self.said.columns_of(found, self.said.are_named)
        return (columns[:, None] == np.arange(len(self.said.ids))).astype(np.float32)

    def _decide(self, scores: np.ndarray, release: np.ndarray, found: np.ndarray) -> np.ndarray:
        if not self.direct[:, -1].any():  # Nobody has said "none of these".
            scores[scores[:, -1] == 0, -1] = -1
        best = scores.argmax(axis=1)
        # "None of these" may be all that anyone has said, and then it has no rival.
        padded = np.pad(scores, [(0, 0), (1, 0)], constant_values=-np.inf)
        second, first = np.partition(padded, -2, axis=1)[:, -2:].T
        # Two clusters with one name are one class, and each keeps its own images.
        clusters = np.where(self.said.columns_of(found) == best, found, self.said.ids[best])
        is_guess = self.words and not self.words.are_telling[0] and not len(self.reached)
        sharpness = 1 if is_guess else CONFIDENCE_SHARPNESS
        sure = 1 / np.exp(sharpness * (scores - first[:, None])).sum(axis=1)
        is_held = release < 0
        return np.c_[
            np.where(is_held, found, clusters),
            np.where(is_held, np.nan, sure),
            np.where(is_held, -release, first - second),
        ]

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: value for name, value in vars(self).items() if value is not None}
        return {
            f"{name}.{field}": np.ascontiguousarray(array)
            for name, part in parts.items()
            for field, array in ({"": part} if isinstance(part, np.ndarray) else vars(part)).items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Lesson:
        parts: dict[str, Any] = {key[:-1]: array for key, array in arrays.items() if key[-1] == "."}
        for name, kind in {"said": Said, "features": Features, "words": Words}.items():
            keys = [f"{name}.{field.name}" for field in fields(kind)]
            parts[name] = kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None
        return cls(**parts)


def learn(
    said: Said, examples: Examples, sample: Sample, found: np.ndarray, words: Words | None
) -> Lesson:
    """`found` has the cluster of each image of the `sample`."""
    nothing = np.zeros((sample.rows.shape[1], len(said.ids)), np.float32)
    reached, trust = examples.reached, np.float32([FIRST_TRUST])
    holds = _holds(examples, np.isin(found, reached).mean())
    lesson = Lesson(said, sample.features, words, trust, nothing, nothing, reached, holds)
    if not len(examples.columns):
        return lesson
    rows = sample.features.of(examples.vectors)
    ridge = Ridge(rows, NOISE, sample.grams)
    answers = np.eye(len(said.ids), dtype=np.float32)[examples.columns]
    unexplained = answers - lesson.named(examples.found)
    heard = 1.0
    if words:
        shares = words.shares(rows @ words.weights) @ said.sharing
        fair = examples.are_fair
        if fair.any():
            of_fair = ridge if fair.all() else Ridge(rows[fair], NOISE)
            trust = np.float32([_trust(of_fair, answers[fair], shares[fair])])
        if words.are_telling[0]:  # Answers cannot refute the words of a class that they never name.
            in_words = said.sharing[:-1].any(axis=0)
            heard = answers.any(axis=0)[in_words].mean()
            trust = np.maximum(trust, FIRST_TRUST * (1 - heard), dtype=np.float32)
        unexplained -= trust * shares
    direct = ridge.weights(unexplained)
    lesson = replace(lesson, trust=trust, direct=direct, spread=direct)
    # Words that hold have been spread already, and spreading would empty a class with no answer.
    weight = max(0, 1 - trust[0] / FIRST_TRUST) * max(0, 2 * heard - 1) if words else 1
    is_answered = answers.any(axis=0)
    for _ in range(ROUNDS if weight else 0):
        scores, release = lesson.scores(sample.vectors, found)
        scores = np.where(is_answered, scores, -np.inf)
        size = (scores[:, is_answered] - scores[:, is_answered].mean(axis=1, keepdims=True)).std()
        is_free = (release >= 0) & ~lesson.named(found).any(axis=1)
        guesses = softmax(SHARPNESS * scores / max(size, 1e-6), axis=1) * is_free[:, None]
        prior = weight * sample.spread(guesses, LEVELLING)
        lesson = replace(lesson, spread=prior + ridge.weights(unexplained - rows @ prior))
    return lesson


def _holds(examples: Examples, reached_share: float) -> np.ndarray:
    """Answers in one corner of a collection correct it there. Answers all over it replace it."""
    hold = HOLD * (1 - reached_share) if examples.kinds > 1 else HOLD
    return np.float32([hold, max(hold, HOLD / 2)])


def _trust(ridge: Ridge, answers: np.ndarray, shares: np.ndarray) -> float:
    """The likeliest weight of the words' `shares`, beside what the answers teach by themselves."""
    answers, shares = (table - table.mean(axis=1, keepdims=True) for table in (answers, shares))
    surprise = ridge.surprise(shares)
    doubt = (answers * ridge.surprise(answers)).mean() / FIRST_TRUST**2
    agreement = (surprise * answers).sum() + doubt * FIRST_TRUST
    return max(0, agreement / ((surprise * shares).sum() + doubt))
