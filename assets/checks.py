"""Asset checks. Each reads a stage's facts; the CLI prints the failed ones as warnings."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import dagster as dg

from covey.assets.partitions import collections
from covey.ops.doubt import DOUBTFUL, are_doubtful
from covey.ops.store.outputs import Facts


@dataclass(frozen=True)
class Check:
    stage: str
    name: str
    description: str
    failed: Callable[[Facts], object]
    warning: str  # A format string over the facts.
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.WARN
    blocks: bool = False


CHECKS = (
    Check(
        "images",
        "files_are_readable",
        "Every image file has a header that can be read.",
        lambda facts: facts["unreadable"],
        "{unreadable} of {rows} files cannot be read.",
    ),
    Check(
        "answers",
        "versions_are_whole",
        "The published version passes its checksums, or could be made again.",
        lambda facts: facts["lost_versions"],
        "Version {lost_versions} was damaged past repair and is dropped. Cluster ids may change.",
        dg.AssetCheckSeverity.ERROR,
    ),
    Check(
        "encoder",
        "training_lowered_the_loss",
        "An encoder that was trained here ended with a lower loss than it began with.",
        lambda facts: facts.get("epochs", 0) > 1 and facts["last_loss"] >= facts["first_loss"],
        "The encoder's loss did not fall in training. Try more epochs or a pretrained encoder.",
    ),
    Check(
        "embeddings",
        "images_decode",
        "Every image with a readable header could be decoded to its end.",
        lambda facts: facts["undecodable"],
        "{undecodable} image(s) could not be decoded.",
    ),
    Check(
        "neighbors",
        "images_differ",
        "At least half of the images are not near-copies of another.",
        lambda facts: 2 * facts["near_copies"] > facts["rows"],
        "{near_copies} of {rows} images are near-copies, and count once when clustering.",
    ),
    Check(
        "clusters",
        "collection_has_structure",
        "Neighbors share clusters more often than they would in noise of the same spread.",
        lambda facts: not facts["has_structure"],
        "No structure found: these images fall into groups no better than noise does.",
    ),
    Check(
        "pseudo_labels",
        "most_clusters_have_reliable_images",
        "Most clusters have images that are confident and that their neighbors agree with.",
        lambda facts: 2 * facts["clusters_without_reliable"] > facts["clusters"],
        "{clusters_without_reliable} of {clusters} clusters have no reliable image, "
        "so their best ones were used.",
    ),
    Check(
        "classifier",
        "retraining_helped",
        "Retraining lost no cluster and is no worse by the label-free score.",
        lambda facts: facts["rejected"],
        "Retraining {rejected}, so the first clusters were kept.",
    ),
    Check(
        "candidate",
        "groups_are_clear",
        "Most images clearly belong to their cluster, as far as can be told without labels.",
        are_doubtful,
        DOUBTFUL,
    ),
    Check(
        "candidate",
        "words_tell_classes_apart",
        "The encoder can tell the classes from their words, or people have answered.",
        lambda facts: facts.get("words_say_little"),
        "The encoder cannot tell these classes from their words, so do not rely on them yet. "
        "Teach them with `covey ask` and `covey answer`, or in `covey ui`.",
    ),
    Check(
        "candidate",
        "safe_to_publish",
        "The new clustering has not collapsed and is not clearly worse than the published one.",
        lambda facts: facts["held_back"],
        "The new clustering was held back: {held_back}. The published model stays and places "
        "the new images. Use --retrain to publish anyway.",
        dg.AssetCheckSeverity.ERROR,
        blocks=True,
    ),
    Check(
        "assignments",
        "named_clusters_remain",
        "Every cluster that a person named is still there.",
        lambda facts: facts["ended_names"],
        "Named clusters have ended: {ended_names}. `covey rollback` brings them back.",
    ),
    Check(
        "report",
        "clusters_follow_no_column",
        "No column of the source, such as the camera or the site, largely explains the clusters.",
        lambda facts: facts["follows"],
        "{follows}",
    ),
    Check(
        "report",
        "pictures_are_present",
        "Every image chosen for the report could still be read from the source.",
        lambda facts: facts["missing_pictures"],
        "{missing_pictures} pictures are missing from the report: their files have changed.",
    ),
)


def check_specs(key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    # Without partitions, one collection's result would hide every other's.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(
                check.name,
                asset=key,
                description=check.description,
                blocking=check.blocks,
                partitions_def=collections,
            )
            for check in CHECKS
            if check.stage == key.path[-1]
        ]


def check_results(stage: str, facts: Facts) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=not check.failed(facts),
            severity=check.severity,
            description=check.warning.format(**facts) if check.failed(facts) else None,
        )
        for check in CHECKS
        if check.stage == stage
    ]
