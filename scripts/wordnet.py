"""Reading WordNet 3.0's database files, as Debian's wordnet-base installs them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FOLDER = Path("/usr/share/wordnet")


@dataclass(frozen=True, eq=False)
class Synset:
    offset: str
    topic: int  # Its lexicographer file, such as 5 for animals.
    words: list[str]
    parents: list[str]
    usages: list[str]
    is_instance: bool
    gloss: str


@cache
def synsets() -> dict[str, Synset]:
    """The nouns, by offset."""
    found = {}
    for line in _lines("data.noun"):
        head, _, gloss = line.partition(" | ")
        offset, topic, _, count, *rest = head.split()
        end = 2 * int(count, 16)
        links = list(zip(rest[end + 1 :: 4], rest[end + 2 :: 4], strict=True))
        found[offset] = Synset(
            offset,
            int(topic),
            [word.replace("_", " ") for word in rest[:end:2]],
            [to for kind, to in links if kind in ("@", "@i")],
            [to for kind, to in links if kind == ";u"],
            any(kind == "@i" for kind, _ in links),
            gloss.partition('"')[0].strip(),
        )
    return found


@cache
def senses() -> dict[str, list[Synset]]:
    """By noun in lower case, the most usual first."""
    rows = (line.split() for line in _lines("index.noun"))
    return {
        row[0].replace("_", " "): [synsets()[offset] for offset in row[-int(row[2]) :]]
        for row in rows
    }


@cache
def lineage(synset: Synset) -> frozenset[Synset]:
    """Itself, and all that it is a kind of."""
    return frozenset([synset]).union(*(lineage(synsets()[parent]) for parent in synset.parents))


@cache
def named(names: str) -> set[Synset]:
    """From text such as `cell.2 body_part`: a noun, and the number of its sense if not 1."""
    parts = (name.partition(".") for name in names.split())
    return {senses()[word.replace("_", " ")][int(number or 1) - 1] for word, _, number in parts}


@cache
def tagged() -> Counter[tuple[str, bool]]:
    """How often WordNet's tagged texts use each word as a noun (True), and as anything else."""
    counts: Counter[tuple[str, bool]] = Counter()
    for key, _, count in map(str.split, _lines("cntlist.rev")):
        word, _, kind = key.partition("%")
        counts[word.replace("_", " "), kind[0] == "1"] += int(count)
    return counts


def license_notice() -> str:
    lines = re.findall(r"^  \d+ (.*?) *$", (FOLDER / "data.noun").read_text(), re.MULTILINE)
    return "\n".join(lines) + "\n"


def _lines(name: str) -> list[str]:
    return [line for line in (FOLDER / name).read_text().splitlines() if line[0] != " "]
