"""`-k auto` on few images, on many small groups and on rare ones."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from covey import Clusterer
from covey.ops.clustering.gaps import cut_at_gaps, with_missed_groups
from covey.ops.clustering.levels import natural_partition
from covey.ops.clustering.linkage import best_count, silhouette
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.space import Centered, Space, unit
from tests.samples import groups


def loose_groups(sizes, spread=1.2, seed=0):
    """As in photos, two of a kind have a cosine of only 0.4."""
    return groups(sizes, seed, dimensions=256, spread=spread)


def neighborhood_of(vectors):
    return Neighborhood.of(vectors)


def found(vectors):
    return natural_partition(neighborhood_of(vectors), seed=0)


@pytest.mark.parametrize(
    "sizes", [[6, 6], [3] * 5, [25, 25], [5] * 9, [30, 9, 4, 4], [70, 8, 5], [10] * 15], ids=str
)
def test_a_small_collection_has_a_cluster_for_each_kind(sizes):
    vectors, classes = loose_groups(sizes, spread=1.6)

    assert adjusted_rand_score(classes, found(vectors)) == 1


@pytest.mark.parametrize("sizes", [[4] * 60, [5] * 250, [*range(4, 21)] * 8], ids=len)
def test_many_small_groups_are_all_found(sizes):
    vectors, classes = loose_groups(sizes, spread=1.4)

    assert adjusted_rand_score(classes, found(vectors)) == 1


def test_small_groups_last_through_training():
    vectors, classes = loose_groups([6] * 80)
    fitted = Clusterer().fit(vectors)

    assert (fitted.n_clusters_, fitted.has_structure_) == (80, True)
    assert adjusted_rand_score(classes, fitted.labels_) > 0.98


@pytest.mark.parametrize("sizes", [[900, 6], [500, 400, 300, 8, 5]], ids=str)
def test_a_rare_group_gets_its_own_cluster(sizes):
    vectors, classes = loose_groups(sizes, spread=1)

    assert adjusted_rand_score(classes, found(vectors)) == 1


def test_groups_that_a_sample_scattered_are_gathered():
    vectors, classes = loose_groups([200, 200, 6, 5], spread=1)
    scattered = np.where(classes < 2, classes, np.arange(len(classes)) % 2)
    gathered = with_missed_groups(neighborhood_of(vectors), scattered, share=0.2)

    assert adjusted_rand_score(classes, gathered) == 1


@pytest.mark.parametrize("shots", [2, 3])
def test_shots_of_one_scene_do_not_become_clusters(shots):
    scenes, classes = loose_groups([30] * 5)
    vectors = scenes.repeat(shots, axis=0)
    vectors += 0.7 * np.random.default_rng(1).standard_normal(vectors.shape)

    assert adjusted_rand_score(classes.repeat(shots), found(vectors)) == 1


@pytest.mark.parametrize("count", [12, 36, 120, 250])
def test_one_kind_is_one_cluster(count):
    assert not found(loose_groups([count])[0]).any()


def test_equal_vectors_of_different_images_are_grouped():
    classes = np.arange(120) % 3
    vectors = np.eye(40, dtype=np.float32)[classes]
    space = Space.around(vectors)
    neighborhood = Neighborhood.around(space, Centered(space, vectors, np.arange(120)))

    assert adjusted_rand_score(classes, natural_partition(neighborhood, seed=0)) == 1


def test_a_cloud_on_a_plane_has_no_gaps():
    neighborhood = neighborhood_of(np.random.default_rng(0).uniform(size=(600, 2)))

    assert not cut_at_gaps(neighborhood, np.zeros(len(neighborhood), int)).any()


def test_the_silhouette_is_the_usual_one():
    vectors, classes = loose_groups([9, 5, 2, 2])
    usual = silhouette_score(vectors, classes, metric="cosine")

    assert silhouette(unit(vectors), classes, least=2) == pytest.approx(usual, abs=1e-5)


@pytest.mark.parametrize("best", [2, 37, 1234, 5000])
def test_the_search_ends_on_the_best_count(best):
    assert best_count(lambda count: -abs(count - best), 5000) == best
