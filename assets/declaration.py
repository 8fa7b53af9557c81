"""From a typed function to a Dagster asset, under any key prefix."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, get_args

import dagster as dg

from covey.assets.checks import check_specs
from covey.assets.io_manager import IO_MANAGER, wanting
from covey.assets.partitions import collections
from covey.assets.step import Result, Step


@dataclass(frozen=True)
class Declared:
    """Dagster's own prefixing renames keys but not ops, which would clash with a team's."""

    function: Callable[..., Result]
    kinds: set[str]

    @property
    def name(self) -> str:
        return self.function.__name__

    def definition(self, prefix: Sequence[str] = ()) -> dg.AssetsDefinition:
        _, *inputs = inspect.signature(self.function).parameters.values()
        key = dg.AssetKey([*prefix, self.name])

        @dg.asset(
            key=key,
            ins={upstream.name: _edge(upstream, prefix) for upstream in inputs},
            kinds=self.kinds,
            description=inspect.getdoc(self.function),
            group_name="covey",
            partitions_def=collections,
            check_specs=check_specs(key),
            io_manager_key=IO_MANAGER,
            required_resource_keys={"collection"},
        )
        def materialize(context: dg.AssetExecutionContext, **loaded: Any) -> Iterator[Any]:
            in_order = [loaded[upstream.name] for upstream in inputs]
            yield Step(context).materialize(self.function, in_order)

        return materialize


def asset(*kinds: str) -> Callable[[Callable[..., Result]], Declared]:
    """For a function of a `Step` and then of other assets, by name and from upstream down."""
    return lambda function: Declared(function, set(kinds))


def _edge(upstream: inspect.Parameter, prefix: Sequence[str]) -> dg.AssetIn:
    kinds = get_args(upstream.annotation) or (upstream.annotation,)
    metadata = wanting(kinds[0], is_optional=NoneType in kinds)
    return dg.AssetIn(dg.AssetKey([*prefix, upstream.name]), metadata=metadata)
