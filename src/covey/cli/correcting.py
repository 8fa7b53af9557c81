"""The commands that correct a clustering."""

from covey.cli.printing import say
from covey.curator import Curator
from covey.ops.curation.log_entry import Correction


def rename_command(name: str, cluster: str, text: str) -> None:
    _confirm(Curator(name).rename(cluster, text))


def merge_command(name: str, clusters: list[str]) -> None:
    _confirm(Curator(name).merge(*clusters))


def split_command(name: str, cluster: str) -> None:
    _confirm(Curator(name).split(cluster))


def move_command(name: str, paths: list[str], to: str) -> None:
    _confirm(Curator(name).move(paths, to=to))


def exclude_command(name: str, paths: list[str]) -> None:
    _confirm(Curator(name).exclude(paths))


def include_command(name: str, paths: list[str]) -> None:
    _confirm(Curator(name).include(paths))


def redo_command(name: str) -> None:
    say(f"Brought back: {Curator(name).redo()}.")


def undo_command(name: str) -> None:
    say(f"Took back: {Curator(name).undo()}.")


def _confirm(correction: Correction) -> None:
    text = str(correction)
    say(f"{text[0].upper()}{text[1:]}.")
