"""Cutting a transformer to 8 bits, as far as its vectors survive it."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from covey.ops.encoders.networks import Backbone
from covey.ops.encoders.onnx_network import INPUT, OnnxNetwork
from covey.ops.encoders.outliers import CHANNELS_APART, tame_outliers
from covey.ops.encoders.probes import agreement, probe_pictures
from covey.ops.encoders.shortcuts import OPSET, with_shortcuts
from covey.ops.encoders.spec import ONNX_FILE
from covey.ops.parallel import in_threads
from covey.ops.settings import BOTH
from covey.ops.store.outputs import Facts

# DINOv2-S, whose clusters 8 bits do not harm, has 0.99. Untamed, ViT-Tiny has 0.94 and SigLIP 0.56.
LEAST_AGREEMENT = 0.98


def save_in_fewest_bits(backbone: Backbone, folder: Path) -> Facts:
    """The first that agrees with float32: all products in 8 bits, most of them, or none."""
    pictures = probe_pictures(backbone.spec.image_size)
    batch = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255
    with torch.inference_mode():
        exact = backbone.eval()(batch).numpy()
    with tempfile.TemporaryDirectory(dir=folder) as scratch, _silence():
        whole, cut = Path(scratch, "float32.onnx"), Path(scratch, ONNX_FILE)
        example = (torch.zeros(batch[:1].shape),)
        for network in _forms(backbone, batch):
            torch.onnx.export(
                with_shortcuts(network),
                example,
                whole,
                input_names=[INPUT],
                opset_version=OPSET,
                external_data=False,
                verbose=False,
            )
            spared = [] if network is backbone else _delicate_products(whole)
            quantize_dynamic(
                whole,
                cut,
                op_types_to_quantize=["MatMul"],
                nodes_to_exclude=spared,
                per_channel=True,
                reduce_range=True,  # Without it, processors that lack VNNI overflow.
                weight_type=QuantType.QInt8,
            )
            score = agreement(exact, np.stack(list(in_threads(OnnxNetwork(cut), pictures))))
            if score >= LEAST_AGREEMENT:
                cut.rename(folder / ONNX_FILE)
                changes = {"runtime": "onnx-int8", "float_layers": len(spared)}
                backbone.current_spec().model_copy(update=changes).save(folder)
                return {"agreement": score}
    backbone.save(folder)
    return {}


def _forms(backbone: Backbone, batch: torch.Tensor) -> Iterator[Backbone]:
    if backbone.spec.architecture != BOTH:  # Its SigLIP is known to need taming.
        yield backbone
    tame_outliers(tamed := copy.deepcopy(backbone), batch)
    yield tamed


def _delicate_products(path: Path) -> list[str]:
    """Those with channels set apart, and the first block's, whose errors all the others enlarge."""
    graph = onnx.load(path).graph
    inputs = {weight.name: weight.dims[0] for weight in graph.initializer if weight.dims}

    def is_in_first_block(node: onnx.NodeProto) -> bool:
        return any(p.key == "namespace" and "blocks.0:" in p.value for p in node.metadata_props)

    return [
        node.name
        for node in graph.node
        if node.op_type == "MatMul"
        and node.input[1] in inputs
        and (inputs[node.input[1]] == CHANNELS_APART or is_in_first_block(node))
    ]


@contextmanager
def _silence() -> Iterator[None]:
    """The exporters give advice that is meant for covey's authors, not its users."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
