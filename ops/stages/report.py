"""Stage 9: the gallery of the published version."""

import shutil
from pathlib import Path

from covey.ops.curation.answers import Answers
from covey.ops.report.page import report_lock, write_report
from covey.ops.stages.run import Run
from covey.ops.store.files import replacing
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 2


def build(run: Run) -> Output:
    run.neighborhoods.clear()  # No later stage needs one, and the map loads the vectors again.
    with report_lock(run.collection):
        return _build(run, Answers(run.collection))


def _build(run: Run, answers: Answers) -> Output:
    run.inputs["assignments"] = answers.output

    def make(folder: Path) -> Facts:
        return write_report(answers, folder / "report.html")

    key = [CODE_VERSION, answers.version.number, answers.output.fingerprint, len(answers.log)]
    output = run.build("report", key, make)
    with replacing(run.collection.report_path) as partial:
        shutil.copyfile(output.path / "report.html", partial)
    run.news["report"] = str(run.collection.report_path)
    return output
