"""A method as its paper runs it: on augmented pixels, training the network."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from covey.ops.clustering.first_clusters import find_clusters
from covey.ops.clustering.fitting import Fitted, Trainer, own_weights, require_no_collapse
from covey.ops.clustering.head import SHARPNESS, Head
from covey.ops.clustering.layers import FixedSpace, LinearHeads
from covey.ops.clustering.near_copies import find_originals
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.network_retraining import trainable
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.machine import HERE, Machine
from covey.ops.encoders.networks import Backbone, is_own
from covey.ops.errors import InputError
from covey.ops.images.comparisons import Comparisons
from covey.ops.images.entries import Source, distinct
from covey.ops.methods.scan import Scan
from covey.ops.settings import NEED_FEATURES, EncoderSettings
from covey.ops.training.budgets import pixel_schedule
from covey.ops.training.views import PixelViews


def fit_on_pixels(
    encoder: Encoder,
    source: Source,
    images: pd.DataFrame,
    settings: EncoderSettings,
    checkpoint: Path,
    machine: Machine = HERE,
) -> tuple[Backbone, pd.Index, Fitted]:
    """A trained copy of `encoder`'s network, the images that it saw, and their clusters."""
    spec, n_clusters = encoder.spec, int(settings.n_clusters)
    backbone, contents = trainable(encoder), distinct(images).sort_values("image_id")
    views, ids = PixelViews.decode(
        source, contents, spec.image_size, settings, checkpoint.parent, spec.crop
    )
    _require_more_images(len(ids), n_clusters)
    is_published = not is_own(spec.architecture)
    scheduler = partial(
        pixel_schedule, preset=settings.preset, is_published=is_published, on_gpu=machine.on_gpu
    )
    trainer = Trainer(views, settings, scheduler, settings.seed, checkpoint, machine)
    if settings.method not in NEED_FEATURES:
        fitted = trainer.fit(backbone, n_clusters)
    else:
        readable = contents[contents["image_id"].isin(ids)]
        embedded = encoder.embed_new(source, readable, machine).embedded
        pictures = Comparisons(source, readable, embedded.ids)
        originals = find_originals(embedded.vectors, embedded.sketches, pictures)
        neighborhood = Neighborhood.of(embedded.vectors, originals)
        _require_more_images(len(neighborhood), n_clusters)
        order = views.order[ids.get_indexer(embedded.ids[neighborhood.rows])]
        trainer.views = PixelViews(views.pixels, views.augmentation, order)
        ids = embedded.ids[neighborhood.rows]
        if settings.method == "scan":
            fitted = _scan(trainer, backbone, neighborhood)
        else:
            seen = nn.Sequential(backbone, FixedSpace(neighborhood.space, SHARPNESS))
            fitted = trainer.fit(seen, n_clusters)
    require_no_collapse(settings.method, fitted.labels, n_clusters)
    return backbone, ids, fitted


def _scan(trainer: Trainer, backbone: Backbone, neighborhood: Neighborhood) -> Fitted:
    """The head starts from SCAN's answer on the cached vectors, which takes only seconds."""
    first = find_clusters(neighborhood, trainer.settings.model_copy(update={"tuning": {}})).labels
    # Stretching fits the network as it was, and would magnify each change that training makes.
    identity = np.eye(len(neighborhood.space.mean), dtype=np.float32)
    space = replace(neighborhood.space, projection=identity, height=None)
    heads = LinearHeads([Head.discriminant(neighborhood.centered[:], first)])
    shares = np.bincount(first) / len(first) * (1 if trainer.settings.sizes == "any" else np.nan)
    priors, close = (
        torch.tensor(shares[None]).float(),
        torch.tensor(neighborhood.close(len(shares))),
    )
    method = Scan(nn.Sequential(backbone, FixedSpace(space)), heads, priors, close)
    trainer.run("scan", method)
    labels = method.outputs(nn.Sequential(method.backbone, heads, nn.Flatten()), trainer.views)
    return Fitted(labels.argmax(dim=1).cpu().numpy(), trainer.curves, own_weights(method))


def _require_more_images(count: int, n_clusters: int) -> None:
    if count <= n_clusters:
        raise InputError(
            f"k is {n_clusters}, but there are only {count} distinct images to train on. "
            "Give a smaller -k."
        )
