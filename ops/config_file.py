"""Settings from a YAML or JSON file."""

import codecs
import glob
import os
from pathlib import Path
from typing import Any

import yaml

from covey.ops.class_list import as_written
from covey.ops.errors import InputError, first_line
from covey.ops.settings import refuse_unknown

MERGE_TAG = "tag:yaml.org,2002:merge"
TEXT_TAG = "tag:yaml.org,2002:str"
NOT_TEXT_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "timestamp")}
# YAML would make 202401 of the folder 2024_01, and 7 of 007.
NAMING = ("source", "labels", "boxes")
FILES = ("source", "boxes", "vocabulary", "classes")


class _Loader(yaml.SafeLoader):
    """Forgives how a key is spelled, but not a second one: YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen, classes = set(), {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != MERGE_TAG:
                if (name := _setting_name(key.value)) in seen:
                    raise InputError(f"{name} is given again on line {key.start_mark.line + 1}")
                seen.add(name)
                if name in NAMING and value.tag in NOT_TEXT_TAGS:
                    value.tag = TEXT_TAG
                if name == "classes" and not isinstance(value, yaml.ScalarNode):
                    classes[name], value.value = as_written(value), []  # Its keys are no settings.
        values = super().construct_mapping(node, deep)
        return {_setting_name(str(key)): value for key, value in values.items()} | classes


def read_config(path: str | Path) -> dict[str, Any]:
    """A relative path starts at the file's folder."""
    try:
        contents = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        is_json = contents.lstrip().startswith(b"{")  # Which YAML reads, unless tabs indent it.
        values = yaml.load(contents.expandtabs() if is_json else contents, _Loader) or {}
    except (OSError, ValueError, yaml.YAMLError, InputError) as error:
        raise InputError(
            f"Cannot read the config file {path} ({_cause(error)}). Correct it."
        ) from error
    if not isinstance(values, dict):
        raise InputError(f"The config file {path} must hold lines like 'n_clusters: 10'.")
    refuse_unknown(values)
    for name in FILES:
        given = values.get(name)
        if not (given and isinstance(given, str)):
            continue
        beside = Path(path).parent / given
        matches = glob.iglob(given, root_dir=Path(path).parent, recursive=True)
        if os.path.exists(beside) or any(matches):
            values[name] = str(beside)
    return values


def _cause(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not (mark := error.problem_mark):
        return first_line(error)
    if "\xa0" in (mark.buffer or ""):  # It comes with text from a web page, and cannot be seen.
        return f"bad YAML on line {mark.line + 1}; the file has a no-break space"
    return f"bad YAML on line {mark.line + 1}: {error.problem}"


def _setting_name(key: str) -> str:
    name = "_".join(key.lower().replace("-", " ").split())
    return "n_clusters" if name == "k" else name
