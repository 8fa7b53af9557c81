"""One collection's folder: its settings, stage outputs, versions and locks."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covey.ops.errors import InputError
from covey.ops.settings import Settings
from covey.ops.store.files import fingerprint, read_json, write_json
from covey.ops.store.home import home
from covey.ops.store.outputs import Output
from covey.ops.store.versions import Version

VALID_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"


def default_name(source: str) -> str:
    """A slug of the source's name, or a hash of it where its script has no Latin spelling."""
    name = Path(source).stem if Path(source).is_file() else Path(source).name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^a-z0-9_]+", "-", plain.lower())[:100].strip("-_")
    return slug or f"images-{fingerprint(name)[:8]}"


class Collection:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(VALID_NAME, name):
            raise InputError(
                f"{name!r} cannot name a collection. Use up to 100 letters, digits, "
                "dots, dashes and underscores, and start with a letter or digit."
            )
        self.name = name
        self.path = home() / "collections" / name
        self.report_path = self.path / "report.html"
        self.scratch = self.path / "scratch"
        # A run holds the first from start to end. The second guards quick edits, during runs too.
        self.run_lock = FileLock(home() / "locks" / f"{name}.run", thread_local=False)
        self.edit_lock = FileLock(home() / "locks" / f"{name}.edit")

    @classmethod
    def all(cls) -> list[Collection]:
        found = sorted(home().glob("collections/*/settings.json"))
        return [cls(path.parent.name) for path in found]

    @classmethod
    def existing(cls, name: str) -> Collection:
        collection = cls(name)
        if collection.settings is None:
            raise InputError(f"There is no collection {name!r}. `covey list` shows their names.")
        return collection

    @property
    def settings(self) -> Settings | None:
        stored = read_json(self.path / "settings.json")
        return None if stored is None else Settings(**stored)

    def store_settings(self, settings: Settings | None) -> None:
        if settings is None:
            (self.path / "settings.json").unlink(missing_ok=True)
        else:
            write_json(self.path / "settings.json", settings.model_dump())

    @property
    def is_running(self) -> bool:
        try:
            with FileLock(self.run_lock.lock_file, timeout=0):
                return False
        except Timeout:
            return True

    @property
    def state(self) -> dict[str, Any]:
        return read_json(self.path / "state.json", {})

    @contextmanager
    def changing_state(self) -> Iterator[dict[str, Any]]:
        with self.edit_lock:
            state = self.state
            yield state
            if state != self.state:
                write_json(self.path / "state.json", state)

    def new_cluster_ids(self, count: int, purpose: str) -> list[int]:
        """Ids that were never used. Work that is redone for the same `purpose` gets the same."""
        with self.changing_state() as state:
            if state.get("last_ids", {}).get("purpose") != [purpose, count]:
                first = state.get("next_cluster_id", 0)
                state["last_ids"] = {"purpose": [purpose, count], "first": first}
                state["next_cluster_id"] = first + count
            return list(range(state["last_ids"]["first"], state["next_cluster_id"]))

    @property
    def latest(self) -> dict[str, str]:
        """The fingerprints last built, in one unbroken line from `images` on."""
        try:
            return read_json(self.path / "latest.json", {})
        except ValueError:
            return {}

    @latest.setter
    def latest(self, stages: dict[str, str]) -> None:
        write_json(self.path / "latest.json", stages)

    def stage_path(self, stage: str, stage_fingerprint: str) -> Path:
        return self.path / "stages" / stage / stage_fingerprint

    def output(self, version: Version, stage: str) -> Output:
        return Output.open(self.stage_path(stage, version.stages[stage]))

    def version_path(self, number: int) -> Path:
        return self.path / "versions" / f"{number}.json"

    def version(self, number: int) -> Version:
        if number not in self.state.get("versions", []):
            raise InputError(
                f"{self.name} has no version {number}. `covey history {self.name}` lists them."
            )
        return Version(**read_json(self.version_path(number)))

    def versions(self) -> list[Version]:
        return [self.version(number) for number in self.state.get("versions", [])]

    @property
    def published(self) -> Version | None:
        number = self.state.get("published")
        return None if number is None else self.version(number)

    def require_published(self) -> Version:
        if (version := self.published) is None:
            raise InputError(
                f"{self.name} has no published version. Run `covey run --name {self.name}` first."
            )
        return version

    def publish(self, model: int | None, **fields: Any) -> Version:
        """Add a version. It exists, whole, from the one rename that rewrites the state."""
        with self.changing_state() as state:
            number = state.get("last_version", 0) + 1
            version = Version(number=number, model=model or number, **fields)
            write_json(self.version_path(number), version.model_dump())
            state["versions"] = [*state.get("versions", []), number]
            state["published"] = state["last_version"] = number
        return version
