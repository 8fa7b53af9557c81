"""The command that compares methods."""

from pathlib import Path
from typing import Any

import pandas as pd

from covey.cli.printing import print_table, say, warn
from covey.comparison import compare
from covey.ops.errors import InputError
from covey.ops.export.earlier import require_earlier_plot, require_earlier_table
from covey.ops.export.tables import require_writable, table_target, write_table
from covey.ops.report.comparison import plot_comparison
from covey.ops.store.collection import Collection

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def compare_command(
    name: str, out: str | None = None, plot: str | None = None, **options: Any
) -> None:
    collection = Collection.existing(name)
    source = collection.require_published().settings.source
    target = table_target(out, source) if out else None
    if target:
        require_earlier_table(target)
    picture = _plot_target(plot) if plot else collection.path / "comparison.png"
    if "methods" in options:
        options["methods"] = " ".join(options["methods"]).replace(",", " ").split()
    comparison = compare(name, **options)
    figures = comparison.table.drop(columns=["quality", "failure"])
    titles = [title.upper() if len(title) == 3 else title for title in figures]
    rows = [
        [method, f"{seconds:.1f}", *("-" if pd.isna(value) else f"{value:.3f}" for value in rest)]
        for method, seconds, *rest in figures.itertuples()
    ]
    print_table([["method", *titles], *rows])
    for failure in comparison.table["failure"].dropna():
        warn(failure)
    plot_comparison(picture, figures, comparison.agreement)
    if target:
        table = comparison.table.join(comparison.agreement.add_prefix("agreement_with_"))
        write_table(table.astype({"failure": "str"}).reset_index(), target)
        say(f"Table: {target}")
    say(f"Plot: {picture}")


def _plot_target(plot: str) -> Path:
    path = Path(plot).expanduser().resolve()
    if path.suffix.lower() not in PLOT_SUFFIXES or path.is_dir():
        raise InputError(f"Cannot draw the plot in {plot}. Name a .png, .svg or .pdf file.")
    require_writable(path)
    require_earlier_plot(path)
    return path
