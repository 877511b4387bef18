"""Scanning runs in the background, so that the pages which need the results do not wait for them."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from rollscope.model.run import Run
from rollscope.scanners.model.prompts import SPEECH
from rollscope.scanners.registry import free_scanners
from rollscope.store.engine import RunTables
from rollscope.store.runs import list_runs
from rollscope.store.scanning import scan_when_idle
from rollscope.store.workspace import Workspace

_FEWEST, _MOST = 1000, 200_000
"""A smaller run is scanned in less time than a process takes to start. A larger one is too much work to do unasked."""
_PAUSE_SECONDS = 0.5


class ScansAhead:
    """One run at a time, and each once. What a run gains afterwards is scanned when a page needs it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._asked: set[int] = set()
        self._stopped = threading.Event()
        self._thread = ThreadPoolExecutor(1, "scans-ahead")

    def add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if _FEWEST <= run.details.episodes <= _MOST and run.id not in self._asked and not self._stopped.is_set():
                self._asked.add(run.id)
                # An error stays in the future. The page that needs this scan meets it too, and explains it.
                self._thread.submit(self._scan, run.id)

    def stop(self) -> None:
        """What has been read is kept."""
        self._stopped.set()
        self._thread.shutdown(cancel_futures=True)

    def _scan(self, run_id: int) -> None:
        # Users needs that last one too, and would read the whole run again for it.
        scanners = [*free_scanners().values(), SPEECH]
        # The pause lets the page that asked finish first.
        while not self._stopped.wait(_PAUSE_SECONDS):
            run = next((run for run in list_runs(self._workspace) if run.id == run_id), None)
            if run is None or scan_when_idle(RunTables(self._workspace, run), scanners, self._stopped.is_set):
                return
