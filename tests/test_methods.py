"""Every method on vectors, and the traps that their papers' code falls into."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from torch import nn

from covey import Clusterer, InputError
from covey.ops.clustering.fitting import require_no_collapse
from covey.ops.clustering.occupancy import with_every_cluster
from covey.ops.config_file import read_config
from covey.ops.methods.cc import cluster_loss
from covey.ops.methods.dccm import draw_pairs
from covey.ops.methods.deepcluster import even_sample, whitened
from covey.ops.methods.pica import pica_loss
from covey.ops.methods.sela import transport_plan
from covey.ops.methods.self_labelling import confident_loss
from covey.ops.methods.swav import SwAV, sinkhorn_codes
from covey.ops.settings import METHODS, validated
from covey.ops.training.loop import Diverged, Schedule, seeded, train
from covey.ops.training.views import VectorViews
from covey.ops.tuning import SwAVTuning
from tests.samples import groups

CONFIGS = sorted((Path(__file__).parent.parent / "configs").glob("*.yaml"))
QUICK = {
    "autoencoder": {"widths": [32], "epochs": 60},
    "spice": {"heads": 3, "epochs": 4},
    **{name: {"epochs": 40} for name in ("cc", "pica", "dccm", "dec", "dcn")},
}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_recovers_groups_and_places_new_vectors(method):
    vectors, classes = groups([40] * 3, spread=0.8)

    fitted = Clusterer(3, method, retraining="none", tuning=QUICK).fit(vectors)

    assert adjusted_rand_score(classes, fitted.labels_) == 1
    assert (fitted.predict(groups([40] * 3, seed=1, spread=0.8)[0]) == fitted.labels_).all()


@pytest.mark.parametrize(
    "method, tuning",
    [
        ("spice", {"spice": {**QUICK["spice"], "overlap": False}}),
        ("dec", {"autoencoder": {"widths": [32, 16], "epochs": 40, "layerwise": True}}),
    ],
)
def test_variants_recover_groups_and_auto_finds_their_number(method, tuning):
    vectors, classes = groups([40] * 3)

    labels = Clusterer("auto", method, tuning=QUICK | tuning).fit_predict(vectors)

    assert adjusted_rand_score(classes, labels) == 1


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_handful_of_vectors_still_fills_every_cluster(method):
    brief = {name: {**options, "epochs": 5} for name, options in QUICK.items()}

    assert set(Clusterer(3, method, tuning=brief).fit_predict(groups([2, 2, 1])[0])) == {0, 1, 2}


def test_self_labelling_keeps_good_clusters():
    vectors, classes = groups([90, 60, 30], spread=1)

    assert (Clusterer(3, retraining="self-labelling").fit_predict(vectors) == classes).all()


def test_self_labelling_with_no_confident_image_changes_nothing():
    strong = torch.randn(8, 3, requires_grad=True)

    loss = confident_loss(torch.zeros(8, 3), strong)["loss"]

    assert loss == 0 and not torch.autograd.grad(loss, strong)[0].any()


@pytest.mark.parametrize("loss", [lambda x: cluster_loss(x, x, 1.0), lambda x: pica_loss(x, x)])
def test_an_empty_cluster_costs_its_entropy_and_gives_no_nan(loss):
    logits = torch.tensor([[500.0, 0.0]] * 4, requires_grad=True)

    terms = loss(logits)

    assert terms["balance"].item() >= math.log(2) - 1e-5
    assert torch.autograd.grad(terms["loss"], logits)[0].isfinite().all()


def test_sinkhorn_survives_scores_whose_exponentials_overflow():
    codes = sinkhorn_codes(torch.eye(2).repeat(3, 1), epsilon=1e-3)

    torch.testing.assert_close(codes, torch.eye(2).repeat(3, 1))


def test_transport_fills_a_cluster_that_every_image_rejects():
    logits = torch.stack([torch.linspace(0, 1, 10), torch.full((10,), -80.0)], dim=1)

    assert transport_plan(logits, 25, 0.01)[0].argmax(dim=1).tolist() == [1] * 5 + [0] * 5


def test_transport_evens_out_a_confident_head_without_overflow():
    margins = torch.cat([torch.linspace(50, 40, 90), torch.full((10,), -40.0)])

    plan = transport_plan(torch.stack([margins, torch.zeros(100)], dim=1), 25, 0.1)[0]

    assert plan.sum(dim=1) == pytest.approx(np.full(100, 0.01))
    assert plan.argmax(dim=1).tolist() == [0] * 50 + [1] * 50


def test_transport_keeps_an_image_whose_every_share_underflows():
    logits = torch.tensor([[9.0, 0], [0, 9], [0.1, 0], [0, 0.1]])

    assert transport_plan(logits, 2000, 0.1)[0].argmax(dim=1).tolist() == [0, 1, 0, 1]


def test_whitening_ignores_directions_that_the_features_lack():
    line = torch.linspace(-1, 1, 10)[:, None] * torch.tensor([1.0, 2.0, 3.0])

    assert whitened(line, 3)[:, -1].abs().min() > 0.999


def test_even_sampling_draws_as_many_from_a_small_cluster():
    labels = torch.tensor([0] * 95 + [7] * 5)

    drawn = labels[even_sample(labels)]

    assert len(drawn) == 100 and abs((drawn == 7).sum() - 50) <= 1


def test_pairs_follow_the_graph_and_a_row_with_no_stranger_is_skipped():
    graph = torch.tensor([[1, 0, 1], [0, 1, 0], [1, 1, 1]]).bool()

    partners, strangers, kept = draw_pairs(graph)

    assert partners[:2].tolist() == [2, 1] and strangers[0].tolist() == [1, 1]
    assert kept.tolist() == [True, True, False]


@pytest.mark.parametrize("epochs", [1, 2])
def test_swav_holds_its_prototypes_and_queue_still_in_the_first_epoch(epochs):
    views = VectorViews(groups([8, 8])[0], np.zeros((16, 1), int))
    with seeded(0):
        method = SwAV(nn.Identity(), 64, 16, SwAVTuning())
    before = nn.functional.normalize(method.prototypes.detach())

    train(method, views, Schedule(epochs, 2, 8, 0.1), seed=0)

    is_still = torch.allclose(method.prototypes.cpu(), before, atol=1e-6)
    assert is_still == (not method.queue.any()) == (epochs == 1)


def test_an_empty_cluster_takes_one_of_two_groups_that_shared_another():
    vectors, classes = groups([30, 10, 20])

    labels = with_every_cluster(vectors, np.array([0] * 40 + [2] * 20), 3)

    assert adjusted_rand_score(classes, labels) == 1


def test_collapse_is_named():
    with pytest.raises(Diverged, match="cc collapsed: it used only 2 of 10"):
        require_no_collapse("cc", np.array([0, 3, 3]), 10)


@pytest.mark.parametrize(
    "tuning, cause",
    [
        ({"cc": {"batch_size": 2}}, "cannot fill 3 clusters from batches of 2"),
        ({"cc": {"epoch": 2}}, "cc has no epoch; it has epochs"),
        ({"cc": {"epochs": 0}}, "greater than 0"),
        ({"sinclr": {}}, "sinclr has no tuning"),
        ({"cc": 5}, "dictionary"),
    ],
)
def test_bad_tuning_names_its_cause(tuning, cause):
    with pytest.raises(InputError, match=cause):
        Clusterer(3, "cc", tuning=tuning).fit(groups([9] * 3)[0])


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"encoder": "scratch", "n_clusters": 3}, "scan cannot start from scratch"),
        ({"train_on": "pixels"}, "needs -k"),
    ],
)
def test_settings_that_cannot_train_on_pixels_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        validated({"source": "", **settings})


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_config_file_tunes_only_what_it_runs(path):
    settings = validated({"source": "", **read_config(path)})

    used = {settings.encoder, settings.method, settings.retraining, "autoencoder"}
    assert settings.tuning and set(settings.tuning) <= used


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_config_file_inherits_no_network_from_the_one_before(path):
    assert {"encoder", "network", "image_size", "sobel"} <= set(read_config(path))
