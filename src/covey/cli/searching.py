"""`covey search`."""

from typing import Any

from covey.cli.printing import print_table, say
from covey.curator import Curator
from covey.ops.export.earlier import require_earlier_table
from covey.ops.export.tables import table_target, write_table
from covey.ops.wording import counted


def search_command(name: str, out: str | None = None, **query: Any) -> None:
    curator = Curator(name)
    target = None if out is None else table_target(out, curator.settings.source)
    if target:
        require_earlier_table(target)
    found = curator.search(**query)
    if target:
        write_table(found, target)
        say(f"Wrote {counted(len(found), 'result')} to {target}")
    else:
        shown = found[["score", *found.columns.drop("score")]].astype("str").fillna("")
        shown["score"] = found["score"].map("{:.3f}".format)
        print_table([list(shown.columns.str.upper()), *shown.to_numpy().tolist()])
