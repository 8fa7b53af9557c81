"""Results that go to a bucket. Each is written here first, so that none arrives in part."""

import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from covey.ops.errors import InputError
from covey.ops.images.folder import EXPORT_MARKER
from covey.ops.parallel import in_threads
from covey.ops.store.files import replacing
from covey.ops.store.remote import AT_ONCE, checked_url, download, listing, look_up, upload


class Url(str):
    """What a target needs of a path."""

    def __new__(cls, url: str) -> Url:
        return super().__new__(cls, checked_url(url))

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.partition("://")[2].partition("/")[2])[1]

    def exists(self) -> bool:
        return look_up(self) is not None


type Target = Path | Url


@contextmanager
def writing(target: Target) -> Iterator[Path]:
    """A file to write, which becomes `target` if the block finishes."""
    if isinstance(target, Path):
        with replacing(target) as partial:
            yield partial
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (file := Path(folder, f"result{target.suffix}"))
        upload(file, target)


@contextmanager
def as_local(url: Target) -> Iterator[Path]:
    """A copy of an object, if there is one. An `InputError` about it names the object."""
    if isinstance(url, Path):
        yield url
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"result{url.suffix}")
        if url.exists():
            download(url, file)
        try:
            yield file
        except InputError as error:
            raise InputError(str(error).replace(str(file), url)) from None


@contextmanager
def new_prefix(url: Url) -> Iterator[Path]:
    """A folder to fill, which is then uploaded. The marker goes first, and the tables last."""
    if listing(url):
        raise InputError(f"{url} is not empty. Give --out a new prefix.")
    with tempfile.TemporaryDirectory() as name:
        yield (folder := Path(name))

        def send(file: Path) -> None:
            upload(file, f"{url}/{file.relative_to(folder).as_posix()}")

        send(folder / EXPORT_MARKER)
        list(in_threads(send, folder.glob("*/*"), AT_ONCE))
        for table in sorted(folder.glob("[!.]*"), reverse=True):
            if table.is_file():
                send(table)
