"""The stored report: the review page, read-only, with its data and a sample of pictures inside."""

import json
import re
from pathlib import Path

from filelock import FileLock

from covey.ops.curation.answers import Answers
from covey.ops.errors import InputError
from covey.ops.images.previews import SIDE as PICTURE_SIDE
from covey.ops.images.sources import open_source
from covey.ops.report.document import document
from covey.ops.report.record import Json
from covey.ops.report.sample import sample
from covey.ops.report.thumbnails import data_url, jpeg, thumbnails
from covey.ops.report.views import Views
from covey.ops.store.collection import Collection
from covey.ops.store.files import replacing
from covey.ops.store.home import home
from covey.ops.store.outputs import Facts

EMBEDDED_PICTURE = re.compile(r'"([0-9a-f]{64})": "(data:image/jpeg;base64,[\w+/=]+)"')


def write_report(answers: Answers, path: Path) -> Facts:
    views = Views(answers)
    views.shown = sample(views)
    data, ids = views.to_json(_every_view(views))
    wanted = sorted(set(ids)) if views.catalog.has_pictures else []
    pictures = _pictures(answers, wanted)
    page = document(answers.collection.name, stored=data, pictures=json.dumps(pictures))
    path.write_text(page, encoding="utf-8", newline="\n")
    return {
        "pictures": len(pictures),
        "missing_pictures": len(wanted) - len(pictures),
        "megabytes": round(path.stat().st_size / 1e6, 1),
    }


def refresh_report(collection: Collection) -> None:
    with report_lock(collection), replacing(collection.report_path) as partial:
        write_report(Answers(collection), partial)


def report_lock(collection: Collection) -> FileLock:
    """Held from reading the answers to writing the report, so the last written is the newest."""
    return FileLock(home() / "locks" / f"{collection.name}.report")


def _every_view(views: Views) -> Json:
    """Under the addresses that the server has for them."""
    catalog, grouping = views.catalog, views.grouping
    parts = [f"{id_}.{n + 1}" for id_, parts in grouping.finer.items() for n in range(len(parts))]
    lists = [*views.lists, *map(str, grouping.clusters), *parts]
    rows = (views.shown & catalog.is_readable).nonzero()[0]
    return {
        **{name: getattr(views, name)() for name in Views.WHOLE},
        **{f"cluster/{cluster}": views.cluster(cluster) for cluster in grouping.clusters},
        **{f"list/{name}": views.listing(name) for name in lists},
        **{f"image/{id_}": image for id_, image in views.images(rows.tolist()).items()},
    }


def _pictures(answers: Answers, ids: list[str]) -> dict[str, str]:
    """The last report has most of them, so a correction does not decode the photos again."""
    last = answers.collection.report_path
    text = last.read_text(encoding="utf-8", errors="replace") if last.exists() else ""
    pictures = dict(EMBEDDED_PICTURE.findall(text))
    if missing := [image_id for image_id in ids if image_id not in pictures]:
        try:
            source = open_source(answers.version.settings.source)
            fresh = thumbnails(source, answers.images, missing, PICTURE_SIDE)
        except InputError:  # The source has gone, which the report counts as missing pictures.
            fresh = {}
        pictures |= {image_id: data_url(jpeg(pixels)) for image_id, pixels in fresh.items()}
    return {image_id: pictures[image_id] for image_id in ids if image_id in pictures}
