"""Boxes as COCO, YOLO and Pascal VOC files give them."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from covey.ops.errors import InputError, first_line
from covey.ops.images.folder import is_hidden
from covey.ops.images.names import composed, plain_path

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "labels.txt", "obj.names", "classes.names", "_darknet.labels")
MAX_FILE_BYTES = 2**31
MOST_SHARE = 2  # Of an image's side. A box may reach over the edge, but past this it is in pixels.
NO_EDGES = (math.nan,) * 4
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class Box(NamedTuple):
    edges: tuple[float, ...]  # Left, top, right and bottom.
    name: str | None


@dataclass
class Annotated:
    """What one file says of one image."""

    names: list[str]  # What the image may be called, the likeliest first.
    group: tuple[str, ...]  # Where this is said. A group's images are likely to share a folder.
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, float] | None = None  # Of the picture that the boxes were drawn on.
    in_shares: bool = False  # Of the width and the height, and not in pixels.
    fault: str | None = None
    file: Path | None = None  # If it speaks of many images.


def annotation_files(path: Path) -> list[Path]:
    """All that may hold boxes or their names."""
    if not path.exists():
        raise InputError(f"--boxes {path} does not exist. Give a COCO, YOLO or VOC file or folder.")
    if path.is_dir():
        return _files_under(path)
    if path.suffix.lower() in YAML_SUFFIXES:
        return [path, *(file for folder in _label_folders(path) for file in _files_under(folder))]
    return [path]


def read_annotations(path: Path) -> list[Annotated]:
    files = defaultdict(list)
    for file in annotation_files(path):
        files[file.suffix.lower()].append(file)
    is_yolo = path.is_file() and path.suffix.lower() in YAML_SUFFIXES
    readings = [] if is_yolo else [_voc(files[".xml"]), _coco(files[".json"], path.is_file())]
    for reading in (*readings, _yolo(files[".txt"], path)):
        found = list(reading)
        if any(annotated.boxes for annotated in found):
            return _with_units(found)
    raise InputError(f"{path} has no boxes in the COCO, YOLO or Pascal VOC format. Check --boxes.")


def _with_units(found: list[Annotated]) -> list[Annotated]:
    """Converters often leave shares where pixels belong, or pixels where shares do."""

    def has_pixels(annotated: Annotated) -> bool:
        spans = (box.edges[at + 2] - box.edges[at] for box in annotated.boxes for at in (0, 1))
        return any(span > MOST_SHARE for span in spans)

    edges = (edge for annotated in found for box in annotated.boxes for edge in box.edges)
    are_shares = not any(edge > MOST_SHARE for edge in edges)
    for annotated in found:
        if annotated.in_shares and has_pixels(annotated):
            annotated.fault = "its YOLO boxes are in pixels, not in shares of the image's size"
        annotated.in_shares |= are_shares
    return found


def _files_under(root: Path) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        wanted = (name for name in names if name.lower().endswith((".xml", ".json", ".txt")))
        found += [Path(folder, name) for name in wanted if name[0] != "."]
    return sorted(filter(Path.is_file, found))


def _contents(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file} ({error.strerror}). Check --boxes.") from error


def _text(file: Path) -> str:
    contents = _contents(file)
    return contents.decode(json.detect_encoding(contents), "replace")


def _name(value: object) -> str | None:
    return None if value is None else composed(str(value)).strip() or None


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    try:
        size = float(width), float(height)
    except TypeError, ValueError:
        return None
    return size if all(0 < side < math.inf for side in size) else None


def _coco(files: list[Path], is_named: bool) -> Iterator[Annotated]:
    for file in files:
        text = _text(file)
        if not is_named and '"annotations"' not in text and "coco" not in file.name.lower():
            continue
        try:
            yield from _coco_images(json.loads(text), file)
        except (*MALFORMED, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise InputError(f"{file} is not a COCO file ({cause}). Export it again.") from error


def _coco_images(data: Any, file: Path) -> list[Annotated]:
    names = {str(kind["id"]): kind["name"] for kind in data.get("categories") or []}
    images = {}
    for image in data["images"]:
        name = PurePosixPath(
            plain_path(image.get("coco_url") if "file_name" not in image else image["file_name"])
        )
        group = (*file.parent.parts, file.stem, *name.parent.parts)
        size = _size(image.get("width"), image.get("height"))
        images[str(image["id"])] = Annotated([str(name)], group, size=size, file=file)
    for entry in data.get("annotations") or []:
        if "bbox" in entry:
            key, kind = str(entry["image_id"]), entry.get("category_id")
            if key not in images:
                raise ValueError(f"a box is on image {key}, which it does not list")
            images[key].boxes.append(
                Box(_coco_edges(entry["bbox"]), _name(names.get(str(kind), kind)))
            )
    return list(images.values())


def _coco_edges(bbox: Any) -> tuple[float, ...]:
    try:
        left, top, width, height = map(float, bbox)
    except TypeError, ValueError:
        return NO_EDGES
    return left, top, left + width, top + height


def _voc(files: list[Path]) -> Iterator[Annotated]:
    for file in files:
        # Renaming a pair of files leaves the old name inside, so the file's own comes first.
        annotated = Annotated([f"{file.stem}.*"], file.parent.parts)
        try:
            root = ElementTree.fromstring(_contents(file))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            annotated.fault = f"{file.name} is damaged: {first_line(error)}"
            yield annotated
            continue
        if root.tag == "annotation":
            if stated := plain_path(root.findtext("filename", "")).strip("."):
                # If it is not renamed, its ending tells the photo from a mask of the same stem.
                is_same = PurePosixPath(stated).stem == composed(file.stem)
                annotated.names = [stated] if is_same else [*annotated.names, stated]
            annotated.size = _size(root.findtext("size/width"), root.findtext("size/height"))
            annotated.boxes = [
                Box(_voc_edges(entry), _name(entry.findtext("name")))
                for entry in root.findall("object")
            ]
            yield annotated


def _voc_edges(entry: ElementTree.Element) -> tuple[float, ...]:
    texts = (entry.findtext(f"bndbox/{edge}", "") for edge in ("xmin", "ymin", "xmax", "ymax"))
    try:
        return tuple(float(text.replace(",", ".")) for text in texts)
    except ValueError:
        return NO_EDGES


def _yolo(files: list[Path], named: Path) -> Iterator[Annotated]:
    given = _data_file(named) if named.suffix.lower() in YAML_SUFFIXES else None
    by_folder: dict[Path, dict[str, Any]] = {}
    for file in files:
        if file.name.lower() in NAME_LISTS:
            continue
        if file.parent not in by_folder:
            by_folder[file.parent] = given or _data_near(file.parent)
        data = by_folder[file.parent]
        annotated = Annotated([f"{file.stem}.*"], file.parent.parts, in_shares=True)
        annotated.boxes = [
            _yolo_box(line.split(), data["names"], "kpt_shape" in data)
            for line in _text(file).splitlines()
            if line.strip()
        ]
        if annotated.boxes and all(box.edges is NO_EDGES for box in annotated.boxes):
            annotated.boxes, annotated.fault = [], f"{file.name} is not in YOLO's format"
        yield annotated


def _yolo_box(words: list[str], names: dict[int, Any], has_keypoints: bool) -> Box:
    """A line has a center and a size, and perhaps more, or else the corners of an outline."""
    try:
        kind, *values = (float(word.replace(",", ".")) for word in words)
        name = _name(names.get(int(kind), int(kind)))
        # A tracker adds a confidence and an id, which would pass for a third corner.
        is_tracked = len(values) == 6 and values[-1] >= 1 and values[-1].is_integer()
        if len(values) >= 6 and len(values) % 2 == 0 and not (has_keypoints or is_tracked):
            xs, ys = values[::2], values[1::2]
            return Box((min(xs), min(ys), max(xs), max(ys)), name)
        x, y, width, height = values[:4]
    except ValueError, OverflowError:
        return Box(NO_EDGES, None)
    return Box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), name)


def _data_file(file: Path) -> dict[str, Any]:
    try:
        # Every value as text: YAML would make False of the class `no`, and 8 of `010`.
        data = yaml.load(_text(file), yaml.BaseLoader)
        names = data["names"]
        listed = names.items() if isinstance(names, dict) else enumerate(names)
        return {**data, "names": {int(number): name for number, name in listed}}
    except (*MALFORMED, yaml.YAMLError) as error:
        raise InputError(f"{file} is not a YOLO data file with `names`. Correct it.") from error


def _data_near(labels: Path) -> dict[str, Any]:
    """Class names lie beside the labels, or up to two folders above, as for `labels/train`."""
    for folder in (labels, *labels.parents[:2]):
        for file in filter(Path.is_file, (folder / name for name in NAME_LISTS)):
            return {"names": dict(enumerate(_text(file).strip().splitlines()))}
        for file in sorted(folder.glob("*.y*ml")):
            try:
                return _data_file(file)
            except InputError:
                continue
    return {"names": {}}


def _label_folders(data_file: Path) -> list[Path]:
    """Each split's `images` has its `labels`. Paths in these files are often another machine's."""
    data, folders = _data_file(data_file), []
    root = data_file.parent / str(data.get("path", ""))
    for split in ("train", "val", "test"):
        entry = data.get(split) or []
        for images in entry if isinstance(entry, list) else [entry]:
            # The last `images` is the one to replace.
            above, found, below = f"{root / plain_path(str(images))}/".rpartition("/images/")
            if found and (labels := Path(above, "labels", below)).is_dir():
                folders.append(labels.resolve())
    return list(dict.fromkeys(folders)) or [root if root.is_dir() else data_file.parent]
