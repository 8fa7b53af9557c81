"""Threads for work that releases the interpreter lock: hashing, decoding and inference."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager

from joblib import cpu_count
from threadpoolctl import ThreadpoolController, threadpool_limits

SMALL_WORK = 500_000


def in_threads[Item, Answer](
    work: Callable[[Item], Answer], items: Iterable[Item], waiting: int | None = None
) -> Iterator[Answer]:
    """Like `map`, with a thread for each core, reading only a little ahead of the caller.

    Work that is mostly `waiting` gets that many threads instead.
    """
    threads = waiting or cpu_count()  # Unlike os.cpu_count, it respects a container's quota.
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > (2 if waiting else 16) * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def threads_for(rows: int, n_clusters: int) -> AbstractContextManager[object]:
    """One thread for small clustering work. Its thousands of tiny steps gain little from more,
    and each would wait for a thread that another program has pushed off its core."""
    return threadpool_limits(1 if rows * n_clusters <= SMALL_WORK else None)


def serial_blas() -> AbstractContextManager[object]:
    """For scikit-learn's k-means, whose own threads each call BLAS. It would see to this itself,
    but mistakes FAISS's copy of OpenBLAS for SciPy's, which then warns on every call."""
    return _threaded_blas().limit(limits=1)


@functools.cache
def _threaded_blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Only libraries that are loaded are found.

    return ThreadpoolController().select(threading_layer="pthreads")
