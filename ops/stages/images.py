"""One row per source image."""

from dataclasses import replace
from typing import Any

import pandas as pd

from covey.ops.curation.members import are_among
from covey.ops.errors import InputError
from covey.ops.images.arrivals import is_settled
from covey.ops.images.entries import STAMPS, Source, distinct, require_images
from covey.ops.images.sources import open_source
from covey.ops.settings import SourceSettings
from covey.ops.stages.handles import Candidate, Images, Snapshot
from covey.ops.stages.store import Store, Work, digest, stage
from covey.ops.store.outputs import Facts, save_table

LEAST_SHARE_LEFT = 0.5


def list_images(
    store: Store,
    previous: Snapshot,
    settings: SourceSettings,
    *,
    at_least: int = 1,
    allow_shrink: bool = False,
    only_settled: bool = False,
) -> Images:
    """The source is read on every run, and the output is new only if what it holds is."""
    source = open_source(settings)
    images = source.scan_again(settings.labels, store.collection.path)
    if only_settled and previous.version:
        images = _without_unsettled(images, previous.answers.images)
    if previous.version and not allow_shrink:
        _refuse_vanished(source, images, Candidate.of(store.collection, previous.version).facts)
    require_images(source, images)
    if at_least > (count := len(distinct(images))):
        raise InputError(
            f"k is {at_least}, but there are only {count} distinct readable images. "
            "Give a smaller -k, or -k auto."
        )
    # Stamps stay out of the output, so that touching a file makes no new version.
    reading = source.settings.model_dump(exclude_defaults=True, exclude={"source"})
    stored = images.drop(columns=STAMPS, errors="ignore")
    listed = store.once(record_images, stored, source.location, **reading)
    news = {"passed_over": source.passed_over, "passed_videos": source.passed_videos}
    return replace(listed, news=news)


@stage(Images, version=2)
def record_images(work: Work, images: pd.DataFrame, location: str, **reading: Any) -> Facts:
    save_table(images, work.folder / "images.parquet")
    contents, unreadable = distinct(images), int(images["reason"].notna().sum())
    return {
        "rows": len(images),
        "distinct": len(contents),
        "copies": len(images) - len(contents) - unreadable,
        "unreadable": unreadable,
        "megabytes": round(images["size"].sum() / 1e6, 1),
        "source": location,
        "holds_vectors": not contents["height"].any(),
        **reading,
        "contents": digest(contents[["image_id"]].sort_values("image_id")),
    }


def _without_unsettled(images: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """A file that is still being copied stays as it was published, which may be absent."""
    is_known = are_among(images["image_id"], published["image_id"])
    ready = is_known | images["stamp"].map(is_settled).astype(bool)
    if ready.all():
        return images
    was_there = published["path"].isin(images["path"][~ready])
    if "container" in published:  # A shard that is being replaced has only some of its rows.
        copying = images["container"][~ready].dropna()
        was_there |= published["container"].isin(copying)
        ready &= ~images["container"].isin(copying)
    kept = pd.concat([images[ready], published[was_there]])
    return kept.sort_values(["container", "row", "path"], ignore_index=True)


def _refuse_vanished(source: Source, images: pd.DataFrame, published: Facts) -> None:
    before, left = published["rows"] - published["unreadable"], int(images["reason"].isna().sum())
    if left < LEAST_SHARE_LEFT * before:
        raise InputError(
            f"{source.location} has {left} readable images, down from {before}. "
            "Check that it is mounted, or confirm the loss with --allow-shrink."
        )
