"""The stored report: the review page, read-only, with its data and a sample of pictures inside."""

import contextlib
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
from filelock import FileLock

from covey.ops.curation.answers import Answers, current_answers
from covey.ops.errors import InputError
from covey.ops.images.previews import SIDE as PICTURE_SIDE
from covey.ops.report import sample
from covey.ops.report.document import document
from covey.ops.report.filters import filters_of_a_report
from covey.ops.report.record import Json
from covey.ops.report.thumbnails import SHEET_SIDE, contact_sheet, data_url, jpeg, thumbnails
from covey.ops.report.views import Views
from covey.ops.store.collection import Collection
from covey.ops.store.files import replacing
from covey.ops.store.home import lock
from covey.ops.store.outputs import Facts
from covey.ops.store.remote import Unreachable

PICTURES_FILE = "pictures.parquet"
SUMMARY_FILE, SHEET_FILE = "summary.html", "contact_sheet.jpg"
SUMMARY_PICTURES = 100


def write_report(answers: Answers, path: Path, previews_in: Path | None = None) -> Facts:
    """`previews_in` gets a contact sheet, and a report small enough to keep for every version."""
    views = Views(answers)
    data, wanted = _data(views, sample.MOST_PICTURES)
    sheet_rows = _typical_of_largest(views)
    pictures = _pictures(answers, wanted)
    _write(path, answers, data, pictures)
    if previews_in:
        data, few = _data(views, SUMMARY_PICTURES)
        _write(
            previews_in / SUMMARY_FILE,
            answers,
            data,
            {i: pictures[i] for i in few if i in pictures},
        )
        if pictures:
            rows = [[pictures[i] for i in row if i in pictures] for row in sheet_rows]
            (previews_in / SHEET_FILE).write_bytes(contact_sheet(rows))
    return {
        "pictures": len(pictures),
        "missing_pictures": len(wanted) - len(pictures),
        "follows": views.catalog.columns.warning,
        "megabytes": round(path.stat().st_size / 1e6, 1),
    }


def refresh_report(collection: Collection) -> None:
    with report_lock(collection), replacing(collection.report_path) as partial:
        write_report(current_answers(collection), partial)


def drop_report(collection: Collection) -> None:
    """With its pictures, for a collection that has no version left to show."""
    for path in (collection.report_path, collection.path / PICTURES_FILE):
        path.unlink(missing_ok=True)


def report_lock(collection: Collection) -> FileLock:
    """Held from reading the answers to writing the report, so the last written is the newest."""
    return lock(f"{collection.name}.report")


def _every_view(views: Views) -> Json:
    """Under the addresses that the server has for them."""
    catalog, grouping = views.catalog, views.grouping
    parts = [f"{id_}.{n + 1}" for id_, parts in grouping.finer.items() for n in range(len(parts))]
    lists = [*views.lists, *map(str, grouping.clusters), *parts]
    rows = (views.shown & catalog.is_readable).nonzero()[0]
    return {
        **{name: getattr(views, name)() for name in Views.WHOLE},
        "filters": filters_of_a_report(views),
        **{f"cluster/{cluster}": views.cluster(cluster) for cluster in grouping.clusters},
        **{f"list/{name}": views.listing(name) for name in lists},
        **{f"image/{id_}": image for id_, image in views.images(rows.tolist()).items()},
    }


def _data(views: Views, most_pictures: int) -> tuple[str, list[str]]:
    views.shown = sample.sample(views, most_pictures)
    data, ids = views.to_json(_every_view(views))
    return data, sorted(set(ids)) if views.catalog.has_pictures else []


def _write(path: Path, answers: Answers, data: str, pictures: dict[str, bytes]) -> None:
    urls = json.dumps({image_id: data_url(picture) for image_id, picture in pictures.items()})
    page = document(answers.collection.name, stored=data, pictures=urls)
    path.write_text(page, encoding="utf-8", newline="\n")


def _typical_of_largest(views: Views) -> list[list[str]]:
    largest = sorted(views.grouping.clusters.values(), key=len, reverse=True)[:SHEET_SIDE]
    ids = views.catalog.table["image_id"]
    return [ids.iloc[rows[views.shown[rows]][:SHEET_SIDE]].tolist() for rows in largest]


def _pictures(answers: Answers, ids: list[str]) -> dict[str, bytes]:
    """JPEGs. The last report's are kept beside it, so that a correction decodes no photo again."""
    cache, last = answers.collection.path / PICTURES_FILE, {}
    with contextlib.suppress(OSError, pa.ArrowException):
        last = pd.read_parquet(cache, page_checksum_verification=True)["jpeg"].to_dict()
    fresh = {}
    if missing := [image_id for image_id in ids if image_id not in last]:
        # If the source has gone, the report counts these as missing pictures.
        with contextlib.suppress(InputError, Unreachable):
            fresh = thumbnails(answers.source, answers.images, missing, PICTURE_SIDE)
    known = last | {image_id: jpeg(pixels) for image_id, pixels in fresh.items()}
    pictures = {image_id: known[image_id] for image_id in ids if image_id in known}
    if pictures.keys() != last.keys():
        with replacing(cache) as partial:
            pd.Series(pictures, name="jpeg").to_frame().to_parquet(
                partial, write_page_checksum=True
            )
    return pictures
