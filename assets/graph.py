"""The assets. A function's parameters are its edges, and all that its stage can read.

Stages are imported late, so that the definitions load without the numeric libraries.
"""

from dataclasses import replace

from covey.assets.declaration import asset
from covey.assets.step import Step
from covey.ops.errors import InputError
from covey.ops.settings import (
    ClusterSettings,
    EncoderSettings,
    NamingSettings,
    RetrainingSettings,
    SourceSettings,
)
from covey.ops.stages.handles import (
    Candidate,
    Classifier,
    Clusters,
    Embeddings,
    Evaluation,
    Images,
    Neighbors,
    Network,
    Report,
    Snapshot,
    TrustedLabels,
)


@asset("json")
def answers(step: Step) -> Snapshot:
    """What people have said (answers, names, moves, merges and splits), and the version
    published so far."""
    from covey.ops.stages.answers import read_answers

    return read_answers(step.store, step.run.settings.classes)


@asset("parquet")
def images(step: Step, answers: Snapshot) -> Images:
    """One row per source image: its path, content hash and size, or why it cannot be read."""
    from covey.ops.stages.images import list_images

    run, wanted = step.run, step.run.settings.n_clusters
    return list_images(
        step.store,
        answers,
        step.settings(SourceSettings),
        at_least=wanted if step.selects("clusters") and wanted != "auto" else 1,
        allow_shrink=run.allow_shrink,
        only_settled=not (step.selects("clusters") or run.follows_held_back)
        and step.selects("placement"),
    )


@asset("pytorch")
def encoder(step: Step, answers: Snapshot, images: Images) -> Network:
    """The network that turns an image into a vector: pretrained, or trained on the collection."""
    from covey.ops.stages.encoder import choose_encoder, no_encoder

    if images.source.holds_vectors:  # Then no setting has an effect here, so none is recorded.
        return no_encoder(step.store, images, step.run.settings)
    settings = step.settings(EncoderSettings)
    return choose_encoder(step.store, answers, images, settings, retrain=step.run.retrain)


@asset("parquet")
def embeddings(step: Step, images: Images, encoder: Network) -> Embeddings:
    """One vector per distinct image. Only content that this encoder has not seen is embedded."""
    from covey.ops.stages.embeddings import embed_images

    return embed_images(step.store, images, encoder)


@asset("parquet", "faiss")
def neighbors(step: Step, images: Images, embeddings: Embeddings) -> Neighbors:
    """One row per distinct image: its nearest neighbors, and the picture it copies, if any."""
    from covey.ops.stages.neighbors import mine_neighbors

    return step.store.once(mine_neighbors, images.pictures, embeddings)


@asset("parquet", "pytorch")
def clusters(
    step: Step, answers: Snapshot, encoder: Network, embeddings: Embeddings, neighbors: Neighbors
) -> Clusters:
    """One row per image: its first cluster, from the SCAN head that scores best without labels.
    The published clusters stay unless new ones are really better."""
    from covey.ops.stages.clusters import cluster_images

    settings, retrain = step.settings(ClusterSettings), step.run.retrain
    return cluster_images(
        step.store, answers, encoder, embeddings, neighbors, settings, retrain=retrain
    )


@asset("parquet")
def pseudo_labels(
    step: Step, embeddings: Embeddings, neighbors: Neighbors, clusters: Clusters
) -> TrustedLabels:
    """One row per image whose cluster is confident and agrees with its neighbors', or that a
    person has moved. Every cluster has some."""
    from covey.ops.stages.pseudo_labels import choose_trusted

    return step.store.once(choose_trusted, embeddings, neighbors, clusters)


@asset("pytorch")
def classifier(
    step: Step,
    images: Images,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    clusters: Clusters,
    pseudo_labels: TrustedLabels,
) -> Classifier:
    """SPICE's semi-supervised model: FixMatch on the pseudo labels. If it loses clusters or
    scores worse, the first clusters are kept."""
    from covey.ops.stages.classifier import retrain_classifier

    settings = step.settings(RetrainingSettings)
    return step.store.once(
        retrain_classifier,
        images.pictures,
        encoder,
        embeddings,
        neighbors,
        clusters,
        pseudo_labels,
        settings,
    )


@asset("parquet")
def candidate(
    step: Step,
    answers: Snapshot,
    images: Images,
    encoder: Network,
    embeddings: Embeddings,
    neighbors: Neighbors,
    classifier: Classifier,
) -> Candidate:
    """One row per source image, with its new cluster and that cluster's suggested name.
    It is published only if its check passes."""
    from covey.ops.stages.candidate import propose

    return propose(
        *(step.store, answers, images, encoder, embeddings, neighbors, classifier),
        step.settings(NamingSettings),
        retrain=step.run.retrain,
    )


@asset("parquet")
def placement(step: Step, answers: Snapshot, images: Images) -> Candidate | None:
    """One row per source image, with the new ones placed by the published model.
    A run that makes a candidate skips this."""
    from covey.ops.stages.placement import place_images

    if step.selects("candidate"):  # The new clustering has them all.
        return None
    return place_images(step.store, answers, images)


@asset("parquet")
def assignments(step: Step, candidate: Candidate | None, placement: Candidate | None) -> Snapshot:
    """The version in force: one row per source image, with its cluster and people's corrections.
    It publishes the newer of the candidate and the placement."""
    from covey.ops.stages.publishing import publish_clustering, publish_placement

    if placement and (candidate is None or placement.origin.time > candidate.origin.time):
        step.inputs = [placement]
        with step.run.publishing(placement.origin.settings):
            return publish_placement(step.store, placement, held_back=step.run.follows_held_back)
    if candidate is None:
        raise InputError("There is nothing to publish. Materialize candidate first.")
    step.inputs = [candidate]
    with step.run.publishing(candidate.origin.settings) as settings:
        return publish_clustering(step.store, candidate, settings)


@asset("mlflow")
def champion(step: Step, assignments: Snapshot) -> Snapshot:
    """The registered model that answers as the version in force does."""
    from covey.assets.registry import update_champion

    model = update_champion(assignments.collection, is_run=True)
    return replace(assignments, news={"registered_model": model})


@asset("scikitlearn")
def evaluation(step: Step, assignments: Snapshot) -> Evaluation:
    """ACC, NMI and ARI of the published version and its stages, if the collection has labels."""
    from covey.ops.stages.evaluation import evaluate

    return evaluate(step.store, assignments)


@asset("html")
def report(step: Step, assignments: Snapshot, evaluation: Evaluation | None) -> Report:
    """A self-contained gallery with each cluster's size and its typical and borderline images."""
    from covey.ops.stages.report import show

    return show(step.store, assignments, evaluation)


ASSETS = (
    *(answers, images, encoder, embeddings, neighbors, clusters, pseudo_labels, classifier),
    *(candidate, placement, assignments, champion, evaluation, report),
)
