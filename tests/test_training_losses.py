"""What each method hands the training loop, against values worked out from its paper.

Layers pass their input through, so a view's values are the logits or the features.
"""

from math import exp, hypot, log, sumprod
from statistics import mean

import pytest
import torch
from torch import nn

from covey.ops import tuning
from covey.ops.methods import autoencoder
from covey.ops.methods.autoencoder import Autoencoder, LayerPair
from covey.ops.methods.cc import ContrastiveClustering
from covey.ops.methods.dccm import DCCM
from covey.ops.methods.dcn import DCN
from covey.ops.methods.dec import DEC
from covey.ops.methods.deepcluster import DeepCluster
from covey.ops.methods.fixmatch import FixMatch
from covey.ops.methods.pica import Pica
from covey.ops.methods.scan import Scan
from covey.ops.methods.sela import SeLa
from covey.ops.methods.self_labelling import SelfLabelling
from covey.ops.methods.simclr import SimCLR
from covey.ops.methods.spice import Spice
from covey.ops.methods.swav import SwAV

SAME = nn.Identity()
AXES, TILTED = [[1.0, 0.0], [0.0, 1.0]], [[0.8, 0.6], [0.6, 0.8]]


class GivenViews:
    """A table for each view. An image's second contrastive view is a batch further down."""

    on_pixels = False

    def __init__(self, **tables):
        self.tables = {view: torch.tensor(rows) for view, rows in tables.items()}
        self.gain = torch.ones((), requires_grad=True)

    def __len__(self):
        return min(map(len, self.tables.values()))

    def draw(self, rows, view):
        if view == "contrastive":
            rows = rows + len(rows.unique()) * (rows[:, None] == rows).tril(-1).sum(dim=1)
        return self.gain * self.tables[view][rows]


class Layer(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


LEFT, RIGHT = Layer(lambda x: x[:, :2]), Layer(lambda x: x[:, 2:])


def loss_of(method, views, count=2):
    return method(views, torch.arange(count))["loss"]


def assert_trains_on(expected, method, views, count=2):
    """The loss has this value, and no term is cut off from the gradient."""
    loss = loss_of(method, views, count)
    (gradient,) = torch.autograd.grad(loss, views.gain)
    around = []
    for gain in (0.995, 1.005):
        views.gain = gain
        around.append(loss_of(method, views, count).item())

    assert loss.item() == pytest.approx(expected, abs=1e-5)
    assert gradient.item() == pytest.approx((around[1] - around[0]) / 0.01, rel=1e-3, abs=3e-4)


def shares(*firsts):
    return [[first, 1 - first] for first in firsts]


def logits(*firsts):
    """For two clusters, from each image's probability of the first."""
    return [[log(share) for share in row] for row in shares(*firsts)]


def beside(left, right):
    return [first + second for first, second in zip(left, right, strict=True)]


def columns(*firsts):
    return list(zip(*shares(*firsts), strict=True))


def cosine(first, second):
    return sumprod(first, second) / hypot(*first) / hypot(*second)


def surprise(right, *wrong, temperature=1.0):
    """The cross-entropy of picking the `right` logit."""
    return log(1 + sum(exp((other - right) / temperature) for other in wrong))


def divergence(first, expected):
    return first * log(first / expected) + (1 - first) * log((1 - first) / (1 - expected))


def contrast(firsts, seconds, temperature):
    """NT-Xent for a batch of two."""
    (a, b), (c, d) = firsts, seconds
    return mean(
        surprise(*(cosine(anchor, other) for other in others), temperature=temperature)
        for anchor, *others in [(a, c, b, d), (b, d, a, c), (c, a, b, d), (d, b, a, c)]
    )


def test_scan_pulls_neighbors_together_and_holds_each_head_to_its_sizes():
    twice = Layer(lambda x: torch.stack([x, x], dim=1))
    priors = torch.tensor([[0.4, 0.6], [torch.nan, torch.nan]])
    method = Scan(SAME, twice, priors, neighbors=torch.tensor([[2], [2], [0]]))
    consistency = -mean([log(0.8 * 0.3 + 0.2 * 0.7), log(0.6 * 0.3 + 0.4 * 0.7)])
    proposed, textbook = 2 * divergence(0.7, 0.4), 5 * (0.7 * log(0.7) + 0.3 * log(0.3))

    views = GivenViews(plain=logits(0.8, 0.6, 0.3))
    assert_trains_on(consistency + mean([proposed, textbook]), method, views)


def test_fixmatch_learns_weighted_labels_and_only_confident_guesses():
    examples, labels, weights = torch.tensor([[1, 2], [0, 1], [0, 1]])
    method = FixMatch(SAME, SAME, examples, labels, weights)
    views = GivenViews(weak=logits(0.98, 0.6, 0.3), strong=logits(0.25, 0.1, 0.5))

    assert_trains_on(-log(0.7) - log(0.25) / 2, method, views)


def test_self_labelling_counts_each_confident_cluster_alike():
    views = GivenViews(plain=logits(0.995, 0.995, 0.002, 0.97), strong=logits(0.8, 0.4, 0.25, 0.1))
    expected = -mean([mean([log(0.8), log(0.4)]), log(0.75)])

    assert_trains_on(expected, SelfLabelling(SAME, SAME), views, count=4)


def test_simclr_matches_the_two_views_of_an_image():
    method = SimCLR(SAME, 2, temperature=0.5)
    method.projection = Layer(lambda x: x - 1)
    views = GivenViews(contrastive=[[x + 1, y + 1] for x, y in AXES + TILTED])

    assert_trains_on(contrast(AXES, TILTED, 0.5), method, views)


def test_contrastive_clustering_adds_rows_columns_and_balance():
    method = ContrastiveClustering(SAME, 4, 2, tuning.CCTuning())
    method.projection, method.head = Layer(lambda x: x[:, :2] - 1), RIGHT
    projected = [[x + 1, y + 1] for x, y in AXES + TILTED]
    views = GivenViews(contrastive=beside(projected, logits(0.9, 0.5, 0.6, 0.2)))
    clusters = contrast(columns(0.9, 0.5), columns(0.6, 0.2), 1)
    balance = divergence(0.7, 0.5) + divergence(0.4, 0.5)

    assert_trains_on(contrast(AXES, TILTED, 0.5) + clusters + balance, method, views)


def test_pica_adds_uncertainty_and_balance_for_both_heads():
    def head_loss(light, perturbed):
        (a, b), (c, d) = columns(*light), columns(*perturbed)
        picks = [surprise(cosine(a, c), cosine(a, d)), surprise(cosine(b, d), cosine(b, c))]
        return mean(picks) + 2 * divergence(mean(light), 0.5)

    method = Pica(SAME, 4, 2, tuning.PicaTuning())
    method.shared, method.head, method.auxiliary = SAME, LEFT, RIGHT
    views = GivenViews(
        weak=beside(logits(0.9, 0.5), logits(0.1, 0.7)),
        contrastive=beside(logits(0.6, 0.2), logits(0.3, 0.8)),
    )
    expected = head_loss((0.9, 0.5), (0.6, 0.2)) + head_loss((0.1, 0.7), (0.3, 0.8))

    assert_trains_on(expected, method, views)


def test_dccm_adds_its_graph_its_sure_labels_and_mutual_information():
    method = DCCM(SAME, 2, 2, 2, tuning.DCCMTuning())
    method.deep = method.balance = SAME
    method.critic = Layer(lambda pair: (pair[..., :2] * pair[..., 2:]).sum(dim=-1, keepdim=True))
    # The first two are linked, and only the first is sure.
    views = GivenViews(plain=logits(0.98, 0.85, 0.2), contrastive=logits(0.7, 0.3, 0.5))
    graph = -(2 * log(0.42 / 0.58) + 4 * log(1 - cosine([0.7, 0.3], [0.5, 0.5]))) / 9
    label = -log(0.7) / 3
    a, b, c = logits(0.7, 0.3, 0.5)
    own, linked, lone = (surprise(sumprod(*pair), 0) for pair in [(a, a), (a, b), (c, c)])
    information = (own + linked + lone) / 3 + surprise(0, sumprod(a, c))

    assert_trains_on(graph + 5 * label + 0.05 * information, method, views, count=3)


def tiny_autoencoder():
    """Its code is three times the first value, and it draws that value twice."""
    whole = Autoencoder(SAME, 2, 2, [1, 1])
    whole.encoder = nn.Sequential(Layer(lambda x: x[:, :1]), Layer(lambda x: 3 * x))
    whole.decoder = nn.Sequential(Layer(lambda x: x / 3), Layer(lambda x: x.repeat(1, 2)))
    return whole


def test_the_autoencoder_restores_its_input():
    views = GivenViews(plain=[[1.0, 2.0], [3.0, 1.0]])

    assert_trains_on((1 + 4) / 4, tiny_autoencoder(), views)


@pytest.mark.parametrize("depth, expected", [(0, (1 + 4) / 4), (1, (4 + 36) / 2)])
def test_a_pair_of_layers_restores_its_own_input(depth, expected, monkeypatch):
    monkeypatch.setattr(autoencoder, "DROPOUT", 0.0)
    whole = tiny_autoencoder()
    whole.decoder[0] = SAME
    views = GivenViews(plain=[[1.0, 2.0], [3.0, 1.0]])

    assert loss_of(LayerPair(whole, depth), views).item() == pytest.approx(expected)


def test_dec_follows_its_sharpened_assignments():
    method = DEC(tiny_autoencoder(), 1, 2, 2, tuning.DECTuning())
    method.centers = nn.Parameter(torch.tensor([[0.0], [2.0]]))
    views = GivenViews(plain=[[0.0, 0.0], [1 / 3, 0.0]])
    method.before_epoch(views, 1, 2)
    # The first cluster has 5/6 and 1/2. Squared and divided by the sizes, 25/27 and 1/3.
    expected = mean([divergence(25 / 27, 5 / 6), divergence(1 / 3, 1 / 2)])

    assert_trains_on(expected, method, views)


@pytest.mark.parametrize("given, weight", [(None, 2), (0.5, 0.5)])
def test_dcn_adds_reconstruction_and_the_distance_to_centers(given, weight):
    method = DCN(tiny_autoencoder(), 1, 2, 2, tuning.DCNTuning(clustering_weight=given))
    method.centers, method.assigned = torch.tensor([[8.0], [5.0]]), torch.tensor([1, 0])
    views = GivenViews(plain=[[1.0, 2.0], [3.0, 1.0]])

    assert_trains_on((1 + 4) / 2 + weight * (2**2 + 1**2) / 2, method, views)


def test_deepcluster_learns_the_targets_of_its_even_sample():
    method = DeepCluster(SAME, 2, 3, tuning.DeepClusterTuning())
    method.classifier, method.stability = SAME, torch.zeros(())
    method.targets, method.sample = torch.tensor([0, 0, 1]), torch.tensor([2, 0, 1])
    views = GivenViews(contrastive=logits(0.9, 0.6, 0.3))

    assert_trains_on(-mean([log(0.7), log(0.9)]), method, views)


def test_sela_teaches_each_head_its_own_targets():
    method = SeLa(SAME, 4, 2, tuning.SeLaTuning(heads=2))
    method.heads, method.targets = nn.ModuleList([LEFT, RIGHT]), torch.tensor([[0, 1], [0, 0]])
    views = GivenViews(contrastive=beside(logits(0.9, 0.3), logits(0.6, 0.2)))

    assert_trains_on(-mean(map(log, [0.9, 0.7, 0.6, 0.2])), method, views)


def test_spice_teaches_strong_views_the_labels_of_prototypes():
    method = Spice(SAME, 2, 2, tuning.SpiceTuning(heads=2))
    doubled = nn.Parameter(torch.tensor(2.0))
    method.heads = nn.ModuleList([SAME, Layer(lambda x: doubled * x)])
    views = GivenViews(plain=AXES, weak=logits(0.9, 0.1), strong=logits(0.25, 0.75))
    method.before_epoch(views, 0, 1)
    loss = loss_of(method, views, count=16)

    assert loss.item() == pytest.approx(mean([surprise(0.25, 0.75), surprise(0.1, 0.9)]))
    assert torch.autograd.grad(loss, doubled)[0] > 0


def test_swav_predicts_each_large_crop_from_the_other_crops():
    def guess(code, crop):
        """Both are scores for the two prototypes."""
        first = exp(-surprise(*code, temperature=0.5))
        misses = [surprise(*scores, temperature=0.1) for scores in (crop, crop[::-1])]
        return sumprod([first, 1 - first], misses)

    method = SwAV(SAME, 2, 8, tuning.SwAVTuning(small_crops=1, queue=0, epsilon=0.5))
    method.projection, method.prototypes = Layer(lambda x: 2 * x), nn.Parameter(3 * torch.eye(2))
    method.before_epoch(None, 1, 100)
    loss = loss_of(method, GivenViews(contrastive=AXES + TILTED, small=TILTED[::-1]))
    # The second image mirrors the first, so the prototypes are in even use already.
    one, two, small = AXES[0], *TILTED
    swaps = [guess(one, two), guess(one, small), guess(two, one), guess(two, small)]

    assert loss.item() == pytest.approx(mean(swaps), abs=1e-5)
    assert torch.autograd.grad(loss, method.prototypes)[0].any()
