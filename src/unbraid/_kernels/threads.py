"""Running shares of work at the same time, on torch's own threads where that is possible.

After each torch operation its OpenMP workers spin for some milliseconds, and would take the cores
from other threads. Numba's pools are no way out: they abort after a fork or on concurrent calls.
"""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_thread = threading.local()


def run_shares(work: Callable[[int], Result], n_shares: int) -> list[Result]:
    """``[work(0), work(1), ...]``. The work must release the GIL to gain anything."""
    if n_shares == 1:
        return [work(0)]
    start_team = _openmp()
    if start_team is None:
        with ThreadPoolExecutor(n_shares) as pool:
            return list(pool.map(work, range(n_shares)))

    waiting = iter(range(n_shares))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def member(_: object) -> None:
        try:
            _keep_thread_state()
            for share in waiting:  # the team may be smaller than was asked for
                results[share] = work(share)
        except BaseException as error:  # ctypes would print it and carry on
            errors.append(error)

    # Always torch's whole team, as OpenMP ends and restarts threads when the size changes.
    start_team(_Task(member), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return [results[share] for share in range(n_shares)]


def _keep_thread_state() -> None:
    """ctypes makes Python's state for a foreign thread anew in each callback, and the page faults
    take as long as a small share. One more hold on it, never given up, keeps it for the next."""
    if not hasattr(_thread, "is_kept"):
        _thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()


@cache
def _openmp() -> Any:
    """The entry point behind ``#pragma omp parallel`` in the runtime that torch is linked to."""
    try:
        start_team = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    start_team.argtypes = [_Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    start_team.restype = None
    return start_team
