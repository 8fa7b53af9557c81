"""Folders that are written once, under a fingerprint of everything that shaped them."""

import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from covey.ops.store.files import Damaged, file_digest, partial_name, read_json, seal, write_json

if TYPE_CHECKING:
    import pandas as pd

Facts = dict[str, Any]
MANIFEST = "manifest.json"
REMEDY = "Run the collection again to make it anew, or roll back to another version."


@dataclass(frozen=True)
class Output:
    """A sealed folder. `facts` describe its contents; `made_by` names the runs that wrote it."""

    path: Path
    facts: Facts
    made_by: dict[str, str]
    files: dict[str, str]
    reused: bool = True

    @classmethod
    def open(cls, path: Path, *, reused: bool = True) -> Self:
        try:
            return cls(path, **read_json(path / MANIFEST), reused=reused)
        except (Damaged, TypeError) as error:
            raise Damaged(path, REMEDY) from error

    @property
    def stage(self) -> str:
        return self.path.parent.name

    @property
    def fingerprint(self) -> str:
        return self.path.name

    def file(self, name: str) -> Path:
        """Checked against its digest, so that damage cannot pass for an answer."""
        path = self.path / name
        if not path.exists() or file_digest(path) != self.files[name]:
            raise Damaged(path, REMEDY)
        return path

    def table(self, name: str | None = None) -> pd.DataFrame:
        """The stage's main table, or another of its tables by name."""
        import pandas as pd

        return pd.read_parquet(self.file(f"{name or self.stage}.parquet"))


def save_table(table: pd.DataFrame, path: Path) -> None:
    """Hashes are most of every table, and zstd halves them."""
    table.to_parquet(path, compression="zstd")


def is_whole(path: Path) -> bool:
    try:
        output = Output.open(path)
        for name in output.files:
            output.file(name)
    except Damaged:
        return False
    return True


def build_once(
    path: Path, make: Callable[[Path], Facts], made_by: dict[str, str] | None = None
) -> Output:
    """Reuse the folder at `path`, or have `make` fill it. The caller holds a lock on it."""
    if is_whole(path):
        return Output.open(path)
    partial = partial_name(path)
    partial.mkdir(parents=True)
    try:
        facts = make(partial)
        files, usual_mode = {}, stat.S_IFREG | partial.stat().st_mode & 0o666
        for file in sorted(partial.rglob("*")):
            if file.is_file():
                seal(file, usual_mode)
                files[file.relative_to(partial).as_posix()] = file_digest(file)
        write_json(partial / MANIFEST, {"facts": facts, "made_by": made_by or {}, "files": files})
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return Output.open(path, reused=False)
