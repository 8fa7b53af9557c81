"""What the page says about the runs: warnings, scores, versions and corrections."""

from typing import Any

from covey.ops.curation.answers import Answers
from covey.ops.curation.corrections import Correction
from covey.ops.doubt import DOUBTFUL, are_doubtful
from covey.ops.report.scores import PLOT_FILE, score_rows
from covey.ops.report.thumbnails import data_url
from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.outputs import Output
from covey.ops.store.versions import Version

Json = dict[str, Any]


def notices(answers: Answers) -> list[str]:
    clusters, classifier = (
        answers.collection.output(answers.version, stage).facts
        for stage in ("clusters", "classifier")
    )
    said = []
    if not clusters["has_structure"]:
        said.append("No structure found: these images fall into groups no better than noise does.")
    elif are_doubtful(answers.output.facts):
        said.append(DOUBTFUL.format(**answers.output.facts))
    if answers.output.facts.get("words_say_little") and not answers.decisions.answers:
        said.append("The encoder cannot tell these classes from their words. Teach it a few.")
    if classifier["rejected"]:
        said.append(f"Retraining {classifier['rejected']}, so the first clusters were kept.")
    if answers.version.outcome == "held_back":
        said.append(
            "The new clustering was held back. "
            f"The model of version {answers.version.model} stays and has placed the new images. "
            f"To publish it anyway: covey run --name {answers.collection.name} --retrain"
        )
    return said


def scores(answers: Answers) -> list[Json]:
    return score_rows(_evaluation(answers).facts)


def _evaluation(answers: Answers) -> Output:
    """In format 1, scores are among the facts of the assignments."""
    stage = "evaluation" if "evaluation" in answers.version.stages else "assignments"
    return answers.collection.output(answers.version, stage)


def separations(answers: Answers, published: dict[int, float]) -> dict[int, float]:
    """By cluster, but for those merged or split since they were measured."""
    measured = dict(published)
    log, seen = answers.log, answers.model_version.corrections
    in_force = log.in_force()
    since = [entry for position, entry in in_force.items() if position >= seen]
    undone = [entry.undoes for entry in log.entries[seen:] if entry.undoes is not None]
    for entry in since + [log.entries[position] for position in undone if position < seen]:
        if entry.kind in ("merge", "split"):
            for cluster in (entry.cluster, *entry.sources):
                measured.pop(cluster, None)
    return measured


def history(answers: Answers) -> Json:
    confusion = _evaluation(answers).path / PLOT_FILE
    versions = answers.collection.recent_versions(len(answers.collection.state.versions))
    corrections = list(answers.log.in_force().values())
    return {
        "versions": [_version(answers, version) for version in versions[::-1]],
        "corrections": [correction(entry) for entry in corrections[::-1]],
        "settings": {"source": answers.version.settings.source}
        | answers.version.settings.shaping(),
        "confusion": data_url(confusion.read_bytes(), "png") if confusion.exists() else None,
    }


def correction(entry: Correction) -> Json:
    return {"created": entry.created, "text": str(entry)}


def _version(answers: Answers, version: Version) -> Json:
    facts = answers.collection.output(version, "assignments").facts
    run_id = version.made_by.get("dagster_run")
    return {
        **version.model_dump(include={"number", "created", "outcome", "summary"}),
        **{name: facts.get(name) for name in ("rows", "clusters", "separation")},
        "run": run_id and dagster_run_url(run_id),
    }
