"""The commands that read a source: run, demo, embed and assign."""

import os
import time
from typing import Any

import pandas as pd

from covey import api
from covey.cli.printing import print_table, say, warn
from covey.ops.config_file import read_config
from covey.ops.doubt import shown_separation
from covey.ops.export.earlier import require_earlier_table
from covey.ops.export.tables import table_target, write_table
from covey.ops.export.uploads import Target
from covey.ops.images.datasets import DIGITS
from covey.ops.report.scores import score_rows
from covey.ops.settings import validated
from covey.ops.store.collection import Collection, default_name
from covey.ops.store.urls import is_url
from covey.ops.wording import counted, counts

MOST_SUGGESTIONS = 12


def run_command(out: str | None = None, **options: Any) -> None:
    started = time.monotonic()
    target = out and _run_target(out, options)
    result = api.run(**options)
    if target:
        write_table(result.assignments, target)
    _summarize(result, time.monotonic() - started)
    if target:
        say(f"Assignments: {target}")
    say(f"Report: {result.report}")


def demo_command(out: str | None = None) -> None:
    from covey.ops.stages.start import refuse_other_source

    refuse_other_source(Collection("demo"), DIGITS)
    settings = {"encoder": "simclr", "epochs": 40, "n_clusters": 10, "keep_orientation": True}
    # The set has about as many of each digit.
    run_command(out, source=DIGITS, name="demo", labels="label", sizes="equal", **settings)


def embed_command(out: str, **settings: Any) -> None:
    from covey.ops.distributed.machines import machine_for
    from covey.ops.export.embeddings import write_embeddings

    target = table_target(out, os.path.expanduser(settings["source"]), (".parquet",))
    require_earlier_table(target)
    checked = validated(settings)
    written, unreadable = write_embeddings(checked, target, machine_for(checked))
    if len(unreadable):
        path, reason = unreadable.iloc[0]
        warn(f"Left out {counted(len(unreadable), 'unreadable file')}, such as {path}: {reason}.")
    say(f"Wrote {counted(written, 'vector')} to {target}")


def assign_command(name: str, source: str, out: str, **reading: Any) -> None:
    from covey.curator import Curator

    curator = Curator(name)
    table_target(out, curator.settings.source)
    target = table_target(out, os.path.expanduser(source))
    require_earlier_table(target)
    table = curator.assign(source, **reading)
    write_table(table, target)
    say(f"{counts(table)}.")
    say(f"Assignments: {target}")


def _run_target(out: str, options: dict[str, Any]) -> Target:
    given = (read_config(options["config"]) if "config" in options else {}) | options
    source = given.get("source") and os.path.expanduser(str(given["source"]))
    name = given.get("name") or (
        source and default_name(source if is_url(source) else os.path.realpath(source))
    )
    stored = Collection(name).settings if name else None
    target = table_target(out, source or (stored.source if stored else None))
    labels = given.get("labels") or (stored and stored.labels)
    require_earlier_table(target, has_label_column=labels not in (None, "folders"))
    return target


def _summarize(result: api.Result, seconds: float) -> None:
    facts, table = result.stages["assignments"], result.assignments
    say(f"{result.summary} ({seconds:.0f} s).")
    copies, near = table["duplicate_of"].count(), table["near_duplicate_of"].count()
    passed_over = result.stages["images"]["passed_over"]
    is_measured = facts.get("separation") is not None
    notes = [f"Separation {shown_separation(facts)}" if is_measured else _class_sizes(table)]
    notes += [f"{copies:,} exact and {near:,} near copies"] if copies or near else []
    notes += [f"{count:,} {problem}" for problem, count in table["problem"].value_counts().items()]
    why = "hidden, not images or without a box" if "box" in table else "hidden or not images"
    notes += [f"passed over {passed_over:,} {why}"] if passed_over else []
    if videos := result.stages["images"]["passed_videos"]:
        notes += [f"--frames-every would take {counted(videos, 'video')}"]
    say("; ".join(notes) + ".")
    if facts["changes"]:
        say(f"Changes: {facts['changes']}.")
    _show_suggestions(table)
    rows = [
        [title, *(f"{score:.3f}" for score in scores)]
        for title, *scores in map(dict.values, score_rows(result.stages["evaluation"]))
    ]
    if rows:
        print_table([["", "ACC", "NMI", "ARI"], *rows], "  ")
    for warning in result.warnings:
        warn(warning)


def _class_sizes(table: pd.DataFrame) -> str:
    sizes = table["cluster_name"].value_counts()
    largest = [f"{name} {size:,}" for name, size in sizes.head(MOST_SUGGESTIONS).items()]
    return f"Classes: {', '.join(largest + ['...'] * (len(sizes) > len(largest))) or 'none'}"


def _show_suggestions(table: pd.DataFrame) -> None:
    """For the largest clusters that nobody has named."""
    sizes = table[table["cluster_name"].isna()].value_counts(["cluster", "suggested_name"])
    if len(sizes):
        more = len(sizes) - MOST_SUGGESTIONS
        say(f"Suggested names{f' (the report has {more:,} more)' if more > 0 else ''}:")
        largest = sizes.head(MOST_SUGGESTIONS).items()
        print_table(([id_, name, counted(size, "image")] for (id_, name), size in largest), "  ")
