"""Running scanners over stored episodes, on several cores where there are many."""

import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import closing, redirect_stdout
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from rollscope.diagnosis.matching import Matching
from rollscope.model.errors import RollscopeError
from rollscope.model.scan import AUDITED, Citation, KeptScanner, ResultRow, ScannerInfo
from rollscope.scanners.registry import AT_IMPORT, free_scanners
from rollscope.scanners.runner import citations_of, run_scanners
from rollscope.scanners.scanner import Conversation, Scanner
from rollscope.store import scans
from rollscope.store.engine import RunTables
from rollscope.store.episodes import load_episodes
from rollscope.store.processes import process_pool, usable_cores

_CHUNK = 500
_LOOKS_PER_PROCESS = 24_000
"""A look is one scanner's at one episode. With fewer, starting a process takes longer than it saves."""
_LOOKS_A_LOAD = 3
_MOST_PROCESSES = 8
_under_way: dict[tuple[Path, int], threading.RLock] = defaultdict(threading.RLock)
"""By workspace and run, so that a second tab waits for the first one's results."""
_needed: list[tuple[Path, int]] = []
"""A workspace and run for each caller that waits for results."""
_encode_lines = msgspec.json.Encoder().encode_lines

_Work = list[tuple[Scanner, frozenset[int]]]
"""Each scanner, with the episodes that it is to read."""


def scan_missing(
    tables: RunTables, names: Collection[str] | None = None, progress: Callable[[float], object] | None = None
) -> None:
    """Runs the free scanners, or those of them that are named, wherever they have not run."""
    wanted = [scanner for name, scanner in free_scanners().items() if names is None or name in names]
    scan(tables, wanted, progress)


def scan_own(
    tables: RunTables,
    scanners: Sequence[Scanner],
    progress: Callable[[float], object] | None = None,
    numbers: Collection[int] | None = None,
    again: bool = False,
) -> None:
    """For scanners that a user names. Each becomes the current one of its name, and retries where it failed."""
    free, known = free_scanners(), scans.known_scanners(tables.workspace)
    for position, scanner in enumerate(scanners):
        taken = free.get(scanner.name, scanner) != scanner or isinstance(known.get(scanner.name), KeptScanner)
        if taken or any(scanner.name == other.name for other in scanners[:position]):
            raise RollscopeError(f"There is already a scanner named {scanner.name}. Give yours another name.")
    for scanner in scanners:
        if scanner.name not in free:
            scans.remember_scanner(tables.workspace, scanner)
    # It may be slow, and only between chunks is there progress to show or keep.
    _scan(tables, scanners, progress, numbers, again, retry=True, least_chunks=10)


def scan(tables: RunTables, scanners: Sequence[Scanner], progress: Callable[[float], object] | None = None) -> None:
    """`progress` is told the share that is done, and may raise to cancel."""
    if unfinished(tables, scanners):
        key = tables.workspace.path, tables.run.id
        _needed.append(key)
        try:
            with _under_way[key]:
                _scan(tables, unfinished(tables, scanners), progress)
        finally:
            _needed.remove(key)


def scan_when_idle(tables: RunTables, scanners: Sequence[Scanner], stopped: Callable[[], bool]) -> bool:
    """Runs the scanners on cores that nothing else wants, and says whether they finished.

    A caller of `scan` takes over from where this has got to.
    """
    key = tables.workspace.path, tables.run.id

    def interrupted() -> bool:
        return key in _needed or stopped()

    if not interrupted():
        with _under_way[key]:
            _scan(tables, unfinished(tables, scanners), None, read=partial(_scan_chunks_when_idle, interrupted))
    return not unfinished(tables, scanners)


def unfinished(tables: RunTables, scanners: Iterable[Scanner]) -> list[Scanner]:
    """Those that may have episodes left to read."""
    covered = {(name, file.version, file.covers) for name, file in scans.scan_files(tables).items()}
    left = [scanner for scanner in scanners if (scanner.name, scanner.version, tables.run.version) not in covered]
    return [scanner for scanner in left if not (scanner in AT_IMPORT and scanner.name in _finished_at_import(tables))]


@lru_cache(maxsize=1024)
def _finished_at_import(tables: RunTables) -> list[str]:
    sql = f"SELECT scanner, count(state) FROM {scans.made_at_import(tables, AT_IMPORT)} GROUP BY scanner"
    return [name for name, episodes in tables.fetch(sql) if episodes == tables.run.details.episodes]


def _scan(
    tables: RunTables,
    scanners: Sequence[Scanner],
    progress: Callable[[float], object] | None,
    numbers: Collection[int] | None = None,
    again: bool = False,
    retry: bool = False,
    least_chunks: int = 1,
    read: Callable[[RunTables, list[_Work]], Generator[bytes, None, None]] | None = None,
) -> None:
    if not scanners:
        return
    with scans.scan_draft(tables) as draft:
        work = _sharing_sets((scanner, frozenset(draft.reuse(scanner, numbers, again, retry))) for scanner in scanners)
        left = sorted(frozenset().union(*{episodes for _, episodes in work}))
        size = max(1, min(_CHUNK, len(left) // least_chunks))
        chunks = [frozenset(left[start : start + size]) for start in range(0, len(left), size)]
        jobs = [_sharing_sets((scanner, episodes & chunk) for scanner, episodes in work) for chunk in chunks]
        done = 0
        try:
            with closing((read or _scan_chunks)(tables, jobs)) as results:
                for lines in results:
                    draft.add(lines)
                    done += 1
                    if progress:
                        progress(done / len(jobs))
        finally:
            # A scan that is stopped keeps what it has read.
            if done or not jobs:
                draft.publish(scanners, whole=numbers is None and done == len(jobs))


def _sharing_sets(work: Iterable[tuple[Scanner, frozenset[int]]]) -> _Work:
    """Most scanners have the same episodes left, and a set of a large run's takes megabytes."""
    sets: dict[frozenset[int], frozenset[int]] = {}
    return [(scanner, sets.setdefault(episodes, episodes)) for scanner, episodes in work]


def _scan_chunks(tables: RunTables, jobs: list[_Work]) -> Generator[bytes, None, None]:
    """This process reads too, so it loses no time while the others start."""
    workers = _workers_for(jobs)
    if not workers or not _can_travel(jobs[0]):
        yield from (_scan_chunk(tables, job) for job in jobs)
        return
    waiting, sent = deque(jobs), set[Future[bytes]]()
    with process_pool(workers) as pool:
        while waiting:
            # Each worker has a second job in hand, until that would leave this process idle at the end.
            while len(sent) < min(2 * workers, (len(waiting) - 1) * workers):
                sent.add(pool.submit(_scan_chunk, tables, waiting.popleft()))
            yield _scan_chunk(tables, waiting.popleft())
            finished, sent = wait(sent, timeout=0)
            yield from (future.result() for future in finished)
        yield from (future.result() for future in as_completed(sent))


def _scan_chunks_when_idle(
    interrupted: Callable[[], bool], tables: RunTables, jobs: list[_Work]
) -> Generator[bytes, None, None]:
    """This process only waits, so it is free to draw pages."""
    workers = max(_workers_for(jobs), 1)
    waiting, sent = deque(jobs), set[Future[bytes]]()
    with process_pool(workers, idle=True) as pool:
        while (waiting or sent) and not interrupted():
            while waiting and len(sent) < 2 * workers:
                sent.add(pool.submit(_scan_chunk, tables, waiting.popleft()))
            finished, sent = wait(sent, 0.05, FIRST_COMPLETED)
            yield from (future.result() for future in finished)


def _workers_for(jobs: list[_Work]) -> int:
    """Beside this process."""
    looks = sum(len(episodes) for job in jobs for _, episodes in job)
    loads = sum(max(len(episodes) for _, episodes in job) for job in jobs)
    processes = min((looks + _LOOKS_A_LOAD * loads) // _LOOKS_PER_PROCESS, _MOST_PROCESSES)
    return min(processes, usable_cores()) - 1 if processes > 1 else 0


def _can_travel(work: _Work) -> bool:
    """A user's scanner may hold something, such as a lock or a connection, that cannot go to another process."""
    import cloudpickle  # type: ignore[import-untyped]

    try:
        cloudpickle.dumps(work)
    except Exception:
        return False
    return True


def _scan_chunk(tables: RunTables, work: _Work) -> bytes:
    lines = bytearray()
    numbers = list(frozenset().union(*(episodes for _, episodes in work)))
    every, for_all = [scanner for scanner, _ in work], frozenset.intersection(*(episodes for _, episodes in work))
    # What a scanner prints must not end up in a command's JSON.
    with redirect_stdout(sys.stderr):
        for number, episode, _ in load_episodes(tables, numbers, sources=False):
            scanners = every if number in for_all else [scanner for scanner, episodes in work if number in episodes]
            lines += _encode_lines(run_scanners(scanners, number, Conversation(episode)))
    return bytes(lines)


class Mark(NamedTuple):
    """One result in one episode, or a scanner's failure on it."""

    scanner: str
    title: str
    value: bool | float | str | None
    flagged: bool
    failed: bool
    explanation: str
    tool: str | None
    argument: str | None
    cites: list[Citation]


def marks(tables: RunTables, number: int, matching: Matching) -> list[Mark]:
    """Free scanners read the episode on the spot, which is quicker than a query and needs no scan of the run."""
    known, free = scans.known_scanners(tables.workspace), free_scanners()
    shown = [scanner for scanner in free.values() if scanner.listed and scanner.name != AUDITED]
    conversation = Conversation(matching.episode, matching.path, matching)
    rows = run_scanners(shown, number, conversation)
    stored = []
    for info in known.values():
        if isinstance(info, KeptScanner) and info.rows_of_one:
            rows += info.rows_of_one(number, conversation)
        elif info.name not in free:
            stored.append(info)
    if stored:
        rows += scans.results_of(tables, *stored, episode=number)
    return [_mark(known[row.scanner], row) for row in rows if _is_shown(row)]


def _is_shown(row: ResultRow) -> bool:
    if row.state is not None:
        return row.state == "failed"
    return bool(row.flagged) or row.number is not None or row.category is not None


def _mark(scanner: ScannerInfo, row: ResultRow) -> Mark:
    value = next((each for each in (row.category, row.number, row.flagged) if each is not None), None)
    flagged, failed = bool(row.flagged), row.state == "failed"
    return Mark(
        scanner.name, scanner.title, value, flagged, failed, row.detail or "", row.tool, row.argument, citations_of(row)
    )
