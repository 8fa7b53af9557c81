"""New images placed by the published model. Earlier ones keep their answers."""

import shutil
from dataclasses import replace

import pandas as pd

from covey.ops.curation.meanings import Meanings
from covey.ops.curation.model import PublishedModel
from covey.ops.curation.teacher import Teaching
from covey.ops.stages.handles import Candidate, Images, Snapshot
from covey.ops.stages.store import Store, Work, stage
from covey.ops.stages.tables import save_assignments
from covey.ops.store.outputs import Facts


def place_images(store: Store, previous: Snapshot, images: Images) -> Candidate:
    version = previous.answers.version
    if images.fingerprint == version.stages[Images.folder]:
        placed = Candidate.of(store.collection, version)
    else:
        placed = store.once(place, previous, images)
    model = previous.answers.model_version
    news = {"model_version": model.number, "model": model.stages[Candidate.folder]}
    return replace(placed, news=news | {"placed_into": version.number})


@stage(Candidate, version=3)
def place(work: Work, previous: Snapshot, images: Images) -> Facts:
    answers = previous.answers
    known = answers.found[answers.found["reason"].isna()]
    members, count = PublishedModel.untaught(answers).members_for(
        images.source, images.table(), known
    )
    shutil.copyfile(answers.output.file("clusters.parquet"), work.folder / "clusters.parquet")

    def meanings_of(clusters: pd.Series) -> Meanings:
        """Placed images are like their clusters, so these keep their meanings and names."""
        return {one: answers.meanings[one] for one in set(clusters) & answers.meanings.keys()}

    teaching = Teaching(answers.teacher, members, answers.decisions)
    return {
        "separation": answers.output.facts.get("separation"),
        "placed": count,
        "corrections": len(answers.log),
        **save_assignments(work.folder, images, teaching, meanings_of, answers.own_vocabulary),
    }
