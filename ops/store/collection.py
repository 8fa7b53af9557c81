"""One collection's folder: its settings, stage outputs, versions and locks."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from covey.ops.errors import InputError
from covey.ops.settings import Settings
from covey.ops.store.files import Damaged, fingerprint, read_json, read_record, write_json
from covey.ops.store.home import home, lock
from covey.ops.store.outputs import Output
from covey.ops.store.urls import is_url
from covey.ops.store.versions import Version

VALID_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
DROPPED = ".dropped"


def default_name(source: str) -> str:
    """A slug of the source's name, or a hash of it where its script has no Latin spelling."""
    path = Path(source)
    while not path.exists() and re.search(r"[*?\[]", path.name):  # A pattern has its folder's.
        path = path.parent
    is_file = path.is_file() or (is_url(source) and path.suffix[1:].isalpha())
    name = path.stem.removesuffix(".tar") if is_file else path.name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^a-z0-9_]+", "-", plain.lower())[:100].strip("-_")
    return slug or f"images-{fingerprint(name)[:8]}"


class State(BaseModel, extra="forbid"):
    """All that changes in a collection, but for its settings and its log of corrections."""

    published: int | None = None
    versions: list[int] = []
    last_version: int = 0
    next_cluster_id: int = 0
    last_ids: dict[str, Any] = {}
    corrections: int = 0  # So that the loss of the log's last entry shows.
    schedule_from: str | None = None
    class_ids: dict[str, int] = {}  # Of every class in words that it has had.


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
        self.claim_path = self.path / "running.json"
        self.tables = self.path / "tables"  # Those that programs gave as its source.
        self.scratch = self.path / "scratch"
        # A run holds the first from start to end. The second guards quick edits, during runs too.
        self.run_lock = FileLock(home() / "locks" / f"{name}.run", thread_local=False)
        self.edit_lock = lock(f"{name}.edit")

    @classmethod
    def all(cls) -> list[Collection]:
        """Passing over a folder that covey did not name, such as a file manager's copy."""
        names = sorted(path.parent.name for path in home().glob("collections/*/settings.json"))
        return [cls(name) for name in names if re.fullmatch(VALID_NAME, name)]

    @classmethod
    def existing(cls, name: str) -> Collection:
        collection = cls(name)
        if collection.settings is None:
            raise InputError(f"There is no collection {name!r}. `covey list` shows their names.")
        return collection

    @property
    def settings(self) -> Settings | None:
        path = self.path / "settings.json"
        return read_record(path, Settings) if path.exists() else None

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
    def claimant(self) -> str | None:
        """The Dagster run that holds the collection, or that died holding it."""
        with suppress(Damaged, AttributeError):
            return read_json(self.claim_path, {}).get("dagster")
        return None

    @property
    def state(self) -> State:
        path = self.path / "state.json"
        if not path.exists() and not (self.path / "versions").exists():
            return State()
        state = read_record(path, State)
        dropped = {mark.stem for mark in self.path.glob(f"versions/*{DROPPED}")}
        state.versions = [number for number in state.versions if str(number) not in dropped]
        return state

    @contextmanager
    def changing_state(self) -> Iterator[State]:
        with self.edit_lock:
            state = self.state
            yield state
            if state != self.state:
                self._store_state(state)

    def new_cluster_ids(self, count: int, purpose: str) -> list[int]:
        """Ids that were never used. Work that is redone for the same `purpose` gets the same."""
        with self.changing_state() as state:
            if state.last_ids.get("purpose") != [purpose, count]:
                state.last_ids = {"purpose": [purpose, count], "first": state.next_cluster_id}
                state.next_cluster_id += count
            return list(range(state.last_ids["first"], state.next_cluster_id))

    def stage_path(self, stage: str, stage_fingerprint: str) -> Path:
        return self.path / "stages" / stage / stage_fingerprint

    def output(self, version: Version, stage: str) -> Output:
        return Output.open(self.stage_path(stage, version.stages[stage]))

    def version_path(self, number: int) -> Path:
        return self.path / "versions" / f"{number}.json"

    def version(self, number: int) -> Version:
        if number not in self.state.versions:
            raise InputError(
                f"{self.name} has no version {number}. `covey history {self.name}` lists them."
            )
        return self._read_version(number)

    def versions(self) -> list[Version]:
        return list(map(self._read_version, self.state.versions))

    def recent_versions(self, count: int) -> list[Version]:
        """Those that open: damage to the past must not hide the present."""
        found = []
        for number in self.state.versions[-count:]:
            with suppress(Damaged):
                self.output(version := self._read_version(number), "assignments")
                found.append(version)
        return found

    @property
    def published(self) -> Version | None:
        number = self.state.published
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
            number = state.last_version + 1
            version = Version(number=number, model=model or number, **fields)
            self.store_version(version)
            state.versions = [*state.versions, number]
            state.published = state.last_version = number
        return version

    def store_version(self, version: Version) -> None:
        write_json(self.version_path(version.number), version.model_dump())

    def drop_version(self, number: int) -> None:
        """By a rename, which needs no free space. The caller holds the edit lock."""
        path = self.version_path(number)
        path.touch()
        path.rename(path.with_suffix(DROPPED))

    def forget_dropped_versions(self) -> None:
        with self.edit_lock:
            self._store_state(self.state)
            for mark in self.path.glob(f"versions/*{DROPPED}"):
                mark.unlink()

    def _read_version(self, number: int) -> Version:
        try:
            return read_record(self.version_path(number), Version)
        except Damaged as error:
            remedy = "Restore it, or roll back to another version and prune with --keep 0."
            raise Damaged(self.version_path(number), remedy) from error

    def _store_state(self, state: State) -> None:
        write_json(self.path / "state.json", state.model_dump())
