"""How often a suggested name is right: python -m benchmarks.names [--sets NAME...] [--list]

Each set is clustered with k given. A name is judged if its cluster is at least 80% of one class.
It is right if WordNet (see `scripts.wordnet`) has it as that class, a synonym or a direct parent.
"""

import argparse
import re

import numpy as np
import pandas as pd

from benchmarks.sets import embedded, set_file
from benchmarks.tables import markdown
from covey import Clusterer
from covey.ops.curation.meanings import meanings_of
from covey.ops.curation.naming import suggest_names
from covey.ops.images.entries import distinct
from covey.ops.images.sources import open_source
from scripts.wordnet import Synset, senses, synsets

# How many images of each.
EVERYDAY = {"cifar10-test": 1000, "imagenette": 1000, "imagewoof": 1000, "caltech101": 3000}
EVERYDAY |= dict.fromkeys(("grocery", "fashion_products", "pacs", "weather"), 600)
SPECIAL = dict.fromkeys(("aerial", "butterflies", "documents", "monkeys", "playing_cards"), 600)
WORDLESS = dict.fromkeys(("blood_cells", "magnetic_tile", "plankton"), 600) | {
    "steel-defects": 1000
}
GROUPS = {"Everyday": EVERYDAY, "Special": SPECIAL, "Without everyday words": WORDLESS}
LEAST_PURITY = 0.8


def named_clusters(name: str, first: int) -> pd.DataFrame:
    labelled = embedded(name, first)
    labels = distinct(open_source(set_file(name)).scan("label"))["label"][:first].unique()
    clusters = Clusterer(labelled.n_classes).fit_predict(labelled.vectors)
    names = suggest_names(meanings_of(labelled.vectors, clusters))
    counts = pd.crosstab(clusters, np.asarray(labels)[labelled.classes])
    table = pd.DataFrame({"set": name, "class": counts.idxmax(axis=1)})
    table["pure"] = counts.max(axis=1) >= LEAST_PURITY * counts.sum(axis=1)
    table["name"] = [names.get(cluster) for cluster in table.index]
    table["right"] = [is_right(names.get(i), label) for i, label in table["class"].items()]
    return table


def is_right(name: str | None, label: str) -> bool:
    if name is None:
        return False
    meant = _senses_of(label)
    allowed = meant | {synsets()[parent] for sense in meant for parent in sense.parents}
    return bool(_spellings(name) & _spellings(label) or _senses_of(name) & allowed)


def _senses_of(text: str) -> set[Synset]:
    return {sense for word in _spellings(text) for sense in senses().get(word, [])}


def _spellings(text: str) -> set[str]:
    """Labels come as Passion-Fruit, sea_horse and Handbags."""
    forms = {text.lower(), *(re.sub(r"[ _-]+", gap, text.lower()) for gap in (" ", "-", ""))}
    return forms | {form.removesuffix(plural) for form in forms for plural in ("s", "es")}


def summary(table: pd.DataFrame) -> dict[str, float]:
    pure = table[table["pure"]]
    return {
        "Clusters": len(table),
        "Named": table["name"].count(),
        "Pure": len(pure),
        "Pure and named": pure["name"].count(),
        "Pure and right": pure["right"].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=[*EVERYDAY, *SPECIAL, *WORDLESS])
    parser.add_argument("--list", action="store_true", help="show each name that is not right")
    options, rows = parser.parse_args(), {}
    for group, sets in GROUPS.items():
        tables = {name: named_clusters(name, sets[name]) for name in sets if name in options.sets}
        if tables:
            whole = pd.concat(tables.values())
            rows |= {name: summary(table) for name, table in {**tables, group: whole}.items()}
            if options.list:
                missed = whole[whole["pure"] & ~whole["right"]]
                print(missed[["set", "class", "name"]].to_string(index=False))
    print(markdown(pd.DataFrame(rows).T.rename_axis("Set"), 0))


if __name__ == "__main__":
    main()
