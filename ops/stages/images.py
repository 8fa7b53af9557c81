"""Stage 1: one row per source image."""

import contextlib
from pathlib import Path

import pandas as pd
import pyarrow as pa

from covey.ops.errors import InputError
from covey.ops.images.arrivals import is_settled
from covey.ops.images.entries import distinct, require_images
from covey.ops.report.thumbnails import save_contact_sheet
from covey.ops.stages.repair import repair_published
from covey.ops.stages.run import Run, table_digest
from covey.ops.store.files import replacing
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 1
LEAST_SHARE_LEFT = 0.5


def build(run: Run) -> Output:
    run.news["lost_versions"] = ", ".join(map(str, repair_published(run)))
    images = _scan(run)
    contents = distinct(images)
    _refuse_vanished_source(run, images)
    require_images(run.source, images)
    require_enough(run, len(contents))

    def make(folder: Path) -> Facts:
        images.to_parquet(folder / "images.parquet")
        sample = sorted(contents["image_id"])[:20]
        save_contact_sheet(folder, run.source, images, [sample[:10], sample[10:]])
        unreadable = int(images["reason"].notna().sum())
        return {
            "rows": len(images),
            "distinct": len(contents),
            "copies": len(images) - len(contents) - unreadable,
            "unreadable": unreadable,
            "megabytes": round(images["size"].sum() / 1e6, 1),
            "source": run.source.location,
            "contents": table_digest(contents[["image_id"]].sort_values("image_id")),
        }

    run.news["passed_over"] = run.source.passed_over
    return run.build("images", [CODE_VERSION, run.source.location, table_digest(images)], make)


def require_enough(run: Run, count: int) -> None:
    wanted = run.settings.n_clusters
    if wanted != "auto" and wanted > count and not run.place_only:
        raise InputError(
            f"k is {wanted}, but there are only {count} distinct readable images. "
            "Give a smaller -k, or -k auto."
        )


def _scan(run: Run) -> pd.DataFrame:
    """Stamps stay out of the output, so that touching a file makes no new version."""
    cache = run.collection.path / "scan.parquet"
    earlier = None
    with contextlib.suppress(OSError, pa.ArrowException):
        earlier = pd.read_parquet(cache, page_checksum_verification=True)
    images = run.source.scan(run.settings.labels, earlier)
    if images["stamp"].notna().any():
        with replacing(cache) as partial:
            images.to_parquet(partial, write_page_checksum=True)
    if run.place_only:
        images = _without_unsettled(run, images)
    return images.drop(columns="stamp")


def _without_unsettled(run: Run, images: pd.DataFrame) -> pd.DataFrame:
    """A file that is still being copied stays as it was published, which may be absent."""
    published = run.collection.output(run.collection.require_published(), "images").table()
    is_known = images["image_id"].isin(published["image_id"])
    ready = is_known | images["stamp"].map(is_settled).astype(bool)
    if ready.all():
        return images
    as_before = published[published["path"].isin(images["path"][~ready])]
    return pd.concat([images[ready], as_before]).sort_values(["row", "path"], ignore_index=True)


def _refuse_vanished_source(run: Run, images: pd.DataFrame) -> None:
    published = run.collection.published
    if published is None or run.allow_shrink:
        return
    facts = run.collection.output(published, "assignments").facts
    before, left = facts["rows"] - facts["unreadable"], int(images["reason"].isna().sum())
    if left < LEAST_SHARE_LEFT * before:
        raise InputError(
            f"{run.source.location} has {left} readable images, down from {before}. "
            "Check that it is mounted, or confirm the loss with --allow-shrink."
        )
