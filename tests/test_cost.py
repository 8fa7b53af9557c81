"""The cost that chooses clusters, the weighing of two views, and the figure that people see."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import covey
from covey import Clusterer
from covey.assets.mlflow_client import connect
from covey.ops.clustering.cost import cost, merges, reassigned
from covey.ops.clustering.layers import FixedSpace
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.separation import separation
from covey.ops.clustering.space import Space, unit
from covey.ops.encoders.vocabulary import built_in_vocabulary
from covey.ops.joined import is_joined
from tests.samples import groups, vector_table, write_vectors
from tests.worded import meaning_of

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def points_and_labels(seed, count):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(count), random.integers(count, size=40)]
    return unit(random.standard_normal((len(labels), 3)) + 0.5), labels


@quick
@given(st.integers(0, 999), st.integers(2, 7), st.floats(0, 0.5))
def test_each_merge_is_the_cheapest(seed, count, price):
    points, labels = points_and_labels(seed, count)

    for before, after in itertools.pairwise(step[labels] for step in merges(points, labels, price)):
        joined = (
            np.unique(np.where(before == one, other, before), return_inverse=True)[1]
            for one, other in itertools.combinations(range(before.max() + 1), 2)
        )
        least = min(cost(points, option, price) for option in joined)
        assert cost(points, after, price) == pytest.approx(least, abs=1e-5)


@quick
@given(st.integers(0, 999), st.integers(1, 12), st.floats(0, 0.5))
def test_reassigning_never_costs_more_and_empties_no_cluster(seed, count, price):
    points, labels = points_and_labels(seed, count)

    after = reassigned(points, labels, price)

    assert set(after) == set(labels)
    assert cost(points, after, price) <= cost(points, labels, price) + 1e-6


def test_equal_sizes_earn_nothing():
    same = unit(np.ones((90, 4)))
    even, uneven = np.arange(90) % 3, np.arange(90).clip(max=2)

    assert cost(same, uneven, 0.1) < cost(same, even, 0.1)


def drawn_in_styles():
    """Three animals in three styles, for which there is no word and which are further apart."""
    random, animal, style = np.random.default_rng(0), np.arange(270) % 3, np.arange(270) // 90
    words = built_in_vocabulary().vectors
    wordless = np.linalg.eigh(words.T @ words)[1][:, :3].T
    meant = np.stack([meaning_of(word) for word in ("zebra", "giraffe", "elephant")])
    meaning = 0.7 * meant[animal] + wordless[style] + random.normal(0, 0.01, (270, 768))
    look = random.standard_normal((270, 384))
    return np.c_[unit(look), unit(meaning)], animal, style


def test_words_outweigh_a_style_that_they_cannot_name():
    vectors, animal, style = drawn_in_styles()
    strangers = vectors * np.where(np.arange(1152) < 384, 1.1, 1)

    assert is_joined(vectors) and not is_joined(strangers)
    assert adjusted_rand_score(animal, Clusterer(3).fit_predict(vectors)) == 1
    assert adjusted_rand_score(style, Clusterer(3).fit_predict(strangers)) == 1


def test_a_weighed_space_is_the_same_when_stored_and_in_a_network():
    vectors = drawn_in_styles()[0]
    space = Neighborhood.of(vectors).space
    stored, points = Space.from_arrays(space.halved().arrays()), space.points(vectors)

    for other in (stored.points(vectors), FixedSpace(space)(torch.tensor(vectors)).numpy()):
        assert (points * other).sum(axis=1).min() > 0.999


def test_separation_finds_the_mixed_cluster_and_gains_nothing_from_fewer():
    vectors, classes = groups([50] * 8, spread=1)
    neighborhood = Neighborhood.of(vectors)
    mixed = np.where(classes < 2, np.arange(400) % 2, classes)

    each = separation(neighborhood, mixed)[0]

    assert each[:2].max() < 0.1 < 0.9 < each[2:].min()
    assert (
        separation(neighborhood, classes)[1]
        > 0.95
        > 0.3
        > separation(neighborhood, classes // 4)[1]
    )


def test_a_cluster_for_each_image_is_not_separated():
    noise = Neighborhood.of(np.random.default_rng(0).standard_normal((70, 64)))

    assert separation(noise, np.arange(70))[1] == 0
    assert separation(noise, Clusterer(69).fit_predict(noise.centered.vectors))[1] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("k, is_doubtful", [(3, False), (12, True)])
def test_doubtful_groups_are_called_so_everywhere(cli, tmp_path, k, is_doubtful):
    source = write_vectors(tmp_path / "v.parquet", vector_table([100] * 3))

    printed, result = cli("run", source, "-k", k), covey.run(source)

    figure = result.stages["assignments"]["separation"]
    assert f"Separation {figure:.2f}" in printed.out
    for text in (printed.err, result.report.read_text()):
        assert ("These groups are doubtful" in text) == is_doubtful
    client = connect()
    runs = client.search_runs([one.experiment_id for one in client.search_experiments()])
    assert {run.data.metrics.get("separation") for run in runs} == {None, figure}
    assert not any("quality" in run.data.metrics for run in runs)
