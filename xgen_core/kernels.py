"""How the hot loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compiled on first use and cached on disk. It releases the GIL, so that plain threads can share the work.

    numba's own parallel loops are avoided: they hang a process that forks afterwards, as Airflow's workers do.
    So are sorting and assigning an array to a slice, each of which adds seconds to the first call after installing.
    """
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
