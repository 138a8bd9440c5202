"""The thread pool, and a parallel map over it that keeps input order in bounded memory."""

import functools
import heapq
import itertools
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


class _MapItem(Generic[T, R]):
    __slots__ = ("item", "results", "size", "unfinished")

    def __init__(self, item: T, size: int) -> None:
        self.item = item
        self.size = size
        self.results: list[R] = []
        self.unfinished = threading.Lock()  # held until the work is done; an Event costs much more to make
        self.unfinished.acquire()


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


class ThreadPool:
    """Up to `size` threads, started on demand, that run the job with the lowest `order` first.

    Unlike those of `concurrent.futures`, the threads are daemons, so a blocked job never delays an exit.
    A job must catch its own exceptions. `close` drops the jobs that have not started, and does not wait.
    If `ulimit -v` leaves room for no thread, one is started anyway, unless jobs `may_run_inline` in `submit`.
    """

    def __init__(self, size: int, *, may_run_inline: bool = False) -> None:
        self._size, self._may_run_inline = size, may_run_inline
        self._queued: list[tuple[int, int, Callable[[], object]]] = []  # a heap
        self._arrivals = itertools.count()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # one for each queued job
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._closed = False

    def submit(self, job: Callable[[], object], order: int = 0) -> None:
        """Queue `job`, from any thread. Jobs of equal `order` start in the order of their arrival."""
        with self._lock:
            if self._closed:
                return
            if self._threads < min(self._size, self._unfinished + 1):
                has_room = _threads_left().acquire(blocking=False)
                if has_room or not (self._threads or self._may_run_inline):
                    threading.Thread(target=self._serve, args=[has_room], daemon=True).start()
                    self._threads += 1
            if self._threads:
                heapq.heappush(self._queued, (order, next(self._arrivals), job))
                self._unfinished += 1
                self._wakeups.put(None)
                return
        job()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._queued.clear()
        for _ in range(self._threads):
            self._wakeups.put(None)

    def _serve(self, is_counted: bool) -> None:
        while True:
            self._wakeups.get()
            with self._lock:
                if self._closed:
                    break
                job = heapq.heappop(self._queued)[2]
            job()
            del job  # an idle thread must not keep the job's data alive
            with self._lock:
                self._unfinished -= 1
        if is_counted:
            _threads_left().release()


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
    pending: deque[_MapItem[T, R]] = deque()
    pool = ThreadPool(workers, may_run_inline=True)
    halt = threading.Event()
    errors: list[BaseException] = []
    held_bytes = taken = 0

    def do(job: _MapItem[T, R]) -> None:
        try:
            if not halt.is_set():
                job.results.append(work(job.item))
        except BaseException as error:
            errors.append(error)
            halt.set()
        job.unfinished.release()

    def take() -> list[R]:
        nonlocal held_bytes, taken
        results: list[R] = []
        with pending[0].unfinished:  # wait for it
            pass
        while pending and not pending[0].unfinished.locked():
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
                    pending.append(_MapItem(item, size(item)))
                    held_bytes += pending[-1].size
                    pool.submit(functools.partial(do, pending[-1]))
                while pending and (not pending[0].unfinished.locked() or is_full()):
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
        pool.close()
