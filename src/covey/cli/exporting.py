"""`covey export`."""

from typing import Any

from covey.cli.printing import say, warn
from covey.curator import Curator
from covey.ops.wording import counted


def export_command(name: str, out: str, **options: Any) -> None:
    exported = Curator(name).export(out, **options)
    table = exported.table
    if exported.missing:
        path, reason = next(iter(exported.missing.items()))
        files = counted(len(exported.missing), "file")
        warn(f"Left out {files} that changed since the last run, such as {path}: {reason}.")
    if exported.unclustered:
        say(f"Left out {counted(exported.unclustered, 'unknown or unreadable file')}.")
    if "exported_as" in table:
        folders = counted(table["cluster"].nunique(), "folder")
        say(f"Wrote {counted(len(table), 'image')} in {folders} to {exported.path}")
    else:
        say(f"Wrote {counted(len(table), 'row')} to {exported.path}")
