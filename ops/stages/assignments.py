"""Stage 8: the answer for every source image, and publishing it as a version."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from covey.ops.clustering.levels import coarser_level, finer_level
from covey.ops.clustering.scoring import cluster_quality
from covey.ops.clustering.space import Centered
from covey.ops.curation.answers import Answers, assignments_table, members_table
from covey.ops.curation.continuity import Earlier, reason_to_hold_back
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.matching import Changes
from covey.ops.curation.model import PublishedModel, save_model
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.images.entries import distinct
from covey.ops.stages.evaluation import evaluate
from covey.ops.stages.labelling import Labelling, save_best_of_each
from covey.ops.stages.neighbors import neighborhood
from covey.ops.stages.run import Run
from covey.ops.store.outputs import Facts, Output
from covey.ops.store.versions import Version

CODE_VERSION = 1


def build(run: Run) -> Output:
    published = run.collection.published
    held_back = "" if run.place_only or not published else _reason_to_hold_back(run, published)
    if run.place_only or held_back:
        published = run.collection.require_published()
        output = _placed(run, published)
        stages = {**published.stages, "images": run.input("images").fingerprint}
        kept = run.settings.model_dump(include={"source", "labels"})
        fields: dict[str, object] = {
            "outcome": "held_back" if held_back else "placed",
            "model": published.model,
            "settings": published.settings.model_copy(update=kept),
        }
    else:
        output, stages = clustered(run), run.latest
        fields = {"outcome": "clustered", "model": None, "settings": run.settings}
    is_new = not published or published.stages["assignments"] != output.fingerprint
    if is_new:
        stages = {name: digest for name, digest in stages.items() if name != "report"}
        published = _publish(
            run, published, output, {**stages, "assignments": output.fingerprint}, fields
        )
    assert published
    run.news |= {
        "version": published.number,
        "is_new_version": is_new,
        "changes": published.summary if is_new else "",
        "held_back": held_back,
        "ended_names": _ended_names(run, published) if is_new else "",
    }
    return output


def _ended_names(run: Run, version: Version) -> str:
    names, changes = CorrectionLog(run.collection).wishes().names, version.changes
    ended = [*changes.get("retired", []), *(old for old, _ in changes.get("merged", []))]
    return ", ".join(repr(names[cluster]) for cluster in ended if cluster in names)


def _publish(
    run: Run, earlier: Version | None, output: Output, stages: dict[str, str], fields: dict
) -> Version:
    seen = output.facts["corrections"]
    if earlier:
        answers = Answers(run.collection, earlier)
        after = answers.log.apply(output.table("members")["cluster"], seen)
        changes = Changes.between(answers.members["cluster"], after)
        fields |= {"previous": earlier.number, "changes": asdict(changes), "summary": str(changes)}
    return run.collection.publish(stages=stages, corrections=seen, made_by=run.made_by, **fields)


def _reason_to_hold_back(run: Run, published: Version) -> str:
    """What a person asked for, by a correction or a setting, is never held back."""
    clusters, classifier = run.input("clusters"), run.input("classifier")
    if classifier.fingerprint == published.stages["classifier"]:
        return ""
    if run.retrain or published.settings.shaping() != run.settings.shaping():
        return ""
    model = Answers(run.collection, run.collection.version(published.model))
    logs = [
        CorrectionLog(run.collection, seen)
        for seen in (model.version.corrections, clusters.facts["corrections"])
    ]
    if logs[0].regroupings() != logs[1].regroupings():
        return ""
    hood, ids = neighborhood(run)
    # The model's own images, so that those it has only placed cannot outvote them.
    earlier = Earlier.of(hood, ids, model.members["cluster"], model.wishes)
    final = Labelling.load(classifier, hood)[0]
    return reason_to_hold_back(hood, final.clusters, earlier)


def clustered(run: Run) -> Output:
    images, embeddings, classifier = map(run.input, ("images", "embeddings", "classifier"))
    own = None
    if SPEC_FILE in classifier.files:  # Here, so that they are made again if they were deleted.
        own = (
            Encoder(classifier.path)
            .embed_new(run.source, images.table(), run.settings)
            .embedded.vectors
        )

    def make(folder: Path) -> Facts:
        hood, ids = neighborhood(run)
        final, answered = Labelling.load(classifier, hood)
        nodes = pd.DataFrame(
            {
                "class": final.labels,
                "cluster": final.clusters,
                "confidence": answered["confidence"].to_numpy(np.float64).round(4),
                "coarser": coarser_level(hood, final.labels),
                "finer": finer_level(hood, final.labels, run.settings.seed),
            },
            ids[hood.rows],
        )
        centered = hood.centered if own is None else Centered(hood.space, own, hood.rows)
        similarities = hood.plain_similarities if own is None else None
        save_model(folder, hood.space, final.head, centered, nodes, similarities)
        placed = nodes.iloc[hood.node_of]
        placed = placed.assign(near_copy_of=placed.index.where(placed.index != ids)).set_axis(ids)
        members = members_table(placed, dict(embeddings.table("failures").to_numpy().tolist()))
        by_cluster, quality = cluster_quality(hood, final.labels)
        clusters = pd.DataFrame({"cluster": final.cluster_ids, "quality": by_cluster.round(4)})
        clusters.sort_values("cluster").to_parquet(folder / "clusters.parquet", index=False)
        seen = run.input("clusters").facts["corrections"]
        return {"quality": round(quality, 4), **_write(run, folder, members, seen, scored=True)}

    key = [CODE_VERSION, *(output.fingerprint for output in (images, embeddings, classifier))]
    return run.build("assignments", key, make)


def _placed(run: Run, published: Version) -> Output:
    """Earlier images keep their answers, and the published model places the new ones."""
    images = run.input("images")
    with run.collection.edit_lock:
        answers = Answers(run.collection, published)

    def make(folder: Path) -> Facts:
        model, files = PublishedModel.of(answers), images.table()
        model.require_suitable(run.source, files)
        wanted, members = distinct(files), answers.members
        placed = [members[members.index.isin(wanted["image_id"]) & members["reason"].isna()]]
        new = wanted[~wanted["image_id"].isin(placed[0].index)]
        embedded, failures, _ = model.encoder.embed_new(run.source, new)
        if len(embedded.ids):
            placed.append(model.place(embedded.ids, embedded.vectors))
        answers.output.table("clusters").to_parquet(folder / "clusters.parquet", index=False)
        facts = _write(run, folder, members_table(pd.concat(placed), failures), len(answers.log))
        return {"quality": answers.output.facts["quality"], "placed": len(embedded.ids), **facts}

    if images.fingerprint == published.stages["images"]:
        return run.build_at("assignments", published.stages["assignments"], make)
    return run.build(
        "assignments", [CODE_VERSION, "placed", published.number, images.fingerprint], make
    )


def _write(run: Run, folder: Path, members: pd.DataFrame, seen: int, scored: bool = False) -> Facts:
    """`members` reflect the first `seen` corrections, but for moves of single near-copies."""
    wishes = CorrectionLog(run.collection, seen).wishes()
    pins = pd.Series(wishes.pins, dtype="int64")
    pins = pins[pins.index.isin(members.index[members["reason"].isna()])]
    members.loc[pins.index, "cluster"] = pins
    members.loc[pins.index, "confidence"] = 1.0
    members.to_parquet(folder / "members.parquet")
    labelled = run.settings.labels is not None
    table = assignments_table(run.input("images").table(), members, wishes.names, labelled=labelled)
    table.to_parquet(folder / "assignments.parquet")
    save_best_of_each(
        folder, run, members.index, members["cluster"].to_numpy(), members["confidence"].to_numpy()
    )
    status = table["status"].value_counts()
    return {
        "rows": len(table),
        "clusters": table["cluster"][table["cluster"] >= 0].nunique(),
        **{kind: int(status.get(kind, 0)) for kind in ("clustered", "unknown", "unreadable")},
        "corrections": seen,
        **(evaluate(run, table, folder, every_stage=scored) if labelled else {}),
    }
