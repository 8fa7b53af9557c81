"""Training SPICE-Self, CC, PICA, DCCM, DEC or DCN on either source of views."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from covey.ops.clustering.head import SHARPNESS
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.occupancy import with_every_cluster
from covey.ops.clustering.scoring import partition_score
from covey.ops.clustering.space import unit
from covey.ops.devices import device
from covey.ops.encoders.machine import HERE, Machine
from covey.ops.methods.autoencoder import Autoencoder, LayerPair, reconstruction_target
from covey.ops.methods.cc import ContrastiveClustering
from covey.ops.methods.dccm import DCCM
from covey.ops.methods.dcn import DCN
from covey.ops.methods.dec import DEC
from covey.ops.methods.pica import Pica
from covey.ops.methods.spice import Spice
from covey.ops.settings import ClusterSettings
from covey.ops.training.budgets import vector_schedule
from covey.ops.training.checkpoints import Curves, plain_tensors
from covey.ops.training.features import shallow_and_deep
from covey.ops.training.loop import Clustering, Diverged, Method, Schedule, seeded
from covey.ops.training.views import VectorViews, Views
from covey.ops.tuning import Tuning

LEAST_CODE_SIZE = 10
# From random weights these often put two groups in one cluster. On vectors, trying again is cheap.
STARTS = {"cc": 3, "pica": 3, "dccm": 3}
Scheduler = Callable[[str, Method, int, Tuning], Schedule]


@dataclass(frozen=True)
class Fitted:
    labels: np.ndarray
    curves: Curves = field(default_factory=dict)
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # All but the backbone's.


@dataclass
class Trainer:
    """Runs the phases of one method. Each has its own checkpoint, beside `checkpoint`."""

    views: Views
    settings: ClusterSettings
    scheduler: Scheduler
    seed: int
    checkpoint: Path | None = None
    machine: Machine = HERE
    curves: Curves = field(default_factory=dict)

    def fit(self, backbone: nn.Module, n_clusters: int) -> Fitted:
        """Train the settings' method, and `backbone` in place."""
        with seeded(self.seed):
            method = self._build(backbone.to(device()), n_clusters)
            self.run(self.settings.method, method)
            labels = method.labels(self.views).cpu().numpy()
        return Fitted(labels, self.curves, own_weights(method))

    def run(self, name: str, method: Method, phase: str = "", share: float = 1) -> None:
        """`name` says whose schedule to follow, for a `share` of its epochs."""
        schedule = self.scheduler(name, method, len(self.views), self.settings.tuned(name))
        schedule = replace(schedule, epochs=max(1, round(share * schedule.epochs)))
        checkpoint = self.checkpoint and self.checkpoint.with_stem(
            f"{self.checkpoint.stem}-{phase or name}"
        )
        curves = self.machine.train(method, self.views, schedule, self.seed, checkpoint)
        self.curves |= {f"{phase}_{key}" if phase else key: curves[key] for key in curves}

    def _build(self, backbone: nn.Module, n_clusters: int) -> Clustering:
        name = self.settings.method
        tuning, first = self.settings.tuned(name), torch.arange(1, device=device())
        with torch.no_grad():
            maps, vectors = shallow_and_deep(backbone.eval(), self.views.draw(first, "plain"))
        dimensions = vectors.shape[1]
        if name == "dccm":
            return DCCM(backbone, dimensions, maps.shape[1], n_clusters, tuning)
        if name in ("spice", "cc", "pica"):
            kind = {"spice": Spice, "cc": ContrastiveClustering, "pica": Pica}[name]
            return kind(backbone, dimensions, n_clusters, tuning)
        shape = self.settings.tuned("autoencoder")
        code_size = shape.code_size or max(LEAST_CODE_SIZE, min(n_clusters, dimensions))
        outputs = reconstruction_target(self.views, first).shape[1]
        start = Autoencoder(backbone, dimensions, outputs, [*shape.widths, code_size])
        for depth in range(len(start.encoder) if shape.layerwise else 0):
            self.run("autoencoder", LayerPair(start, depth), f"layer_{depth + 1}", share=0.5)
        self.run("autoencoder", start, "autoencoder")
        ending = DEC if name == "dec" else DCN
        return ending(start, code_size, len(self.views), n_clusters, tuning)


def fit_on_vectors(
    neighborhood: Neighborhood, n_clusters: int, settings: ClusterSettings
) -> Fitted:
    """The start with the best label-free score. Its labels may leave some clusters empty."""
    points = neighborhood.main_coordinates(n_clusters)
    points = unit(points - points.mean(axis=0))
    # A few coordinates hold the clusters. Turned, they survive a strong view's dropped features.
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((points.shape[1],) * 2))[0]
    # Unit vectors are too short for the usual initial weights and learning rates.
    views = VectorViews(
        SHARPNESS * points @ turn.astype(np.float32), neighborhood.close(n_clusters)
    )
    fits = [
        Trainer(views, settings, vector_schedule, settings.seed + 1000 * start).fit(
            nn.Identity(), n_clusters
        )
        for start in range(STARTS.get(settings.method, 1))
    ]

    def merit(fit: Fitted) -> tuple[int, float]:
        filled = with_every_cluster(neighborhood.points, fit.labels, n_clusters)
        return len(np.unique(fit.labels)), partition_score(neighborhood, filled)

    best = max(fits, key=merit)
    require_no_collapse(settings.method, best.labels, n_clusters)
    return best


def require_no_collapse(method: str, labels: np.ndarray, n_clusters: int) -> None:
    used = len(np.unique(labels))
    if used < n_clusters and used <= n_clusters / 2:
        raise Diverged(
            f"{method} collapsed: it used only {used} of {n_clusters} clusters. "
            "Try more epochs or a lower learning_rate under tuning, a smaller -k, or another "
            "method."
        )


def own_weights(method: Method) -> dict[str, np.ndarray]:
    return {
        name: value.numpy()
        for name, value in plain_tensors(method.state_dict()).items()
        if not name.startswith("backbone.")
    }
