"""Object storage, through fsspec. Each library finds its own credentials, pages and retries."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from covey.ops.errors import Fault, InputError
from covey.ops.store.urls import without_credentials

AT_ONCE = 32  # Requests. Most of the time of each is waiting.
READ_AHEAD = (2**16, 2**23)  # In bytes: after a jump, and at most.
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az"}
NOT_STORAGE = ("http", "https", "file", "local")


class Unreachable(Fault):
    """Storage refused or did not answer, which says nothing about what it holds."""


class Uninstalled(InputError):
    """The package for a kind of storage is missing."""


class Stored(NamedTuple):
    url: str
    size: int
    stamp: str  # Changes whenever the object does.


def checked_url(url: str) -> str:
    """In its usual spelling, if covey can use it. Nothing is asked of the network."""
    if (shown := without_credentials(url)) != url or "***" in url.partition("?")[2]:
        raise InputError(
            f"{shown} has a credential in it, which covey would store. "
            "Leave it out, and give it through the storage's usual environment variables."
        )
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme in NOT_STORAGE or scheme not in fsspec.available_protocols() or not rest.strip("/"):
        raise InputError(f"Cannot use {url}. Give a path, or a bucket as s3://, gs:// or az://.")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        hint = f"In covey's folder, run: pip install '.[{EXTRAS.get(scheme)}]'"
        hint = hint if scheme in EXTRAS else str(error)
        raise Uninstalled(f"{scheme}:// needs another package. {hint}") from error
    return f"{scheme}://{rest.rstrip('/')}"


def listing(url: str, depth: int | None = None) -> list[Stored]:
    """The objects under `url`, or the one that it names."""

    def find(system: Any, path: str) -> list[Stored]:
        # fsspec's own walk, which `find` uses otherwise, passes over a folder that is refused.
        is_flat = depth is None and url.partition("://")[0] in EXTRAS
        found = system.find(path, detail=True) if is_flat else dict(_walk(system, path, depth))
        return [
            _stored(url + name.removeprefix(path), info)
            for name, info in found.items()
            if not name.endswith("/") and info.get("type") != "directory"
        ]

    return _ask(url, "list", find) or []


def look_up(url: str) -> Stored | None:
    """None if its bucket has no such object."""
    info = _ask(url, "reach", lambda system, path: system.info(path))
    return _stored(url, info) if info and info["type"] == "file" else None


def fetch(url: str, start: int | None = None, end: int | None = None) -> bytes:
    data = _ask(url, "read", lambda system, path: system.cat_file(path, start=start, end=end))
    if data is None:
        raise FileNotFoundError(0, "no such object")
    return data


def download(url: str, file: Path) -> None:
    _ask(url, "read", lambda system, path: system.get_file(path, str(file)))


def upload(file: Path, url: str) -> None:
    if not _ask(url, "write", lambda system, path: [system.put_file(str(file), path)]):
        raise Unreachable(f"Cannot write {url}: its folder does not exist.")


class RemoteFile(io.RawIOBase):
    """An object as a seekable file. It asks for more at a time while it is read in order."""

    def __init__(self, url: str, size: int | None = None) -> None:
        if size is None:
            if (stored := look_up(url)) is None:
                raise FileNotFoundError(0, "no such object")
            size = stored.size
        self._url, self._size, self._position = url, size, 0
        self._start, self._held, self._ahead = 0, b"", READ_AHEAD[0]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := (0, self._position, self._size)[whence] + offset) < 0:
            raise OSError(0, "a position before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if end <= start:
            return b""
        held_end = self._start + len(self._held)
        if start < self._start or end > held_end:
            in_order = self._start <= start <= held_end + self._ahead
            self._ahead = min(4 * self._ahead, READ_AHEAD[1]) if in_order else READ_AHEAD[0]
            kept = self._held[start - self._start :] if in_order else b""
            until = min(max(end, start + self._ahead), self._size)
            self._start, self._held = start, kept + fetch(self._url, start + len(kept), until)
        data = self._held[start - self._start : end - self._start]
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _walk(system: Any, path: str, depth: int | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for info in system.ls(path, detail=True):
        if info["type"] != "directory":
            yield info["name"], info
        elif depth != 1 and (folder := info["name"].rstrip("/")) != path:
            yield from _walk(system, folder, depth and depth - 1)


def _ask[Answer](url: str, verb: str, request: Callable[[Any, str], Answer]) -> Answer | None:
    """None if the bucket is there and the object is not."""
    url = str(url)
    scheme, _, rest = url.partition("://")
    try:
        kind = fsspec.get_filesystem_class(scheme)
        system = kind(**kind._get_kwargs_from_urls(url), **_options(scheme))
        try:
            return request(system, kind._strip_protocol(url))
        except FileNotFoundError:
            system.info(kind._strip_protocol(f"{scheme}://{rest.partition('/')[0]}"))
            return None
    except MemoryError:
        raise
    except FileNotFoundError:
        cause = "there is no such bucket. Check its name and the endpoint"
    except PermissionError:
        cause = "access was refused. Check the credentials and what they allow"
    except Exception as error:
        cause = f"{type(error).__name__}. Check the network and the credentials, and try again"
    # Out here, and without the library's words: those can quote a signed request.
    raise Unreachable(f"Cannot {verb} {url}: {cause}.")


def _options(scheme: str) -> dict[str, Any]:
    options: dict[str, Any] = {"use_listings_cache": False}  # A daemon must see arrivals.
    if EXTRAS.get(scheme) == "s3":
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": AT_ONCE, **own}
        options["max_concurrency"] = 1  # Or each read would first ask for the size.
    return options


def _stored(url: str, info: dict[str, Any]) -> Stored:
    marks = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "created")
    mark = next((str(info[name]).strip('"') for name in marks if info.get(name)), "")
    # An object appears whole, so its stamp ends in a time long past.
    return Stored(url, int(info["size"]), f"{info['size']}:{mark}:0")
