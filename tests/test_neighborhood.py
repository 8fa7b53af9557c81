import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.ops.clustering import axes, search, space, structure
from covey.ops.clustering.metrics import accuracy
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.outlines import SHORTLIST, best_listed, outlined
from covey.ops.clustering.proposals import propose
from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
from covey.ops.clustering.quick_means import quick_means
from covey.ops.clustering.retraining import rejection
from covey.ops.clustering.space import unit
from tests.samples import groups

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


@quick
@given(st.integers(2, 40), st.integers(1, 4), st.integers(1, 50))
def test_no_row_is_its_own_neighbor_even_among_equal_vectors(count, kinds, wanted):
    points = np.eye(4, dtype=np.float32)[np.arange(count) % kinds]

    neighbors = search.nearest_neighbors(points, wanted)[0]

    assert neighbors.shape == (count, min(wanted, count - 1))
    assert neighbors.min() >= 0
    assert (neighbors != np.arange(count)[:, None]).all()


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(search, "EXACT_UP_TO", 500)
    monkeypatch.setattr(search, "EXACT_UP_TO_ON_GPU", 500)
    monkeypatch.setattr(search, "QUERIES_AT_ONCE", 700)
    monkeypatch.setattr(space, "ROWS_AT_ONCE", 700)


@pytest.mark.parametrize("sizes", [[100] * 60, [2000] * 3, [6000], [3] * 2000])
def test_approximate_search_finds_nearly_all_true_neighbors_in_any_data(as_if_large, sizes):
    points = unit(groups(sizes, spread=1)[0])
    exact = search.exact_neighbors(points, slice(None), 10)[0]

    found, similarities = search.nearest_neighbors(points, 10)

    share = (exact[:, :, None] == found[:, None, :]).any(axis=2).mean()
    assert share > 0.95 and search.recall(points, found) == pytest.approx(share, abs=0.01)
    np.testing.assert_allclose(similarities, (points[found] * points[:, None]).sum(2), atol=1e-5)
    assert (np.diff(similarities) <= 0).all()


def test_approximate_lists_are_full_among_equal_vectors(as_if_large):
    points = np.eye(64, dtype=np.float32)[np.arange(1000) % 50]

    found = search.nearest_neighbors(points, 30)[0]

    assert found.min() >= 0 and (found != np.arange(1000)[:, None]).all()
    assert {len(set(row)) for row in found} == {30}


def test_a_large_collection_drops_its_copies_from_the_lists(as_if_large, monkeypatch):
    monkeypatch.setattr(space, "MOST_FULL_VALUES", 0)
    vectors = groups([500] * 4)[0]
    burst = vectors[7] + 0.005 * np.random.default_rng(1).standard_normal((40, 64))

    neighborhood = Neighborhood.of(
        space.halved_if_large(1e9 * np.r_[vectors, burst].astype(np.float32))
    )

    assert neighborhood.rows.tolist() == list(range(2000)) and set(neighborhood.node_of[2000:]) == {
        7
    }
    assert search.recall(neighborhood.centered[:], neighborhood.plain_neighbors) > 0.95
    true = search.exact_neighbors(neighborhood.centered[:], np.array([7]), 10)[0]
    assert neighborhood.plain_neighbors[7].tolist() == true[0].tolist()


def test_stretching_drops_the_directions_in_which_neighbors_differ():
    vectors, classes = groups([150] * 6, dimensions=128, spread=2.8)
    neighborhood = Neighborhood.of(vectors)

    plain, stretched = (
        (classes[x] == classes[:, None]).mean()
        for x in (neighborhood.plain_neighbors, neighborhood.close(6))
    )

    assert stretched > plain + 0.05


def test_a_long_burst_counts_once():
    vectors = groups([100, 100])[0]
    burst = vectors[7] + 0.005 * np.random.default_rng(1).standard_normal((80, 64))

    neighborhood = Neighborhood.of(np.r_[vectors, burst.astype(np.float32)])

    assert neighborhood.rows.tolist() == list(range(200))
    assert set(neighborhood.node_of[200:]) == {7}


def test_a_slow_pan_does_not_chain_into_one_picture():
    vectors = groups([200, 200])[0]
    pan = np.linspace(vectors[0], vectors[-1], 60)[1:-1]
    every = unit(np.r_[vectors, pan])

    neighborhood = Neighborhood.of(every)

    assert len(neighborhood) < len(every)
    assert (every * every[neighborhood.rows[neighborhood.node_of]]).sum(axis=1).min() >= 0.99


@quick
@given(st.integers(0, 1000), st.integers(1, 12), st.floats(0, 1))
def test_every_cluster_gets_pseudo_labels_however_unsure(seed, n_clusters, sureness):
    random = np.random.default_rng(seed)
    labels = random.integers(n_clusters, size=60)

    pseudo = choose_pseudo_labels(
        labels, sureness * random.random(60), random.integers(60, size=(60, 10))
    )

    assert (pseudo.labels == labels[pseudo.nodes]).all()
    assert (np.bincount(pseudo.labels) >= 0.4 * np.bincount(labels)).all()


def test_the_gate_rejects_a_lost_cluster_and_a_worse_partition():
    vectors, classes = groups([100, 100, 20])
    neighborhood = Neighborhood.of(vectors)
    muddled = np.where(np.arange(220) % 4 == 0, (classes + 1) % 3, classes)

    assert rejection(neighborhood, classes, classes) == ""
    assert rejection(neighborhood, classes, np.minimum(classes, 1)) == "lost 1 of 3 clusters"
    assert "worse" in rejection(neighborhood, classes, muddled)


def tapering(count, length, power):
    random = np.random.default_rng(0)
    points = random.standard_normal((count, length)) / np.arange(1, length + 1) ** power
    return unit(points @ np.linalg.qr(random.standard_normal((length, length)))[0])


@pytest.mark.parametrize(("power", "is_outlined"), [(0.5, True), (0, False)])
def test_long_vectors_are_searched_by_outlines_only_where_those_find_the_neighbors(
    as_if_large, power, is_outlined
):
    points, rows = tapering(2000, 256, power), np.arange(200)
    true = search.exact_neighbors(points, rows, 10)[0]

    found, similarities = search.nearest_neighbors(points, 10)

    assert (outlined(points, rows, true, SHORTLIST)[0].shape[1] < 256) == is_outlined
    assert search.recall(points, found) > 0.95
    np.testing.assert_allclose(similarities, (points[found] * points[:, None]).sum(2), atol=1e-5)


def test_a_shortlist_with_gaps_keeps_them_last():
    points = np.eye(3, dtype=np.float32)

    rows, _ = best_listed(points, np.array([2]), np.array([[-1, 0, 2]]), 3)

    assert rows.tolist() == [[2, 0, -1]]


def test_searching_each_pair_of_blocks_once_is_exact():
    points = tapering(2 * search.BLOCK + 3, search.LONG, 0.5)

    found, similarities = search.nearest_neighbors(points, 10)

    true, true_similarities = search.exact_neighbors(points, slice(None), 10)
    assert (found == true).mean() > 0.999
    np.testing.assert_allclose(similarities, true_similarities, atol=1e-5)


@pytest.mark.parametrize("shape", [(10, 300), (100, 300), (250, 300), (600, 300), (600, 100)])
def test_main_axes_hold_as_much_as_any(shape, monkeypatch):
    monkeypatch.setattr(axes, "WHOLE_UP_TO", 120)
    points = tapering(*shape, 0.5)

    found = axes.main_axes(points, 20)

    most = np.square(np.linalg.svd(points, compute_uv=False)[:20]).sum()
    assert np.square(points @ found).sum() > 0.995 * most
    np.testing.assert_allclose(found.T @ found, np.eye(found.shape[1]), atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 30), (29, 30), (30, 30), (31, 30), (200, 30)])
def test_a_cloud_has_the_mean_and_covariance_of_its_points(shape):
    points = tapering(*shape, 0.5)

    cloud = structure._cloud(points, np.random.default_rng(0))

    np.testing.assert_allclose(cloud.mean(axis=0), points.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(np.cov(cloud.T), np.cov(points.T), atol=1e-4)


def test_the_space_drops_vanished_directions_but_keeps_a_rare_group_apart():
    vectors, classes = groups([500] * 4 + [5], dimensions=256)

    neighborhood = Neighborhood.of(vectors)

    assert neighborhood.points.shape[1] < 200
    assert (classes[neighborhood.neighbors[classes == 4, :4]] == 4).all()


def test_quick_means_gives_nearly_each_of_many_groups_its_own_center():
    vectors, classes = groups([10] * 200, spread=0.3)

    assert accuracy(classes, quick_means(unit(vectors), 200, seed=0)) > 0.95


def test_close_classes_are_not_lumped_when_there_are_very_many():
    random = np.random.default_rng(0)
    centers = groups([30] * 10, spread=0.15)[0]
    classes = np.arange(3000) % len(centers)
    noise = 0.5 * centers[:30].std(axis=0) * random.standard_normal((len(classes), 64))
    neighborhood = Neighborhood.of((centers[classes] + noise).astype(np.float32))

    assert accuracy(classes, propose(neighborhood, 300, 0)[neighborhood.node_of]) > 0.85
