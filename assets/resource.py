"""The resource that a run is configured by: changes to its collection's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

import dagster as dg
from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from covey.assets.run import CollectionRun
from covey.ops.settings import Settings

RUN_FLAGS = {
    "retrain": "Train the encoder again, and cluster without preferring the published version.",
    "allow_shrink": "Confirm that most of the source's images were removed on purpose.",
}


def _optional(kind: Any, description: str) -> tuple[Any, Any]:
    # Dagster would fill in a plain default, even None, over the collection's stored setting.
    return kind | None, Field(default_factory=lambda: None, description=description)


def _config_field(info: FieldInfo) -> tuple[Any, Any]:
    kinds = [kind for kind in get_args(info.annotation) if kind is not type(None)]
    description = info.description or ""
    if get_origin(info.annotation) is Literal:
        kind: Any = str
        description += f" One of: {', '.join(kinds)}."
    elif len(kinds) == 2 or get_origin(next(iter(kinds), None)) is dict:
        # A number or auto, the options of methods, or classes in any of their forms.
        kind = Any
    else:
        kind = kinds[0] if kinds else info.annotation
    if not info.is_required() and info.default is not None:
        description += f" At first, and for null: {info.default}."
    return _optional(kind, description)


_FIELDS: dict[str, Any] = {
    **{name: _config_field(info) for name, info in sorted(Settings.model_fields.items())},
    **{name: _optional(bool, text) for name, text in RUN_FLAGS.items()},
}
_Config: Any = create_model("CollectionConfig", __base__=dg.ConfigurableResource, **_FIELDS)


class CollectionResource(_Config):
    """Settings for the collection that the partition names. Those left out stay as stored."""

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[CollectionRun]:
        changes = dict(context.resource_config)  # Unlike the fields, it tells null from left out.
        flags = {name: bool(changes.pop(name, None)) for name in RUN_FLAGS}
        with CollectionRun.opened(context, changes, **flags) as run:
            yield run
