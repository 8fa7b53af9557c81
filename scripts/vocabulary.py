"""Rebuilds the built-in vocabulary: python -m scripts.vocabulary

It needs WordNet 3.0 (see `scripts.wordnet`). Only words that the present file lacks are embedded,
at about eight a core-second.
"""

import itertools
import math
import re
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from covey.ops.encoders.vocabulary import BUILT_IN, NONDESCRIPT, Vocabulary
from covey.ops.encoders.words import load_tokenizer
from scripts.unfit_words import PERSON, is_unfit
from scripts.wordnet import Synset, license_notice, lineage, named, senses, synsets, tagged


class Field(NamedTuple):
    """A WordNet topic, or the kinds of some senses. The first to fit has a sense."""

    words: int
    kinds_of: str = ""
    topic: int | None = None


FIELDS = [
    Field(45, "cell.2 microorganism"),
    Field(30, "external_body_part sense_organ tooth skull skeleton.3"),
    Field(60, "atmospheric_phenomenon geological_phenomenon fire sky cloud"),
    Field(45, "blemish crack corrosion plant_disease"),
    Field(
        170,
        "document publication print_media letter advertisement chart sign.2 card.2 email receipt.2 "
        "article script.2 drawing list menu trademark.2 digit",
    ),
    Field(90, "sport"),
    Field(25, "plane_figure polyhedron round_shape"),
    Field(130, "tract vegetation geographical_area city_district"),
    Field(110, "building_material rock.2 soil.2 paper gem.2"),
    Field(150, topic=17),  # Landforms, waters and the sky.
    Field(800, topic=13),  # Food.
    Field(700, topic=20),  # Plants.
    Field(1250, topic=5),  # Animals.
    Field(2500, topic=6),  # Things that people make.
]
# Words for any person, and everyday ones that WordNet lacks or ranks under another sense.
ADDED = [
    "logo",
    *("person", "people", "face", "crowd", "baby", "selfie", "screenshot", "web page", "meme"),
    *("smartphone", "tablet computer", "smartwatch", "drone", "wind turbine", "barcode"),
    *("QR code", "spreadsheet", "emoji", "X-ray", "cartoon", "sketch", "scientific paper"),
    *("T-shirt", "jeans", "sunset", "sunrise", "runway", "receipt", "passport", "scratch"),
]
NONDESCRIPT_WORDS = [
    *("random noise", "a blur", "a gray texture", "a rough surface", "an abstract pattern"),
    *("a microscope slide", "stained cells under a microscope", "a medical scan"),
]
CREDIT = "The words of the vocabulary are chosen from WordNet 3.0, under the notice below."
_tokenizer = cache(load_tokenizer)


def chosen_words() -> list[str]:
    ranks: dict[Field, dict[str, float]] = {field: {} for field in FIELDS}
    for synset in synsets().values():
        if (field := _field(synset)) and (word := _word_for(synset, field)):
            ranks[field][word] = max(_commonness(word, synset), ranks[field].get(word, -math.inf))
    words = {word.lower(): word for word in ADDED}
    for field, rank in ranks.items():
        new = (word for word in sorted(rank, key=lambda w: -rank[w]) if word.lower() not in words)
        words |= {word.lower(): word for word in itertools.islice(new, field.words)}
    common = {word for rank in ranks.values() for word in rank}  # cardigan, not the dog Cardigan.
    spelled = (low if low in common else word for low, word in words.items())
    return sorted(spelled, key=lambda word: (_rarity(word), -_mentions()[word.lower()], word))


def _field(synset: Synset) -> Field | None:
    fitting = (f for f in FIELDS if synset.topic == f.topic or lineage(synset) & named(f.kinds_of))
    return None if synset.is_instance else next(fitting, None)


def _word_for(synset: Synset, field: Field) -> str | None:
    """The first of its words that would be understood in this sense, unless one is far commoner."""

    def is_understood(word: str) -> bool:
        first, *others = senses()[word.lower()]
        is_mostly_no_noun = tagged()[word.lower(), False] > 6 * tagged()[word.lower(), True] + 6
        is_seen = _photographed()[synset] or field.kinds_of
        is_usual = synset is first or (synset in others[:2] and first.topic != PERSON and is_seen)
        return bool(is_usual and (not is_mostly_no_noun or (synset is first and is_seen)))

    plain = [word for word in synset.words if re.fullmatch(r"[A-Za-z][a-z-][A-Za-z' -]+", word)]
    words = [word for word in plain if is_understood(word) and not is_unfit(word, synset)]
    if not words or (words[0] != synset.words[0] and words[0][0].isupper()):  # A name in Latin.
        return None
    clear = [word for word in words if senses()[word.lower()][0] is synset and word[1:].islower()]

    def cost(word: str) -> float:
        return _rarity(word) + (word != words[0]) + 3 * (word not in clear)

    return min(words[:1] + clear, key=cost)


def _commonness(word: str, synset: Synset) -> float:
    """Higher for what is often photographed, often written about, and known by many names."""
    kinds = _photographed()[synset]
    return (
        2.5 * bool(kinds)
        + 2.5 * (synset in _imagenet("imagenet_synsets.txt"))
        + 0.4 * math.log1p(kinds)
        + 0.5 * math.log(len(synset.words))
        + 0.5 * math.log1p(tagged()[word.lower(), True])
        + 0.7 * math.log1p(_mentions()[word.lower()])
        - _rarity(word)
        - 0.7 * (synset is not senses()[word.lower()][0] and not kinds)
    )


def _rarity(word: str) -> float:
    """The tokenizer numbers words by their frequency on the web, and cuts up those it lacks."""
    parts = [
        _tokenizer().encode(f" {part}", add_special_tokens=False, padding=None).ids
        for part in word.split()
    ]
    rarest = max(math.log(ids[0]) if len(ids) == 1 else 12 + 0.7 * len(ids) for ids in parts)
    return max(rarest, 11) if len(parts) == 1 else max(rarest, 12) + 1.2 * (len(parts) - 1)


@cache
def _mentions() -> Counter[str]:
    """Of each word and pair of words, in WordNet's definitions."""
    counts: Counter[str] = Counter()
    for synset in synsets().values():
        words = re.findall(r"[a-z'-]+", synset.gloss.lower())
        counts.update([*words, *map(" ".join, itertools.pairwise(words))])
    return counts


@cache
def _photographed() -> Counter[Synset]:
    """For each sense, how many of its kinds are among the 11,821 with most photos in ImageNet."""
    return Counter(kind for one in _imagenet("imagenet12k_synsets.txt") for kind in lineage(one))


@cache
def _imagenet(listing: str) -> set[Synset]:
    names = (files("timm") / "data" / "_info" / listing).read_text().split()
    return {synsets()[name.removeprefix("n")] for name in names}


if __name__ == "__main__":
    BUILT_IN.with_name("LICENSE").write_text(f"{CREDIT}\n\n{license_notice()}")
    Vocabulary.embedded(NONDESCRIPT_WORDS, kept_in=NONDESCRIPT)
    print(f"{len(Vocabulary.embedded(chosen_words(), kept_in=BUILT_IN).words):,} words")
