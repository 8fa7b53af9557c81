"""The rules that refuse a retraining, hold back a result, and carry ids on."""

import numpy as np
import pytest

from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.retraining import idleness, rejection
from covey.ops.curation.continuity import PreviousClusters, reason_to_hold_back
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.matching import inherited_ids
from tests.samples import groups


def situation(sizes, published=lambda classes: classes):
    """Clear groups, their true labels, and a past in which they were `published` so."""
    vectors, classes = groups(sizes, dimensions=16, spread=0.5)
    earlier = PreviousClusters(published(classes), np.zeros(len(classes), bool), Decisions())
    return Neighborhood.of(vectors), classes, earlier


def with_strays(classes, count):
    """The first `count` images of cluster 0 go to cluster 1."""
    return np.where(np.arange(len(classes)) < count, 1, classes)


@pytest.mark.parametrize(
    "curves, is_idle",
    [({"clusters_taught": [0, 0]}, True), ({"clusters_taught": [0, 2, 0]}, False), ({}, False)],
)
def test_retraining_is_idle_only_if_it_never_taught_a_cluster(curves, is_idle):
    assert bool(idleness(curves)) == is_idle


@pytest.mark.parametrize("left, reason", [(10, ""), (9, "lost 1 of 3 clusters")])
def test_a_cluster_is_lost_below_a_quarter_of_its_size(left, reason):
    neighborhood, classes, _ = situation([40, 40, 40])

    assert rejection(neighborhood, classes, with_strays(classes, 40 - left), scored=False) == reason


def test_the_last_cluster_can_be_lost_too():
    neighborhood, classes, _ = situation([40, 40, 40])

    assert rejection(neighborhood, classes, classes % 2, scored=False) == "lost 1 of 3 clusters"


def test_retraining_may_mend_a_partition_but_not_muddle_it():
    neighborhood, classes, _ = situation([600, 400, 100])
    muddled = with_strays(classes, 60)

    assert rejection(neighborhood, muddled, classes) == ""
    assert rejection(neighborhood, classes, with_strays(classes, 1)) == ""
    assert rejection(neighborhood, classes, muddled) == "made the label-free score worse"


def test_retraining_gains_nothing_by_evening_out_sizes():
    neighborhood, classes, _ = situation([80, 20, *[50] * 10])

    assert "worse" in rejection(neighborhood, classes, with_strays(classes, 25))


def test_a_collapse_is_held_back_even_if_new_images_make_up_for_it():
    neighborhood, classes, earlier = situation([30] * 10, lambda c: np.where(c < 4, c, -1))
    reason = reason_to_hold_back(neighborhood, np.where(classes < 4, 0, classes), earlier)

    assert reason == "it packs the earlier images into about 1 cluster(s), from 4"


def test_fewer_earlier_clusters_are_no_collapse_while_most_remain():
    neighborhood, classes, earlier = situation([30] * 10, lambda c: np.where(c < 4, c, -1))

    assert reason_to_hold_back(neighborhood, np.maximum(classes, 1), earlier) == ""


def test_joining_the_parts_of_groups_is_no_collapse():
    neighborhood, classes, earlier = situation([60, 60], lambda c: 3 * c + np.arange(120) % 3)

    assert reason_to_hold_back(neighborhood, classes, earlier) == ""


@pytest.mark.parametrize("strays, is_held", [(0, False), (1, False), (30, True)])
def test_only_a_clearly_worse_score_is_held_back(strays, is_held):
    neighborhood, classes, earlier = situation([100, 100, 100])
    reason = reason_to_hold_back(neighborhood, with_strays(classes, strays), earlier)

    assert reason.startswith("its label-free score") if is_held else reason == ""


def test_nothing_is_held_back_without_earlier_images():
    neighborhood, classes, earlier = situation([30, 30], lambda c: np.full_like(c, -1))

    assert reason_to_hold_back(neighborhood, np.zeros_like(classes), earlier) == ""


def inherited(shared, preferred=()):
    """`shared` counts the images for each pair of an earlier id and a later cluster."""
    before, after = np.repeat(list(shared), list(shared.values()), axis=0).T
    return inherited_ids(before, after, set(preferred))


def test_ids_go_where_most_images_keep_theirs():
    assert inherited({(7, 0): 10, (7, 1): 9, (4, 0): 8}) == {0: 4, 1: 7}


def test_the_larger_part_of_a_split_or_a_merge_keeps_the_id():
    assert inherited({(7, 0): 4, (7, 1): 9}) == {1: 7}
    assert inherited({(7, 0): 9, (4, 0): 6}) == {0: 7}


def test_a_named_id_outlives_a_larger_one_in_a_merge():
    assert inherited({(7, 0): 9, (4, 0): 6}, preferred=[4]) == {0: 4}


def test_a_named_id_does_not_take_over_a_far_larger_cluster():
    assert inherited({(7, 0): 20, (4, 0): 6}, preferred=[4]) == {0: 7}


def test_a_named_id_follows_only_most_of_its_members():
    shared = {(7, 0): 9, (4, 0): 5, (4, 1): 6, (2, 1): 40}

    assert inherited(shared, preferred=[4]) == {0: 7, 1: 2}


def test_a_few_strays_pass_on_no_id():
    assert inherited({(7, 0): 60, (7, 1): 20, (4, 0): 20, (4, 1): 2}) == {0: 7}


def test_a_small_cluster_keeps_its_id_inside_a_large_one():
    assert inherited({(7, 0): 90, (7, 1): 30, (4, 1): 5}) == {0: 7, 1: 4}


def test_images_with_no_cluster_pass_on_nothing():
    assert inherited({(-1, 0): 30, (7, 0): 3, (4, -1): 5}) == {0: 7}
    assert inherited({(-1, 0): 5}) == {}
