"""Stage 7: retraining, of a head on cached vectors or of the network on pixels."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from covey.ops.clustering.confidence import node_confidence
from covey.ops.clustering.head import Head
from covey.ops.clustering.neighborhood import Neighborhood
from covey.ops.clustering.pseudo_labels import PseudoLabels
from covey.ops.curation.continuity import settle
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import SPEC_FILE, WEIGHTS_FILE, copy_encoder
from covey.ops.errors import Fault
from covey.ops.images.entries import distinct
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import neighborhood
from covey.ops.stages.run import CURVES_FILE, Run
from covey.ops.store.files import read_json, write_json
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 1


def build(run: Run) -> Output:
    key: list[object] = [CODE_VERSION, run.input("pseudo_labels").fingerprint]

    def make(folder: Path) -> Facts:
        from covey.ops.clustering.retraining import idleness, rejection

        hood, ids = neighborhood(run)
        first, nodes = Labelling.load(run.input("clusters"), hood)
        final, retrained, trained, rejected = first, first, "nothing", ""
        if run.settings.retraining != "none" and len(first.head) > 1:
            asked = run.settings.on_pixels or run.settings.preset == "best"
            on_pixels = asked and not run.source.holds_vectors
            trained = "the network, on pixels" if on_pixels else "a head, on cached vectors"
            head, seen = _train(run, hood, ids, first, folder, run.checkpoint(key), on_pixels)
            stayed = nodes["earlier"].to_numpy() == first.clusters
            shaped, moved = nodes["shaped"].to_numpy(), nodes["moved"].to_numpy()
            labels = settle(seen, first.labels, head, stayed, shaped, moved)
            retrained = replace(first, head=head, labels=labels)
            # A person's moves outrank the score.
            rejected = idleness(read_json(folder / CURVES_FILE))
            rejected = rejected or rejection(seen, first.labels, labels, scored=not moved.any())
            if rejected:
                for name in (SPEC_FILE, WEIGHTS_FILE):
                    (folder / name).unlink(missing_ok=True)
            else:
                final, hood = retrained, seen
        if run.settings.method_trains_network and not (folder / SPEC_FILE).exists():
            copy_encoder(run.input("encoder").path, folder)  # The method's network is the model's.
        confidence = node_confidence(hood, final.labels, final.head)
        path = folder / "classifier.parquet"
        final.save(path, hood, ids, confidence=confidence, retrained=retrained.clusters)
        return {
            "rows": len(ids),
            "trained": trained,
            "rejected": rejected,
            "relabelled": int((retrained.labels != first.labels).sum()),
            "mean_confidence": round(float(confidence.mean()), 4),
        }

    output = run.build("classifier", key, make)
    run.checkpoint(key).unlink(missing_ok=True)
    return output


def _train(
    run: Run,
    hood: Neighborhood,
    ids: pd.Index,
    first: Labelling,
    folder: Path,
    checkpoint: Path,
    on_pixels: bool,
) -> tuple[Head, Neighborhood]:
    """The new head, and the neighborhood as it sees it. A new network is left in `folder`."""
    from covey.ops.clustering.retraining import retrain_head
    from covey.ops.encoders.retraining import retrain_network

    table, node_ids = run.input("pseudo_labels").table(), ids[hood.rows]
    pseudo = PseudoLabels(
        node_ids.get_indexer(table["image_id"]),
        pd.Index(first.cluster_ids).get_indexer(table["cluster"]),
        table["grounds"].to_numpy(str),
    )
    if not on_pixels:
        head, curves = retrain_head(hood, first.head, pseudo, run.settings)
        write_json(folder / CURVES_FILE, curves)
        return head, hood
    images = distinct(run.input("images").table()).set_index("image_id", drop=False).loc[ids]
    backbone, head, curves = retrain_network(
        Encoder(run.input("encoder").path),
        hood.space,
        first.head,
        pseudo,
        run.source,
        images.iloc[hood.rows],
        run.settings,
        checkpoint,
    )
    write_json(folder / CURVES_FILE, curves)
    backbone.save(folder)
    embedded, failures, _ = Encoder(folder).embed_new(
        run.source, images.reset_index(drop=True), run.settings
    )
    if failures:
        raise Fault("Images changed while the network was being retrained. Run again.")
    return head, hood.moved_to(embedded.vectors)
