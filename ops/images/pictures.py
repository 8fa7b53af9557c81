"""Decoding many images of a source at once."""

from collections.abc import Callable, Iterable, Iterator

from covey.ops.images.entries import Reader
from covey.ops.images.limits import NO_MEMORY, Unreadable
from covey.ops.parallel import in_threads


def read_each[Picture](
    readers: Iterable[tuple[str, Reader]],
    convert: Callable[[bytes], Picture],
    failures: dict[str, str],
    *,
    threaded: bool = True,
) -> Iterator[tuple[str, Picture]]:
    """Convert images on all cores. One that cannot be read only adds its reason to `failures`."""

    def attempt(item: tuple[str, Reader]) -> tuple[str, Picture | Unreadable]:
        image_id, read = item
        try:
            return image_id, convert(read())
        except Unreadable as error:  # A new one, since its traceback holds on to the pixels.
            return image_id, Unreadable(str(error))
        except MemoryError:
            return image_id, Unreadable(NO_MEMORY)

    for image_id, picture in in_threads(attempt, readers) if threaded else map(attempt, readers):
        if isinstance(picture, Unreadable):
            failures[image_id] = str(picture)
        else:
            yield image_id, picture
