import weakref
from threading import Barrier, Lock, get_ident

import pytest

from xgen_core import threads
from xgen_core.threads import map_in_threads


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 4)


@pytest.mark.parametrize("n_jobs", [1, 2, 4])
def test_nested_calls_keep_their_order_and_one_budget_even_behind_a_lock(n_jobs):
    used, lock = set(), Lock()

    def inner(number):
        used.add(get_ident())
        return -number

    def outer(count):
        used.add(get_ident())
        with lock:
            return map_in_threads(inner, range(count))

    assert map_in_threads(outer, range(20), n_jobs) == [[-it for it in range(count)] for count in range(20)]
    assert len(used) <= n_jobs


def test_idle_threads_help_a_nested_call():
    together = Barrier(3, timeout=30)
    [places] = map_in_threads(lambda _: map_in_threads(lambda _: together.wait(), range(3)), [0])
    assert sorted(places) == [0, 1, 2]


def test_a_nested_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda _: map_in_threads(lambda it: 1 / it, [2, 1, 0, 3]), range(4))


def test_a_busy_pool_lets_go_of_finished_work():
    class Large:
        def work(self, item):
            return item

    def outer(_):
        large = Large()
        alive = weakref.ref(large)
        map_in_threads(large.work, range(3), 1)
        del large
        return alive()

    assert map_in_threads(outer, [0], 1) == [None]
