"""How likely each label is to be wrong, from what the other images' labels predict for it.

Kernel ridge regression gives each image's leave-one-out scores in closed form, so it needs no
folds, and tunes itself. Bayes' rule then weighs those scores against the label that was given.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import softmax

from covey.ops.clustering.space import Space, by_blocks
from covey.ops.joined import LOOK, MEANING, is_joined
from covey.ops.sampling import spread_sample

LANDMARKS = 2048  # Up to so many images the kernel is exact. Past that it is Nyström's.
MOST_FITTED = 40_000  # The rest are only predicted, which leaves them out as well.
TRIAL_ROWS = 4000  # The ridge and the calibration are chosen on so many.
RIDGES = (0.002, 0.006, 0.02, 0.06, 0.2, 0.6, 2)
# Shares of all labels. The last holds for those that name any one class too.
LEAST_WRONG, USUALLY_WRONG, MOST_WRONG = 0.002, 0.05, 0.5
STEEPEST = 150  # Of the softmax that turns scores into chances.


@dataclass(frozen=True)
class Doubts:
    doubt: np.ndarray  # The chance that the label is wrong. It is 0 where there is none.
    suggested: np.ndarray  # The class that the other images speak for.
    is_suspect: np.ndarray


def doubt_labels(vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> Doubts:
    """File i has the vector `rows[i]` and the class `labels[i]`, from 0, or -1 for none.

    Files that share a row are copies. They are left out together, lest they vouch for each other.
    """
    if labels.max() < 1:
        nothing = np.zeros(len(rows))
        return Doubts(nothing, np.full(len(rows), labels.max()), nothing > 0)
    pairs, pair_of = np.unique(np.c_[rows, labels], axis=0, return_inverse=True)
    is_given = pairs[:, 1] >= 0
    given_rows, given = pairs[is_given].T
    regression = _Regression(_points(vectors), _taking_turns(given_rows, given))
    shares = 1 / np.bincount(given_rows)[given_rows]
    doubt, suggested = np.zeros(len(pairs)), pairs[:, 1]
    for _ in range(2):  # The second time, wrong labels no longer mislead their neighbors.
        weights = np.r_[shares * (1 - doubt[is_given]), shares * doubt[is_given]]
        places = np.tile(given_rows, 2), np.r_[given, suggested[is_given]]
        targets = csr_array((weights, places), (len(vectors), labels.max() + 1), np.float32)
        doubt, suggested = _weigh(regression.fit(targets), *pairs.T)
    doubt, suggested = doubt[pair_of], suggested[pair_of]
    return Doubts(doubt, suggested, (doubt > 0.5) & (suggested != labels))


def _points(vectors: np.ndarray) -> np.ndarray:
    """Centered unit vectors, in which the default encoder's two views count alike."""
    parts = (LOOK, MEANING) if is_joined(vectors) else (slice(None),)
    spaces = [(Space.around(vectors[:, part]), part) for part in parts]

    def of(rows: slice) -> np.ndarray:
        views = [space.centered(vectors[rows, part]) for space, part in spaces]
        return (np.hstack(views) / len(views) ** 0.5).astype(np.float32)

    return by_blocks(of, len(vectors))


def _taking_turns(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The distinct rows, with each class's in turn, so that any sample has the rare classes."""
    order = np.random.default_rng(0).permutation(len(rows))
    turns = pd.Series(labels[order]).groupby(labels[order]).cumcount().to_numpy()
    return pd.unique(rows[order[turns.argsort(kind="stable")]])


class _Regression:
    """All that does not depend on the targets. `features` are orthogonal over the fitted rows."""

    def __init__(self, points: np.ndarray, labelled: np.ndarray) -> None:
        self.points, self.fitted = points, labelled[:MOST_FITTED]
        self.landmarks = points[labelled[:LANDMARKS]]
        self.place = np.full(len(points), -1)
        self.place[self.fitted] = np.arange(len(self.fitted))
        values, axes = np.linalg.eigh(self.kernel(labelled[:LANDMARKS]).astype(np.float64))
        kept = values > 1e-7 * values[-1]  # The rest is rounding.
        self.variances = values[kept]
        self.basis = (axes[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        self.features = by_blocks(
            lambda rows: self.kernel(self.fitted[rows]) @ self.basis, len(self.fitted)
        )
        if len(self.fitted) > LANDMARKS:
            values, axes = np.linalg.eigh((self.features.T @ self.features).astype(np.float64))
            self.variances, turn = values.clip(0), axes.astype(np.float32)
            self.basis, self.features = self.basis @ turn, self.features @ turn

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(self.points[rows] @ self.landmarks.T - 1)

    def fit(self, targets: csr_array) -> _Fit:
        """With the ridge that predicts best."""
        moments = (targets[self.fitted].T @ self.features).T
        trial = self.fitted[spread_sample(len(self.fitted), TRIAL_ROWS)]
        inverses = (1 / np.add.outer(RIDGES, self.variances)).astype(np.float32)
        wanted = targets[trial].toarray()
        fits = (_Fit(self, targets, each, each[:, None] * moments) for each in inverses)
        return min(fits, key=lambda fit: np.square(fit.scores(trial) - wanted).sum())


@dataclass(frozen=True)
class _Fit:
    regression: _Regression
    targets: csr_array
    inverse: np.ndarray
    weights: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """For each class, as if each of `rows` had not been there."""
        model = self.regression
        scores = np.empty((len(rows), self.weights.shape[1]), np.float32)
        is_fitted = model.place[rows] >= 0
        if not is_fitted.all():
            scores[~is_fitted] = model.kernel(rows[~is_fitted]) @ (model.basis @ self.weights)
        features = model.features[model.place[rows[is_fitted]]]
        leverage = (np.square(features) @ self.inverse)[:, None]
        own = leverage * self.targets[rows[is_fitted]].toarray()
        scores[is_fitted] = (features @ self.weights - own) / (1 - leverage)
        return scores


def _weigh(fit: _Fit, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label is either the true class, or a slip that could have named any class."""
    given = np.flatnonzero(labels >= 0)
    shares = np.bincount(labels[given]) / len(given)

    def chances(scores: np.ndarray, named: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """That each image has the label that it has, rightly and wrongly."""
        steepness, rate = np.exp(logs)
        truth = softmax(steepness * scores, axis=1)[np.arange(len(named)), named]
        slip = np.minimum(rate / len(shares), MOST_WRONG * shares[named])
        return np.array([truth * (1 - rate + slip), (1 - truth) * slip])

    trial = given[spread_sample(len(given), TRIAL_ROWS)]
    tried = fit.scores(rows[trial]).astype(np.float64)
    # Few slips with vague scores can explain the labels as well as many with sharp ones. So scores
    # must be sharp as far as they beat guessing, and slips are taken to be rare until shown.
    skill = ((tried.argmax(axis=1) == labels[trial]).mean() - shares.max()) / (1.001 - shares.max())
    gentlest = max(1, skill * np.log(len(shares) / LEAST_WRONG))

    def surprise(logs: np.ndarray) -> float:
        likelihood = np.log(chances(tried, labels[trial], logs).sum(axis=0)).sum()
        return np.exp(logs[1]) / USUALLY_WRONG - likelihood

    bounds = np.log([(gentlest, STEEPEST), (LEAST_WRONG, MOST_WRONG)])
    logs = minimize(surprise, np.log([gentlest, USUALLY_WRONG]), bounds=bounds, tol=1e-6).x

    def of(block: slice) -> np.ndarray:
        scores = fit.scores(rows[block]).astype(np.float64)
        right, wrong = chances(scores, labels[block], logs)
        return np.c_[(labels[block] >= 0) * wrong / (right + wrong), scores.argmax(axis=1)]

    doubt, suggested = by_blocks(of, len(rows)).T
    return doubt, suggested.astype(int)
