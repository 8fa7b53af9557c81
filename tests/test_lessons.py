"""The arithmetic of teaching, without a store."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge as ReferenceRidge

from covey.ops.teaching.lesson import Examples, Lesson, Said, learn
from covey.ops.teaching.linear import Features, Grams, Ridge, Sample
from covey.ops.teaching.words import Words
from tests.samples import groups
from tests.worded import meaning_of, worded_table


def said(count):
    classes = np.arange(count)
    sharing = np.eye(count + 1, dtype=np.float32)
    return Said(np.r_[classes, -1], classes, classes, np.zeros(count, bool), sharing)


@pytest.mark.parametrize("rows", [5, 21, 700])
def test_ridge_agrees_with_scikit_learn_whatever_came_before(rows):
    random, grams = np.random.default_rng(rows), Grams()
    features, targets = (random.standard_normal((900, n), np.float32) for n in (21, 3))
    expected = ReferenceRidge(0.3, fit_intercept=False).fit(features[:rows], targets[:rows])
    fresh = Ridge(features[:rows], 0.3).weights(targets[:rows])
    np.testing.assert_allclose(fresh, expected.coef_.T, atol=1e-3)
    for earlier in (features[:300], features, features[::-1]):
        grams.of(earlier)
        assert (Ridge(features[:rows], 0.3, grams).weights(targets[:rows]) == fresh).all()


@pytest.mark.parametrize("dimensions", [2, 64])
def test_products_need_no_features(dimensions):
    vectors = groups([20, 20], dimensions=dimensions)[0]
    features, weights = (
        Features.around(vectors),
        np.random.default_rng(0).random((dimensions + 1, 3)),
    )
    np.testing.assert_allclose(
        features.times(vectors, weights), features.of(vectors) @ weights, atol=1e-4
    )


def test_moves_are_not_held_against_the_words():
    vectors = np.stack(worded_table({"zebra": 30, "tractor": 30})["embedding"])
    sample, found, rows = Sample(vectors), np.full(60, 9), [0, 1, 30, 31]
    words = Words.read(sample, np.stack([meaning_of("zebra"), meaning_of("tractor")]), np.arange(2))

    def lesson(are_fair):
        columns, fair = np.r_[1, 1, 0, 0], np.full(4, are_fair)
        contrary = Examples(vectors[rows], found[rows], columns, fair, 2, np.unique(found[rows]))
        return learn(said(2), contrary, sample, found, words)

    assert lesson(are_fair=True).trust < 0.2 < lesson(are_fair=False).trust
    stored = Lesson.from_arrays(lesson(are_fair=True).arrays())
    assert stored.verdicts(vectors, found).clusters.tolist() == [1] * 30 + [0] * 30


def test_an_image_that_fits_no_phrase_is_in_no_class():
    vectors = np.stack(worded_table({"zebra": 30, "tractor": 30})["embedding"])
    phrases = np.stack([meaning_of("zebra"), meaning_of("tractor")])
    stranger = vectors[:1].copy()
    stranger[0, 384:] -= np.linalg.lstsq(phrases.T, stranger[0, 384:])[0] @ phrases
    sample, found = Sample(vectors), np.full(60, 9)
    nothing = Examples(vectors[:0], found[:0], found[:0], np.zeros(0, bool), 0, found[:0])
    lesson = learn(said(2), nothing, sample, found, Words.read(sample, phrases, np.arange(2)))
    verdicts = lesson.verdicts(np.r_[vectors[[0, 30]], stranger], found[:3])
    assert verdicts.clusters.tolist() == [0, 1, -1]


@pytest.mark.parametrize("count", [1, 6])
def test_answers_for_one_class_leave_the_words_of_the_others(count):
    names = ["zebra", "tractor", "pizza"]
    vectors = np.stack(worded_table(dict.fromkeys(names, 30))["embedding"])
    sample, found = Sample(vectors), np.full(90, 9)
    words = Words.read(sample, np.stack(list(map(meaning_of, names))), np.arange(3))
    contrary = Examples(
        vectors[:count], found[:count], np.full(count, 1), np.ones(count, bool), 1, found[:1]
    )
    verdicts = learn(said(3), contrary, sample, found, words).verdicts(vectors, found)
    assert verdicts.clusters[60:].tolist() == [2] * 30
