"""The stored report."""

from pathlib import Path

from covey.ops.curation.answers import Answers
from covey.ops.store.collection import Collection
from covey.ops.store.files import replacing
from covey.ops.store.outputs import Facts


def write_report(answers: Answers, path: Path) -> Facts:
    path.write_text(answers.sizes.to_frame().to_html(), encoding="utf-8")
    return {"missing_pictures": 0}


def refresh_report(collection: Collection) -> None:
    with replacing(collection.report_path) as partial:
        write_report(Answers(collection), partial)
