"""The gallery of the published version."""

import shutil
from dataclasses import replace

from covey.ops.report.page import report_lock, write_report
from covey.ops.stages.handles import Evaluation, Report, Snapshot
from covey.ops.stages.neighbors import forget_neighborhood
from covey.ops.stages.store import Store, Work, stage
from covey.ops.store.files import replacing
from covey.ops.store.outputs import Facts

REPORT_FILE = "report.html"


def show(store: Store, published: Snapshot, evaluation: Evaluation | None) -> Report:
    """Of the collection as it is now, since a person may have corrected it a moment ago."""
    collection = published.collection
    forget_neighborhood()  # No later stage needs it, and the map loads the vectors again.
    with report_lock(collection):
        report = store.once(draw, Snapshot.now(collection), evaluation)
        with replacing(collection.report_path) as partial:
            shutil.copyfile(report.path / REPORT_FILE, partial)
    for other in report.path.parent.iterdir():  # They are large, and show photos that may be gone.
        if other != report.path:
            shutil.rmtree(other)
    return replace(report, news={"report": str(collection.report_path)})


@stage(Report, version=5)
def draw(work: Work, published: Snapshot, evaluation: Evaluation | None) -> Facts:
    """The page finds the `evaluation` through the version."""
    answers = published.answers
    facts = write_report(answers, work.folder / REPORT_FILE, previews_in=work.folder)
    return {**facts, "images": answers.version.stages["images"]}
