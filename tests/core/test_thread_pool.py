import contextlib
import functools
import queue
import threading

from pipebee.core.parallel import ThreadPool


def test_queued_jobs_start_by_order_and_then_by_arrival():
    release, ran = threading.Event(), queue.SimpleQueue()
    with contextlib.closing(ThreadPool(1)) as pool:
        pool.submit(release.wait)
        for name, order in [("last", 2), ("first", 1), ("second", 1)]:
            pool.submit(functools.partial(ran.put, name), order)
        release.set()
        assert [ran.get(timeout=30) for _ in range(3)] == ["first", "second", "last"]


def test_as_many_jobs_as_threads_run_at_once():
    everyone = threading.Barrier(4, timeout=30)
    with contextlib.closing(ThreadPool(3)) as pool:
        for _ in range(3):
            pool.submit(everyone.wait)
        everyone.wait()


def test_closing_drops_the_queued_jobs_and_ends_the_threads():
    release, ran = threading.Event(), queue.SimpleQueue()
    pool = ThreadPool(1)
    pool.submit(lambda: (ran.put(threading.current_thread()), release.wait()))
    pool.submit(lambda: ran.put("dropped"))
    thread = ran.get(timeout=30)
    pool.close()
    release.set()
    thread.join(30)
    assert not thread.is_alive()
    assert ran.empty()
