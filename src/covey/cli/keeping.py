"""The commands that inspect and manage collections and their versions."""

from covey.cli.printing import local_time, print_table, say, warn
from covey.ops.curation.schedules import next_run, set_schedule
from covey.ops.doubt import shown_separation
from covey.ops.store.addresses import dagster_run_url
from covey.ops.store.collection import Collection
from covey.ops.store.files import Damaged
from covey.ops.wording import counted


def list_command() -> None:
    rows: list[list[object]] = []
    for collection in Collection.all():
        try:
            rows.append([collection.name, *_listed(collection)])
        except (Damaged, OSError) as error:
            rows.append([collection.name, "damaged", *["-"] * 5])
            warn(error)
    if rows:
        print_table(
            [["NAME", "VERSION", "IMAGES", "CLUSTERS", "DATE", "SCHEDULE", "SOURCE"], *rows]
        )
    else:
        say("There are no collections yet. Try `covey run PHOTOS` or `covey demo`.")


def _listed(collection: Collection) -> list[object]:
    from covey.ops.curation.answers import Answers

    settings, version = collection.settings, collection.published
    assert settings
    published: list[object] = ["-"] * 4
    if version:
        answers = Answers(collection, version)
        counts = answers.output.facts["rows"], len(answers.cluster_ids)
        published = [version.number, *counts, local_time(version.created)]
    automation = ", ".join(filter(None, [settings.schedule, "watch" * settings.watch]))
    return [*published, automation or "-", settings.source]


def history_command(name: str) -> None:
    from covey.ops.curation.corrections import CorrectionLog

    collection = Collection.existing(name)
    published = collection.require_published()
    rows: list[list[object]] = [
        ["VERSION", "DATE", "HOW", "IMAGES", "CLUSTERS", "SEPARATION", "CHANGES"]
    ]
    for version in collection.versions():
        facts = collection.output(version, "assignments").facts
        number = f"{version.number}{' (published)' if version == published else ''}"
        how = version.outcome.replace("_", " ")
        counts = [facts["rows"], facts["clusters"], shown_separation(facts)]
        rows.append([number, local_time(version.created), how, *counts, version.summary])
    print_table(rows)
    if corrections := CorrectionLog(collection).in_force().values():
        say("Corrections in force:")
        print_table(([local_time(entry.created), entry] for entry in corrections), "  ")


def explain_command(name: str, path: str) -> None:
    from covey.assets.mlflow_client import run_url
    from covey.ops.curation.explanations import explain

    story = explain(Collection.existing(name), path)
    row = story.row
    answer = f"{row['status']}: {row['reason']}"
    if row["status"] == "clustered":
        names = (row["cluster_name"], ""), (row["suggested_name"], "suggested: ")
        title = next((f" ({kind}{name})" for name, kind in names if isinstance(name, str)), "")
        answer = f"cluster {row['cluster']}{title}, confidence {row['confidence']:.2f}"
    say(f"{row['path']}: {answer}")
    settings = ", ".join(
        f"{key}={value}" for key, value in story.version.settings.shaping().items()
    )
    made_by = story.version.made_by
    lineage = {
        "File hash": row["image_id"],
        "Copy of": row["duplicate_of"],
        "Near copy of": row["near_duplicate_of"],
        "Version": f"{story.version.number}, with the model of version {story.version.model}",
        "Settings": settings,
        "Encoder": f"{story.encoder.facts['architecture']} in {story.encoder.path}",
        "Checkpoint": str(story.checkpoint),
        "Dagster run": dagster_run_url(made_by["dagster_run"]),
        "MLflow run": run_url(made_by["mlflow_experiment"], made_by["mlflow_run"]),
    }
    print_table(([key, value] for key, value in lineage.items() if isinstance(value, str)), "  ")
    sections: dict[str, list[list[object]]] = {
        "Versions": [
            [number, "absent" if cluster is None else _cluster(cluster)]
            for number, cluster in story.clusters.items()
        ],
        "Corrections": [[local_time(entry.created), entry] for entry in story.corrections],
        "Neighbors (similarity)": [
            [f"{other.similarity:.2f}", _cluster(other.cluster), other.path]
            for other in story.neighbors.itertuples()
        ],
    }
    for title, rows in sections.items():
        say(f"{title}:{'' if rows else ' none'}")
        print_table(rows, "  ")


def rollback_command(name: str, version: int) -> None:
    from covey.curator import Curator

    Curator(name).rollback(version)
    say(f"Version {version} of {name} is published again, with its settings.")


def prune_command(name: str, keep: int = 3) -> None:
    from covey.curator import Curator

    pruned = Curator(name).prune(keep)
    say(f"Deleted {counted(len(pruned.versions), 'version')} and {pruned.megabytes:,.1f} MB.")


def delete_command(name: str) -> None:
    """Not through `Curator`, which needs a published version."""
    from covey.assets.deletion import delete
    from covey.pipelines.instance import open_instance

    with open_instance() as instance:
        deleted = delete(name, instance)
    say(f"Deleted {name}, and {deleted.megabytes:,.1f} MB with it.")
    if deleted.kept_models:
        kept = counted(deleted.kept_models, "version")
        warn(f"MLflow keeps {kept} of its model: another home's, or with an alias of your own.")


def schedule_command(name: str, cron: str | None = None, watch: bool | None = None) -> None:
    collection = Collection.existing(name)
    changes: dict[str, object] = {} if watch is None else {"watch": watch}
    if cron is not None:
        changes["schedule"] = None if cron.lower() == "off" else cron
    if changes:
        set_schedule(collection, **changes)
    settings, due = collection.settings, next_run(collection)
    assert settings
    if due:
        say(f"{name} is re-clustered on '{settings.schedule}', next at {local_time(due)}.")
    else:
        say(f"{name} has no schedule.")
    if settings.watch:
        say("New images are placed as they arrive.")
    if due or settings.watch:
        say("This needs the Dagster daemon, which `covey ui` starts.")


def _cluster(cluster: int) -> str:
    return f"cluster {cluster}" if cluster >= 0 else "not clustered"
