"""A user's classes: names with commas between, a file with one on each line, or YAML."""

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from covey.ops.word_list import LONGEST_WORD, lines_of

MOST_CLASSES, MOST_PHRASES = 1000, 5000
YAML_SUFFIXES = (".yaml", ".yml", ".json")
HOW = "give names with commas between, a file with one on each line, or YAML like 'name: phrase'"


def class_list(given: Any) -> dict[str, list[str]] | None:
    """By name, the phrases that describe each class, if any. Empty text stands for no classes."""
    if given is None or given == "":
        return None
    if isinstance(given, str | os.PathLike):
        given = _from_text(given)
    if isinstance(given, list | tuple):
        given = {_text(name): [] for name in given if _text(name)}
    if not isinstance(given, Mapping) or not given:
        raise ValueError(HOW)
    classes = {_text(name): _phrases(phrases) for name, phrases in given.items()}
    if "" in classes or len(classes) < len(given):
        raise ValueError("each class needs a name of its own")
    if len(classes) > MOST_CLASSES or sum(map(len, classes.values())) > MOST_PHRASES:
        raise ValueError(f"give up to {MOST_CLASSES:,} classes and {MOST_PHRASES:,} phrases")
    return classes


def loosely(name: str) -> str:
    """A spreadsheet capitalizes what is typed, and people leave spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _from_text(given: str | os.PathLike[str]) -> Any:
    text = os.fspath(given)
    path = Path(os.path.expanduser(text))
    is_yaml = path.suffix.lower() in YAML_SUFFIXES
    names_a_file = is_yaml or path.suffix.lower() in (".txt", ".csv") or os.sep in text
    if isinstance(given, str) and not os.path.isfile(path) and ("," in text or not names_a_file):
        return text.split(",")
    lines = lines_of(path)
    try:
        # As nodes, in which `no` and `007` stay text, and a repeated name shows.
        node = yaml.compose("\n".join(lines).expandtabs(2), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        if not is_yaml:
            return lines
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"it has bad YAML on line {line}: {error.problem}") from error
    is_structured = isinstance(node, yaml.MappingNode) or (
        is_yaml and isinstance(node, yaml.SequenceNode)
    )
    return as_written(node) if is_structured else lines


def as_written(node: Any, depth: int = 0) -> Any:
    """A YAML node's text, in lists and one mapping."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode) and depth < 2:
        return [as_written(item, depth + 1) for item in node.value]
    if depth or not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise ValueError(HOW)
    mapping = {}
    for key, value in node.value:
        if key.value in mapping:
            raise ValueError(f"{key.value} is given again on line {key.start_mark.line + 1}")
        mapping[key.value] = as_written(value, depth + 1)
    return mapping


def _phrases(given: Any) -> list[str]:
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return list(dict.fromkeys(filter(None, map(_text, listed))))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not text; put it in quotes")
    if len(value) > LONGEST_WORD:
        raise ValueError(f"a name or phrase may have up to {LONGEST_WORD} characters")
    return " ".join(value.encode("utf-8", "replace").decode().split())
