"""Threads for work that releases the interpreter lock: hashing, decoding and inference."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

SMALL_WORK = 500_000

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_threads(work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Like `map`, with a thread for each core, reading only a little ahead of the caller."""
    threads = cpu_count()  # Unlike os.cpu_count, it respects a container's quota.
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 16 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def threads_for(rows: int, n_clusters: int) -> AbstractContextManager[object]:
    """One thread for small clustering work. Its thousands of tiny steps gain little from more,
    and each would wait for a thread that another program has pushed off its core."""
    import sklearn  # noqa: F401  Only libraries that are loaded get the limit.

    return threadpool_limits(1 if rows * n_clusters <= SMALL_WORK else None)
