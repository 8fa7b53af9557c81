"""The functions that training calls, against values from the methods' authors."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from covey.ops.clustering.first_clusters import selection_losses
from covey.ops.clustering.metrics import scores
from covey.ops.clustering.pseudo_labels import local_consistency
from covey.ops.clustering.search import nearest_neighbors
from covey.ops.clustering.space import unit
from covey.ops.methods import dccm
from covey.ops.methods.cc import cluster_loss
from covey.ops.methods.dcn import dcn_loss, updated_centers
from covey.ops.methods.dec import dec_loss, log_soft_assignment, target_distribution
from covey.ops.methods.deepcluster import whitened
from covey.ops.methods.fixmatch import fixmatch_loss
from covey.ops.methods.pica import pica_loss, uncertainty_index
from covey.ops.methods.scan import scan_loss, scan_terms
from covey.ops.methods.sela import transport_plan
from covey.ops.methods.self_labelling import confident_loss
from covey.ops.methods.simclr import nt_xent
from covey.ops.methods.spice import double_softmax_loss, prototype_labels
from covey.ops.methods.swav import enqueued, sinkhorn_codes, swapped_loss


class Case:
    def __init__(self, case, tolerance):
        self.params, self.outputs, self.tolerance = case["params"], case["outputs"], tolerance
        given = {name: x for name, x in case["inputs"].items() if x is not None}
        self.inputs = {name: torch.from_numpy(np.array(x)) for name, x in given.items()}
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


@oracle("scan_confidence_ce")
def test_self_labelling_loss(case):
    t, balanced = case.params["t"], case.params["balanced"]
    terms = confident_loss(*case.inputs.values(), t, balanced=balanced)
    assert terms["kept_share"].item() == pytest.approx(np.mean(case.outputs["mask"]))
    case.expect_loss_and_gradients(terms["loss"])


@oracle("spice_prototype_labels")
def test_prototype_labels(case):
    features, probabilities = F.normalize(case.inputs["raw_f"]), case.inputs["logits"].softmax(1)
    prototypes, rows = prototype_labels(features, probabilities, overlap=case.params["overlap"])
    labels = np.repeat(range(len(rows)), rows.shape[1])
    case.expect(prototypes=prototypes, indices=rows.flatten(), labels=labels)


@oracle("spice_double_softmax_ce")
def test_double_softmax(case):
    case.expect_loss_and_gradients(double_softmax_loss(*case.inputs.values()))


@oracle("sela_sinkhorn")
def test_optimal_transport(case):
    plan, iterations = transport_plan(
        case.inputs["logits"], case.params["lambda"], case.params["tol"]
    )
    case.expect(labels=plan.argmax(dim=1), iterations=iterations)
    if "Q" in case.outputs:
        case.expect(Q=plan)


@oracle("swav_sinkhorn")
def test_sinkhorn_codes(case):
    case.expect(Q=sinkhorn_codes(case.inputs["scores"], case.params["eps"]))


@oracle("swav_swapped_loss")
def test_swapped_loss_and_queue(case):
    crops, queue = F.normalize(case.inputs["raw_z"], dim=2), case.inputs.get("queue")
    prototypes = case.inputs["unit_prototypes"] = F.normalize(case.inputs["raw_prototypes"])
    tau, epsilon = case.params["tau"], case.params["eps"]
    case.expect_loss_and_gradients(swapped_loss(crops, prototypes, queue, tau, epsilon))
    if queue is not None:
        case.expect(queue_after=enqueued(queue, crops))


@oracle("deepcluster_preprocess")
def test_whitening(case):
    points = whitened(case.inputs["features"], case.params["dims"])
    case.expect(gram=points @ points.T)


@oracle("cc_instance_loss")
def test_instance_contrast(case):
    case.expect_loss_and_gradients(nt_xent(*case.inputs.values(), case.params["tau"]))


@oracle("cc_cluster_loss")
def test_cluster_contrast(case):
    terms = cluster_loss(*case.inputs.values(), case.params["tau"])
    case.expect(**terms)
    case.expect_loss_and_gradients(terms["loss"])


@oracle("pica_pui_loss")
def test_partition_uncertainty(case):
    terms = pica_loss(*case.inputs.values())
    index = uncertainty_index(*(logits.softmax(1) for logits in case.inputs.values()))
    case.expect(U=index, ce=terms["uncertainty"], ne=terms["balance"])
    case.expect_loss_and_gradients(terms["loss"])


@oracle("dccm_pseudo_graph")
def test_pseudo_graph(case):
    plain, changed = (logits.softmax(1) for logits in case.inputs.values())
    graph = dccm.pseudo_graph(plain, case.params["threshold"])
    case.expect(W=graph)
    case.expect_loss_and_gradients(dccm.graph_loss(changed, graph))


@oracle("dccm_pseudo_label")
def test_pseudo_label(case):
    plain, changed = (logits.softmax(1) for logits in case.inputs.values())
    labels, kept = dccm.pseudo_labels(plain, case.params["threshold"])
    case.expect(labels=labels, v=kept)
    case.expect_loss_and_gradients(dccm.label_loss(changed, labels, kept))


@oracle("dccm_jsd_mi")
def test_mutual_information(case):
    given, critic = case.inputs, dccm.new_critic(7, 5).double()
    weights = {"0.weight": given["W0"], "2.weight": given["W1"], "4.weight": given["w2"][None]}
    critic.load_state_dict(weights)
    pairs = (torch.tensor(case.outputs[name]) for name in ("pos", "neg"))
    loss = dccm.information_loss(critic, given["M"], given["D"], *pairs, torch.ones(6))
    case.expect_loss_and_gradients(loss)


@oracle("dec_soft_assignment")
def test_soft_assignment(case):
    case.expect(q=log_soft_assignment(*case.inputs.values(), case.params["alpha"]).exp())


@oracle("dec_target")
def test_target_distribution(case):
    case.expect(p=target_distribution(log_soft_assignment(*case.inputs.values())))


@oracle("dec_kl")
def test_dec_loss(case):
    log_assignment = log_soft_assignment(*case.inputs.values())
    case.expect_loss_and_gradients(dec_loss(log_assignment, target_distribution(log_assignment)))


@oracle("dcn_centre_update")
def test_center_update(case):
    labels, centers, counts = updated_centers(*case.inputs.values())
    case.expect(assignments=labels, mu=centers, counts=counts)


@oracle("dcn_loss")
def test_dcn_loss(case):
    inputs, drawn, codes, centers, labels = case.inputs.values()
    terms = dcn_loss(inputs, drawn, codes, centers[labels], case.params["beta"])
    case.expect_loss_and_gradients(terms["loss"])
