"""Which columns of a Parquet table hold its images, its vectors and its paths."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from covey.ops.errors import InputError
from covey.ops.images.columns import column_named, is_text, require_column
from covey.ops.images.decode import measure
from covey.ops.images.folder import is_named_as_image
from covey.ops.images.limits import Unreadable
from covey.ops.settings import SourceSettings

LEAST_DIMENSIONS = 16  # A shorter list, under another name than `embedding`, is a box or a place.


class Roles(NamedTuple):
    image: str | None = None
    embedding: str | None = None
    path: str | None = None


def find_roles(
    table: str,
    schema: pa.Schema,
    settings: SourceSettings,
    sample: Callable[[str], list[Any]],
    may_exist: Callable[[str], bool],
) -> Roles:
    """Flags come first, then the usual names, then types. `sample` gives a column's first cells."""

    def given(name: str | None, fits: Callable[[pa.DataType], bool], what: str) -> str | None:
        name = name and require_column(name, schema.names, table)
        if name and not fits(schema.field(name).type):
            raise InputError(f"The {name!r} column of {table} must hold {what}.")
        return name

    def of_type(fits: Callable[[pa.DataType], bool]) -> list[str]:
        return [field.name for field in schema if fits(field.type)]

    def only(names: list[str], role: str) -> str | None:
        if len(names) > 1:
            raise InputError(
                f"{table} has several {role} columns: {', '.join(names)}. "
                f"Choose one with --{role}-column."
            )
        return names[0] if names else None

    def path_columns() -> list[str]:
        return [name for name in of_type(is_text) if _mostly(is_named_as_image, sample(name))]

    def name_column() -> str | None:
        """Beside images or vectors a path is only a name, so doubt about it stops nothing."""
        return path or (names[0] if len(names := path_columns()) == 1 else None)

    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{table} has two columns of one name. Rename one.")
    if settings.image_column and settings.embedding_column:
        raise InputError("Give --image-column or --embedding-column, and '' for the other.")
    path = given(settings.path_column, lambda kind: not pa.types.is_nested(kind), "text")
    path = path or column_named("path", schema.names)
    image = given(settings.image_column, lambda kind: _is_bytes(kind) or is_text(kind), "images")
    if image:
        is_list = is_text(schema.field(image).type)
        return Roles(path=image) if is_list else Roles(image=image, path=path)
    usual = column_named("embedding", schema.names) if path else None
    if embedding := given(settings.embedding_column or usual, _is_numbers, "lists of numbers"):
        return Roles(embedding=embedding, path=name_column())
    images = of_type(_is_bytes)
    if usual := column_named("image", images):
        return Roles(image=usual, path=path)
    if len(images) > 1 or len(images) == 1 and not pa.types.is_struct(schema.field(images[0]).type):
        images = [name for name in images if any(map(_is_image, sample(name)))]
    if image := only(images, "image"):
        is_named = pa.types.is_struct(schema.field(image).type)
        return Roles(image=image, path=path if is_named else name_column())
    vectors = [
        name
        for name in of_type(_is_numbers)
        if name == column_named("embedding", schema.names) or _mostly(_is_vector, sample(name))
    ]
    if vectors and not (settings.path_column and any(map(may_exist, map(str, sample(path or ""))))):
        embedding, path = only(vectors, "embedding"), name_column()
        if path and any(map(may_exist, map(str, sample(path)))):
            raise InputError(
                f"{table} has both files and vectors. "
                f"Give --image-column {path} or --embedding-column {embedding}."
            )
        return Roles(embedding=embedding, path=path)
    if path := path or only(path_columns(), "path"):
        return Roles(path=path)
    raise InputError(
        f"{table} has no column of images, paths or vectors. Its columns are: "
        f"{', '.join(schema.names)}. Name one with --path-column or --image-column."
    )


def _is_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool({"bytes", "path"} & {field.name for field in kind})
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_numbers(kind: pa.DataType) -> bool:
    inner = getattr(kind, "value_type", pa.null()) if pa.types.is_nested(kind) else pa.null()
    return pa.types.is_floating(inner) or pa.types.is_integer(inner)


def _is_vector(cell: list[Any]) -> bool:
    return len(cell) >= LEAST_DIMENSIONS and isinstance(cell[0], float)


def _is_image(cell: Any) -> bool:
    if isinstance(cell, dict) and not cell.get("bytes"):
        return is_named_as_image(str(cell.get("path")))
    try:
        measure(io.BytesIO(cell["bytes"] if isinstance(cell, dict) else cell))
    except Unreadable:
        return False
    return True


def _mostly(fits: Callable[[Any], bool], cells: list[Any]) -> bool:
    return 2 * sum(map(fits, cells)) > len(cells)
