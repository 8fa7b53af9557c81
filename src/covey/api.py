"""`covey.run`: the same job that the Dagster UI and the schedule launch."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from covey.ops.config_file import read_config
from covey.ops.curation.answers import Answers
from covey.ops.curation.columns import with_columns
from covey.ops.errors import InputError
from covey.ops.images.kept_tables import keep_table
from covey.ops.images.sources import location_of, open_source
from covey.ops.settings import refuse_unknown
from covey.ops.stages.start import idle_settings, refuse_other_source, updated_settings
from covey.ops.store.collection import Collection, default_name
from covey.ops.wording import counts


@dataclass(frozen=True, repr=False)
class Result:
    name: str
    version: int
    assignments: pd.DataFrame  # One row for every source image.
    report: Path
    warnings: list[str]  # Settings that had no effect, and asset checks that failed.
    stages: dict[str, dict[str, Any]]  # Each stage's metadata, as Dagster shows it.
    dagster_run: str

    @property
    def summary(self) -> str:
        state = "" if self.stages["assignments"]["is_new_version"] else ", unchanged"
        return f"{self.name} version {self.version}{state}: {counts(self.assignments)}"

    def __repr__(self) -> str:
        return f"Result({self.name!r}, version {self.version}, {len(self.assignments)} images)"


def run(
    source: Any = None,
    n_clusters: int | str | None = None,
    *,
    name: str | None = None,
    config: str | os.PathLike[str] | None = None,
    retrain: bool = False,
    allow_shrink: bool = False,
    **settings: Any,
) -> Result:
    """Cluster `source` and publish the result as a version of the collection `name`.

    `source` is what `covey run` takes, or a DataFrame, a pyarrow table or a list of paths.
    `settings` are those of docs/reference.md, such as `encoder`, `preset`, `labels` and `seed`.
    They override the `config` file, which overrides what the collection has stored.
    Bad input raises `covey.InputError`.
    """
    refuse_unknown(settings)
    given = {"source": source, "n_clusters": n_clusters}
    changes = read_config(Path(config)) if config else {}
    changes |= settings | {key: value for key, value in given.items() if value is not None}
    if not isinstance(source, str | os.PathLike | None):
        name, changes["source"] = _kept(source, name, changes)
    collection = _collection(name, changes.get("source"))
    # Here as well as in the run, so that a slip is refused at once and leaves no record.
    updated = updated_settings(collection.settings, changes)
    checked, idle = updated.model_dump(include=set(changes)), idle_settings(updated, changes)
    if collection.is_running:
        print(f"Waiting for another run of {collection.name} to end.", file=sys.stderr)

    from covey.pipelines.launch import launch

    flags = {"retrain": retrain, "allow_shrink": allow_shrink}
    launched = launch(collection.name, {**checked, **flags}, owns_name=name is not None)
    version = collection.version(launched.facts["assignments"]["version"])
    answers = Answers(collection, version)
    if checked.get("vocabulary") and not answers.meanings:  # Only its vectors can tell.
        idle.append("vocabulary has no effect here. It counts with the default encoder.")
    return Result(
        collection.name,
        version.number,
        with_columns(answers.table, answers.images),
        collection.report_path,
        [*idle, *launched.warnings],
        launched.facts,
        launched.run_id,
    )


def _kept(table: Any, name: str | None, changes: dict[str, Any]) -> tuple[str, str]:
    """A table with settings that would be refused is not kept."""
    stored = Collection(name).settings if name else None
    return keep_table(
        table, name, lambda file: open_source(updated_settings(stored, changes | {"source": file}))
    )


def _collection(name: str | None, source: Any) -> Collection:
    if source is None and name is None:
        raise InputError("Give a source, or the --name of a collection to run again.")
    if name is not None:
        return Collection.existing(name) if source is None else Collection(name)
    location = location_of(str(source))
    collection = Collection(default_name(location))
    refuse_other_source(collection, location)
    return collection
