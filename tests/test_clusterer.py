import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from covey import Clusterer, InputError
from tests.samples import groups

UNEVEN = [600, 250, 100, 35, 15]


@pytest.mark.parametrize("dimensions", [16, 384])
@pytest.mark.parametrize("n_clusters", [5, "auto"])
def test_uneven_groups_are_recovered_largest_first(n_clusters, dimensions):
    vectors, classes = groups(UNEVEN, dimensions=dimensions)

    assert Clusterer(n_clusters).fit_predict(vectors).tolist() == classes.tolist()


@pytest.mark.parametrize("sizes", [[900, 20], [600, 14, 13, 12]], ids=str)
@pytest.mark.parametrize("is_given", [True, False])
def test_a_group_that_fills_the_middle_stays_whole_beside_rare_ones(sizes, is_given):
    vectors, classes = groups(sizes, spread=0.6)

    found = Clusterer(len(sizes) if is_given else "auto").fit_predict(vectors)

    assert found.tolist() == classes.tolist()


@pytest.mark.parametrize("n_clusters", [40, "auto"])
def test_forty_small_groups_survive_retraining(n_clusters):
    vectors, classes = groups([15] * 40)

    assert adjusted_rand_score(classes, Clusterer(n_clusters).fit_predict(vectors)) == 1


@pytest.mark.parametrize("sizes", [[200, 200], [300, 30], [10, 10], [6, 6, 6], [40, 30, 20]])
def test_auto_finds_few_groups_and_small_ones(sizes):
    vectors, classes = groups(sizes)

    assert adjusted_rand_score(classes, Clusterer().fit_predict(vectors)) == 1


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_points_on_a_plane_are_grouped_by_distance(n_clusters):
    points, classes = make_blobs(300, centers=[(5, 5), (15, 15), (25, 25)], random_state=0)

    assert adjusted_rand_score(classes, Clusterer(n_clusters).fit_predict(points)) == 1


def test_the_textbook_loss_recovers_equal_groups_and_evens_out_others():
    even, classes = groups([80] * 5, spread=1)
    uneven = groups([400, 50, 50], spread=1)[0]

    assert adjusted_rand_score(classes, Clusterer(5, sizes="equal").fit_predict(even)) == 1
    assert np.bincount(Clusterer(3, sizes="equal").fit_predict(uneven)).max() < 300


@pytest.mark.parametrize("shape", [(30, 64), (200, 384), (1500, 64), (600, 12), (500, 2)])
def test_noise_is_one_cluster_without_structure(shape):
    fitted = Clusterer().fit(np.random.default_rng(0).standard_normal(shape))

    assert (fitted.has_structure_, fitted.n_clusters_, fitted.separation_) == (False, 1, 0)


def test_noise_with_k_given_has_k_clusters_of_low_quality():
    fitted = Clusterer(4).fit(np.random.default_rng(0).standard_normal((500, 64)))

    assert (fitted.has_structure_, fitted.n_clusters_) == (False, 4)
    clear = Clusterer(4).fit(groups([125] * 4)[0])
    assert fitted.quality_ < 0.4 < 0.95 < clear.quality_
    assert fitted.separation_ < 0.4 < 0.95 < clear.separation_


@pytest.mark.parametrize("method", ["scan", "kmeans"])
def test_predictions_agree_with_labels_and_carry_to_new_vectors(method):
    vectors, classes = groups([120, 80, 50], spread=1)
    fitted = Clusterer(3, method).fit(vectors)
    probabilities = fitted.predict_proba(vectors)

    assert fitted.predict(vectors).tolist() == fitted.labels_.tolist()
    assert probabilities.argmax(axis=1).tolist() == fitted.labels_.tolist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (fitted.predict(groups([120, 80, 50], seed=1, spread=1)[0]) == classes).mean() > 0.98


def test_levels_nest_around_the_clusters():
    families, twelve = groups([40] * 12, spread=0.3)
    vectors = (
        families + 1.2 * groups([1] * 3, dimensions=64, spread=0)[0][::-1][twelve // 4][:, ::-1]
    )
    fitted = Clusterer(6).fit(vectors)

    assert adjusted_rand_score(twelve // 4, fitted.coarser_labels_) == 1
    assert len(set(zip(fitted.finer_labels_, fitted.labels_, strict=True))) == len(
        set(fitted.finer_labels_)
    )
    assert adjusted_rand_score(twelve, fitted.finer_labels_) > 0.85


def test_an_outlier_gets_a_cluster_and_the_lowest_confidence():
    vectors = np.r_[groups([100, 100, 100])[0], np.random.default_rng(5).standard_normal((1, 64))]
    fitted = Clusterer(3).fit(vectors)

    assert fitted.labels_[-1] in (0, 1, 2)
    assert fitted.confidence_[-1] < 0.1 < 0.8 < np.median(fitted.confidence_)


def test_it_works_as_a_scikit_learn_estimator():
    vectors = groups([30, 30], spread=2)[0]
    pipeline = make_pipeline(Normalizer(), Clusterer(2, random_state=3))

    assert (pipeline.fit_predict(vectors) == clone(pipeline).fit_predict(vectors)).all()
    with pytest.raises(ValueError, match="features"):
        pipeline[-1].predict(vectors[:, :5])


@pytest.mark.parametrize(
    "options, cause",
    [({"n_clusters": 9}, "only"), ({"n_clusters": 0}, "whole"), ({"method": "x"}, "scan")],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        Clusterer(**options).fit(groups([4, 4])[0])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_small_input_uses_exactly_k_clusters(data):
    count, length = data.draw(st.integers(1, 70)), data.draw(st.sampled_from([1, 2, 9, 40]))
    n_clusters = data.draw(st.integers(1, count) | st.just("auto"))
    vectors = np.random.default_rng(count).standard_normal((count, length))

    fitted = Clusterer(n_clusters).fit(vectors * data.draw(st.sampled_from([1e-6, 1, 1e6])))

    assert set(fitted.labels_) == set(range(fitted.n_clusters_))
    assert n_clusters in ("auto", fitted.n_clusters_)
    assert ((fitted.confidence_ >= 0) & (fitted.confidence_ <= 1)).all()
