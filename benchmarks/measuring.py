"""Time and memory of a piece of work in this process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pandas as pd
import psutil


@dataclass
class Cost:
    start_mb: float
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_mb: float = 0.0


@contextmanager
def measured(pid: int | None = None) -> Iterator[Cost]:
    """The peak is of the resident memory of this process, or of `pid`, read 50 times a second."""
    done, process = threading.Event(), psutil.Process(pid)
    cost = Cost(process.memory_info().rss / 1e6)

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                cost.peak_mb = max(cost.peak_mb, process.memory_info().rss / 1e6)
            if done.wait(0.02):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    start, cpu_start = time.perf_counter(), time.process_time()
    try:
        yield cost
    finally:
        cost.seconds, cost.cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        done.set()
        watcher.join()


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)
