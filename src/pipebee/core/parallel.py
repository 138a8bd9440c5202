"""Work in threads, results in order, memory bounded."""

import functools
import queue
import resource
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Generic, TypeVar

from pipebee.core import limits

T = TypeVar("T")
R = TypeVar("R")

_JOBS_PER_WORKER = 4  # room for the others to go on while one slow job holds up the output
_STACK_BYTES = 8 * limits.MIB
_M_ARENA_MAX = -8


class _Job(Generic[T, R]):
    __slots__ = ("done", "item", "results", "size")

    def __init__(self, item: T, size: int) -> None:
        self.item = item
        self.size = size
        self.results: list[R] = []
        self.done = threading.Event()


@functools.cache
def _threads_left() -> threading.Semaphore:
    """Under `ulimit -v`, threads must leave room for the work: each reserves a stack, and 64 MiB from glibc."""
    room = resource.getrlimit(resource.RLIMIT_AS)[0]
    if room == resource.RLIM_INFINITY:
        return threading.Semaphore(sys.maxsize)
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
    return threading.Semaphore(room // 4 // _STACK_BYTES)


def ordered_map(
    work: Callable[[T], R],
    items: Iterable[T | None],
    workers: int,
    *,
    size: Callable[[T], int] = lambda item: 0,
    cautious: bool = False,
) -> Generator[list[R], None, None]:
    """Yield the results of `work` in input order, as many at a time as are ready.

    `items` is read in the caller's thread, a bounded number and total `size` in bytes ahead. None
    among them is a pause, which is passed on as an empty list. After an exception, from `work` or from
    `items`, what was finished is yielded and then it is raised. `cautious` starts with one job and
    widens as results are taken, for a caller who may want only the first.
    """
    pending: deque[_Job[T, R]] = deque()
    todo: queue.SimpleQueue[_Job[T, R] | None] = queue.SimpleQueue()
    halt = threading.Event()
    errors: list[BaseException] = []
    threads = held_bytes = taken = 0

    def do(job: _Job[T, R]) -> None:
        try:
            if not halt.is_set():
                job.results.append(work(job.item))
        except BaseException as error:
            errors.append(error)
            halt.set()
        job.done.set()

    def serve() -> None:
        while (job := todo.get()) is not None:
            do(job)
        _threads_left().release()

    def take() -> list[R]:
        nonlocal held_bytes, taken
        results: list[R] = []
        pending[0].done.wait()
        while pending and pending[0].done.is_set():
            job = pending.popleft()
            held_bytes -= job.size
            taken += 1
            results += job.results
        return results

    def is_full() -> bool:
        window = min(workers * _JOBS_PER_WORKER, 1 + 3 * taken) if cautious else workers * _JOBS_PER_WORKER
        return len(pending) >= window or held_bytes > limits.WINDOW_BYTES

    try:
        try:
            for item in items:
                if item is not None:
                    pending.append(_Job(item, size(item)))
                    held_bytes += pending[-1].size
                    if threads < min(workers, len(pending)) and _threads_left().acquire(blocking=False):
                        threading.Thread(target=serve, daemon=True).start()
                        threads += 1
                    (todo.put if threads else do)(pending[-1])
                while pending and (pending[0].done.is_set() or is_full()):
                    yield take()
                if halt.is_set():
                    break
                if item is None:
                    yield []
        except Exception as error:
            errors.append(error)
        while pending:
            yield take()
        if errors:
            raise errors[0]
    finally:
        halt.set()
        for _ in range(threads):
            todo.put(None)
