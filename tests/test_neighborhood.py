import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.ops.clustering import search
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import choose_pseudo_labels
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


def test_approximate_search_finds_nearly_all_true_neighbors(monkeypatch):
    points = unit(groups([100] * 60, spread=1)[0])
    exact = search.nearest_neighbors(points, 10)[0]
    monkeypatch.setattr(search, "is_exact", lambda count: False)

    found = search.nearest_neighbors(points, 10)[0]

    assert (exact[:, :, None] == found[:, None, :]).any(axis=2).mean() > 0.95


def test_stretching_drops_the_directions_in_which_neighbors_differ():
    vectors, classes = groups([150] * 6, dimensions=128, spread=2.8)
    hood = Neighborhood.of(vectors)

    plain, stretched = (
        (classes[x] == classes[:, None]).mean() for x in (hood.plain_neighbors, hood.close(6))
    )

    assert stretched > plain + 0.05


def test_a_long_burst_counts_once():
    vectors = groups([100, 100])[0]
    burst = vectors[7] + 0.005 * np.random.default_rng(1).standard_normal((80, 64))

    hood = Neighborhood.of(np.r_[vectors, burst.astype(np.float32)])

    assert hood.rows.tolist() == list(range(200))
    assert set(hood.node_of[200:]) == {7}


def test_a_slow_pan_does_not_chain_into_one_picture():
    vectors = groups([200, 200])[0]
    pan = np.linspace(vectors[0], vectors[-1], 60)[1:-1]
    every = unit(np.r_[vectors, pan])

    hood = Neighborhood.of(every)

    assert len(hood) < len(every)
    assert (every * every[hood.rows[hood.node_of]]).sum(axis=1).min() >= 0.99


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
    hood = Neighborhood.of(vectors)
    muddled = np.where(np.arange(220) % 4 == 0, (classes + 1) % 3, classes)

    assert rejection(hood, classes, classes) == ""
    assert rejection(hood, classes, np.minimum(classes, 1)) == "lost 1 of 3 clusters"
    assert "worse" in rejection(hood, classes, muddled)
