"""A new clustering's answer for every source image, and whether it is safe to publish."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from covey.ops.clustering.levels import coarser_level, finer_level
from covey.ops.clustering.separation import separation
from covey.ops.clustering.space import Centered
from covey.ops.curation.answers import Answers, model_encoder
from covey.ops.curation.classes import Classes, Phrases, class_ids
from covey.ops.curation.continuity import PreviousClusters, reason_to_hold_back
from covey.ops.curation.corrections import CorrectionLog
from covey.ops.curation.decisions import Decisions
from covey.ops.curation.meanings import measure_meanings
from covey.ops.curation.members import members_table
from covey.ops.curation.model import MODEL_FILE, PublishedModel, save_model
from covey.ops.curation.teacher import Teacher, Teaching, is_taught
from covey.ops.encoders.spec import SPEC_FILE
from covey.ops.encoders.vocabulary import VOCABULARY_FILE, Vocabulary
from covey.ops.images.problems import find_problems, problem_limits
from covey.ops.joined import is_joined
from covey.ops.settings import NamingSettings
from covey.ops.stages.handles import (
    Candidate,
    Classifier,
    Embeddings,
    Images,
    Neighbors,
    Network,
    Snapshot,
)
from covey.ops.stages.labelling import Labelling
from covey.ops.stages.neighbors import load_neighborhood
from covey.ops.stages.store import Store, Work, stage
from covey.ops.stages.tables import save_assignments
from covey.ops.store.outputs import Facts, save_table


def propose(
    store: Store,
    previous: Snapshot,
    images: Images,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    classifier: Classifier,
    naming: NamingSettings,
    *,
    retrain: bool,
) -> Candidate:
    if SPEC_FILE in classifier.files:  # Its vectors are made again if they were deleted.
        model_encoder(encoder, classifier).embed_new(images.source, images.table(), store.machine)
    seen = classifier.facts["corrections"]
    decisions = CorrectionLog(store.collection, seen).decisions()
    candidate = store.once(
        assemble,
        *(images, encoder, embeddings, embeddings.failures(), neighbors, classifier),
        *(decisions, seen, classifier.origin.settings["seed"], naming.vocabulary),
        *(naming.classes, class_ids(store.collection, naming.classes)),
    )
    # What a person asked for with a setting is never held back.
    is_asked = retrain or not previous.was_made_with(classifier.origin.settings)
    held_back = (
        "" if is_asked else _reason_to_hold_back(previous, embeddings, neighbors, classifier)
    )
    return replace(candidate, news={"held_back": held_back})


@stage(Candidate, version=5)
def assemble(
    work: Work,
    images: Images,
    encoder: Network,
    embeddings: Embeddings,
    failures: dict[str, str],
    neighbors: Neighbors,
    classifier: Classifier,
    decisions: Decisions,
    corrections: int,
    seed: int,
    words: list[str] | None,
    phrases: Phrases | None,
    ids_of_classes: list[int],
) -> Facts:
    """`decisions` are those of the first so many `corrections`, which the classifier knows."""
    neighborhood, ids = load_neighborhood(embeddings, neighbors)
    final, answered = Labelling.load(classifier, neighborhood)
    nodes = pd.DataFrame(
        {
            "class": final.labels,
            "cluster": final.clusters,
            "confidence": answered["confidence"].to_numpy(np.float64).round(4),
            "coarser": coarser_level(neighborhood, final.labels),
            "finer": finer_level(neighborhood, final.labels, seed),
        },
        ids[neighborhood.rows],
    )
    network = model_encoder(encoder, classifier)
    if SPEC_FILE in classifier.files:
        centered, similarities = (
            Centered(neighborhood.space, network.stored(ids).vectors, neighborhood.rows),
            None,
        )
    else:
        centered, similarities = neighborhood.centered, neighborhood.plain_similarities
    limits = problem_limits(measures := network.store.measures(ids))
    references = save_model(
        work.folder, neighborhood.space, final.head, centered, nodes, similarities, limits
    )
    placed = nodes.iloc[neighborhood.node_of]
    placed = placed.assign(near_copy_of=placed.index.where(placed.index != ids)).set_axis(ids)
    members = members_table(placed.assign(problem=find_problems(ids, measures, limits)), failures)
    model = PublishedModel(network, work.folder / MODEL_FILE, references, members, decisions.names)
    # If only some assets were materialized, `images` may be newer than the clustering.
    members = model.members_for(images.source, images.table(), known=members)[0]
    by_cluster, overall = separation(neighborhood, final.labels)
    clusters = pd.DataFrame({"cluster": final.cluster_ids, "separation": by_cluster.round(4)})
    save_table(clusters.sort_values("cluster", ignore_index=True), work.folder / "clusters.parquet")
    knows_words, vocabulary, classes = is_joined(centered.vectors), None, None
    if knows_words and words:
        vocabulary = Vocabulary.embedded(words, kept_in=work.caches / VOCABULARY_FILE)
        vocabulary.save(work.folder / VOCABULARY_FILE)
    if phrases:
        kept_in = work.caches / "phrases.safetensors" if knows_words else None
        classes = Classes.embedded(phrases, ids_of_classes, kept_in)
        classes.save(work.folder)
    teacher = Teacher.of(network, classes, members)
    meanings_of = partial(measure_meanings, network)
    facts = save_assignments(
        work.folder, images, Teaching(teacher, members, decisions), meanings_of, vocabulary
    )
    return {
        # It says how clear covey's own clusters are, which nobody sees under classes.
        "separation": None if is_taught(classes, decisions) else round(overall, 4),
        "words_say_little": bool(
            classes
            and not decisions.answers
            and not (teacher.words and teacher.words.are_telling[0])
        ),
        "corrections": corrections,
        **facts,
    }


def _reason_to_hold_back(
    previous: Snapshot, embeddings: Embeddings, neighbors: Neighbors, classifier: Classifier
) -> str:
    assert previous.version
    if classifier.fingerprint == previous.version.stages[Classifier.folder]:
        return ""
    # The model's own images, so that those it has only placed cannot outvote them. They are as
    # people have corrected them, so that a merge is no collapse.
    model = Answers(
        previous.collection, previous.answers.model_version, classifier.facts["corrections"]
    )
    neighborhood, ids = load_neighborhood(embeddings, neighbors)
    earlier = PreviousClusters.of(neighborhood, ids, model.found["cluster"], model.decisions)
    return reason_to_hold_back(
        neighborhood, Labelling.load(classifier, neighborhood)[0].clusters, earlier
    )
