"""Results in the form that the docs hold them."""

import pandas as pd


def markdown(table: pd.DataFrame, decimals: int) -> str:
    rows = [[str(table.index.name or ""), *table.columns], ["---", *["--:"] * table.shape[1]]]
    for name, values in table.iterrows():
        rows.append([str(name), *(f"{value:.{decimals}f}" for value in values)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
