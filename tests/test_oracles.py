"""The functions that training calls, against values from the methods' authors."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from covey.ops.clustering.first_clusters import selection_losses
from covey.ops.clustering.metrics import scores
from covey.ops.clustering.pseudo_labels import local_consistency
from covey.ops.clustering.search import nearest_neighbors
from covey.ops.clustering.space import unit
from covey.ops.methods.fixmatch import fixmatch_loss
from covey.ops.methods.scan import scan_loss, scan_terms
from covey.ops.methods.simclr import nt_xent


class Case:
    def __init__(self, case, tolerance):
        self.params, self.outputs, self.tolerance = case["params"], case["outputs"], tolerance
        self.inputs = {name: torch.from_numpy(np.array(x)) for name, x in case["inputs"].items()}
        for value in self.inputs.values():
            value.requires_grad_(value.is_floating_point())

    def array(self, name):
        return self.inputs[name].detach().numpy()

    def expect(self, **values):
        for name, value in values.items():
            value = value.detach() if isinstance(value, torch.Tensor) else value
            actual, expected = np.asarray(value, float), np.array(self.outputs[name], float)
            np.testing.assert_allclose(actual, expected, self.tolerance, self.tolerance)

    def expect_loss_and_gradients(self, loss):
        names = [name.removeprefix("grad_") for name in self.outputs if name.startswith("grad_")]
        inputs = [self.inputs[name] for name in names]
        gradients = torch.autograd.grad(loss, inputs, materialize_grads=True)
        self.expect(loss=loss, **{f"grad_{n}": g for n, g in zip(names, gradients, strict=True)})


def oracle(name):
    file = json.loads((Path(__file__).parent / "oracles" / f"{name}.json").read_text())
    cases = [pytest.param(Case(case, file["tolerance"]), id=case["name"]) for case in file["cases"]]
    return pytest.mark.parametrize("case", cases)


@oracle("simclr_nt_xent")
def test_nt_xent(case):
    tau, symmetric = case.params["tau"], case.params["symmetric"]
    case.expect_loss_and_gradients(nt_xent(*case.inputs.values(), tau, symmetric=symmetric))


@oracle("knn_mining")
def test_neighbor_mining(case):
    neighbors = nearest_neighbors(unit(case.array("raw_z")), case.params["k"])[0]
    case.expect(nbr=np.c_[np.arange(len(neighbors)), neighbors])


@oracle("scan_loss")
def test_scan_loss(case):
    consistency, usage = scan_terms(*case.inputs.values())
    case.expect(consistency=consistency, entropy=-(usage * usage.log()).sum())
    case.expect_loss_and_gradients(scan_loss(*case.inputs.values(), case.params["lambda"]))


@oracle("scan_head_selection")
def test_head_selection(case):
    losses = selection_losses(case.inputs["head_logits"].transpose(0, 1), case.inputs["nbr"][:, 1:])
    case.expect(head_loss=losses, best_head=losses.argmin())


@oracle("spice_local_consistency")
def test_reliable_images(case):
    probability, labels = (x.detach().numpy() for x in case.inputs["logits"].softmax(1).max(1))
    neighbors = nearest_neighbors(unit(case.array("raw_f")), case.params["Ns"] - 1)[0]
    agree, reliable = local_consistency(
        labels, probability, neighbors, case.params["r"], case.params["t"]
    )
    per_cluster = np.bincount(labels[reliable], minlength=4)
    case.expect(agree=agree, reliable=reliable, reliable_per_cluster=per_cluster)


@oracle("fixmatch_loss")
def test_fixmatch_loss(case):
    terms = fixmatch_loss(*case.inputs.values(), case.params["t"])
    case.expect(**terms)
    case.expect_loss_and_gradients(terms["loss"])


@oracle("hungarian_accuracy")
def test_scores(case):
    found = scores(case.array("classes"), case.array("clusters"))
    case.expect(**{name: found[name] for name in found.keys() & case.outputs.keys()})
