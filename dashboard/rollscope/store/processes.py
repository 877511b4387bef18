"""Worker processes, for importing and scanning on several cores."""

import gc
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rollscope.model.errors import RollscopeError

_WORKER_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
"""The safe path keeps a user's `random.py` in the working folder from standing in for Python's."""
_RARELY = 2_000_000
_USUAL_THRESHOLDS = gc.get_threshold()
"""Read once: with two imports in the dashboard at a time, the second would take the raised value for the usual."""


def usable_cores() -> int:
    """Heeds affinity and a container's quota."""
    from loky import cpu_count

    return int(cpu_count())


@contextmanager
def process_pool(workers: int, may_fork: bool = False, idle: bool = False) -> Iterator[Executor]:
    """Work that is unfinished when the block ends is killed. Functions may be a user's own, or lambdas.

    Not multiprocessing's pool: forking is unsafe in the threaded dashboard, and spawning runs a user's script again.
    `may_fork` is for work that is submitted at once and opens no database. `idle` workers give way to all others.
    """
    from multiprocessing import get_context

    from loky import ProcessPoolExecutor

    start: dict[str, Any] = {"env": _WORKER_ENVIRONMENT}
    # With one thread, native ones counted, forking is safe. It spares each worker a quarter of a second.
    if may_fork and len(list(Path("/proc/self/task").glob("*"))) == 1:
        start = {"context": get_context("fork")}
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(), idle), **start)
    try:
        yield pool
    except BrokenExecutor as error:
        raise RollscopeError(f"A worker process stopped: {error}") from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """A large record is millions of objects with no cycles, which the collector would walk again and again."""
    gc.set_threshold(_RARELY)
    try:
        yield
    finally:
        gc.set_threshold(*_USUAL_THRESHOLDS)


def _start_worker(parent: int, idle: bool) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if idle and sys.platform != "win32":
        os.nice(19)
    gc.set_threshold(_RARELY)
    threading.Thread(target=watch, daemon=True).start()
