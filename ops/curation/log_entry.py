"""One correction, as the log stores it."""

from typing import Literal

from pydantic import BaseModel, Field

from covey.ops.store.versions import now
from covey.ops.wording import counted


class Check(BaseModel, frozen=True):
    """How things stood just before some images of a fair sample were answered."""

    model: int
    guesses: dict[str, str | None]  # By image id: its class, or "" in a cluster with no name.
    decided: float  # The share of all images that a person had placed,
    decided_by_class: dict[str, float]  # and of each class's.


class Correction(BaseModel, frozen=True):
    kind: Literal[
        "rename", "merge", "split", "move", "answer", "exclude", "include", "apart", "undo"
    ]
    created: str = Field(default_factory=now)
    cluster: int = -1  # The cluster that is named, or that receives images.
    sources: list[int] = []  # The clusters that a merge absorbs, a split divides or a move empties.
    name: str | None = None
    before: dict[str, int] = {}  # The id of each image that changed cluster, and where it was.
    staying: list[str] = []  # Some images that were in `cluster`, or stayed out of it in a split.
    confidences: dict[str, float] = {}  # What moved images had before, for an undo to restore.
    answers: dict[str, int] = {}  # Images that a person put in a class, or in none: -1.
    examples: dict[str, int] = {}  # Images that show a class which a person shaped as a whole.
    names: dict[int, str] = {}  # Of the classes that it speaks of.
    check: Check | None = None
    undoes: int | None = None  # A position in the log, from 0.
    is_redone: bool = False

    @property
    def changes_clusters(self) -> bool:
        """Those that covey found, that is. Classes are laid over them."""
        return self.kind in ("merge", "split") or (self.kind == "move" and not self.answers)

    def __str__(self) -> str:
        sources, images = ", ".join(map(str, self.sources)), counted(len(self.before), "image")
        match self.kind:
            case "rename":
                return f"named cluster {self.cluster} '{self.name}'"
            case "merge":
                return f"merged {sources} into cluster {self.cluster}"
            case "split":
                return f"split cluster {self.cluster} off {sources} ({len(self.before)} images)"
            case "move":
                return f"moved {len(self.before)} image(s) to cluster {self.cluster}"
            case "answer" if len(given := set(self.answers.values())) == 1:
                (cluster,) = given
                name = "none of these" if cluster < 0 else f"'{self.names[cluster]}'"
                return f"answered {name} for {images}"
            case "answer":
                return f"answered {images}"
            case "exclude" | "include":
                return f"{self.kind}d {images}"
            case "apart":
                return f"marked clusters {self.cluster} and {sources} as different"
        return "undid a correction"
