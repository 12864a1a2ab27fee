"""The one thread budget. Work is spread over plain threads, each running GIL-free kernels or one-thread boosters."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None = None) -> int:
    """Threads to use, within CPU affinity and cgroup limits. `None` and -1 mean all, -2 all but one."""
    available: int = cpu_count()
    if not n_jobs:
        return available
    return max(1, available + 1 + n_jobs) if n_jobs < 0 else min(n_jobs, available)


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None) -> list[Result]:
    """Results in the order of `items`, so that nothing depends on the thread count."""
    pool = ThreadPoolExecutor(thread_count(n_jobs))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
