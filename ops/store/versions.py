"""The record of one published answer."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from covey.ops.settings import Settings


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Version(BaseModel, frozen=True):
    number: int
    created: str = Field(default_factory=now)
    # `placed` and `held_back` versions give new images to the model of version `model`.
    outcome: Literal["clustered", "placed", "held_back"]
    model: int
    settings: Settings
    stages: dict[str, str]  # The fingerprint of each stage's output.
    corrections: int  # How many entries of the corrections log its tables already reflect.
    made_by: dict[str, str]
    previous: int | None = None  # The version that was published before, and how this one differs.
    changes: dict[str, Any] = {}
    summary: str = ""
