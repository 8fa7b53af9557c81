"""`covey audit`."""

from covey.cli.printing import say, warn
from covey.curator import Curator
from covey.ops.export.earlier import require_earlier_table
from covey.ops.export.tables import table_target, write_table
from covey.ops.wording import counted


def audit_command(name: str, out: str) -> None:
    curator = Curator(name)
    target = table_target(out, curator.settings.source)
    require_earlier_table(target)
    table = curator.audit()
    write_table(table, target)
    version = curator.collection.require_published()
    if version.model != version.number:
        warn(
            f"Images placed since version {version.model} were checked only for exact copies. "
            f"`covey run --name {name}` finds their near-copies."
        )
    labels = counted(int(table["label"].count()), "label")
    say(f"Probably wrong: {table['is_suspect'].sum():,} of {labels}.")
    say(f"Copies of an image in an earlier split: {table['leaks_from'].count():,}.")
    say(f"Wrote {counted(len(table), 'row')} to {target}")
