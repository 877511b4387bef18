"""Turning a source's records into table parts, on several cores where the source is large.

Every process scans the whole source, which is quick, and converts only the batches that it is first to claim.
So no record crosses between processes, and one that starts late just takes fewer batches.
"""

import copy
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.benchmarks.goal_files import GoalBook
from rollscope.importers.json_stream import Record, decode
from rollscope.importers.reader import COMPRESSED_SUFFIXES, Reader
from rollscope.model.episode import FULL_REWARD
from rollscope.model.run import Problem, RunDetails
from rollscope.runs.rows import source_key
from rollscope.store.processes import process_pool, usable_cores

if TYPE_CHECKING:
    from rollscope.runs.drafts import Part, PartDraft

Progress = Callable[[float], object]
"""Told the share that is done. It may raise to cancel."""

_BYTES_PER_PROCESS = 16 * 2**20
_TIMES_SMALLER = 8
"""About what compression makes of conversations."""
_MOST_PROCESSES = 4
"""Each scans everything, so more would gain little and cost memory."""
_BATCH_CHARACTERS = 2**19
"""Small, since the other processes wait for the one with the last batch."""
_CLAIMS = "claims"


class ChangedRecordError(Exception):
    """A record no longer gives the episode that the run holds under its number."""


class OffScaleError(Exception):
    """Carries a reward above 1, after which nothing that was taken for a pass can stand."""


@dataclass
class Converted:
    parts: list["Part"]
    known: int = 0
    """How many records gave the episode that the run already has."""
    last: tuple[int, str, str, str] | None = None
    """The number, file, place and scan key of the last record that gave an episode."""


@dataclass
class Conversion:
    reader: Reader
    folder: Path
    details: RunDetails
    goals: GoalBook | None
    known: Mapping[int, str] = field(default_factory=dict)
    """The scan keys of the episodes that the run already has, by record number. They are only checked."""
    first: int = 0
    """The number of the first record that the reader gives."""

    def run(self, size: int, progress: Progress | None) -> Converted:
        """`size` is how many bytes there are to read."""
        unpacked = size * _TIMES_SMALLER if self.reader.path.suffix.lower() in COMPRESSED_SUFFIXES else size
        processes = min(unpacked // _BYTES_PER_PROCESS, _MOST_PROCESSES)
        if processes > 1:
            processes = min(processes, usable_cores())

        def report() -> None:
            if progress:
                progress(min(1, self.reader.bytes_read() / max(size, 1)))

        (self.folder / _CLAIMS).mkdir()
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder / _CLAIMS, ignore_errors=True)
            futures = []
            if processes > 1:
                pool = stack.enter_context(process_pool(processes - 1, may_fork=True))
                # A copy, since it is pickled in another thread while this one already reads.
                unstarted = replace(self, reader=copy.deepcopy(self.reader))
                futures = [pool.submit(unstarted.convert, part) for part in range(1, processes)]
            shares = [self.convert(0, report), *(future.result() for future in futures)]
        last = max((share.last for share in shares if share.last), default=None)
        return Converted([share.parts[0] for share in shares], sum(share.known for share in shares), last)

    def convert(self, part: int, report: Callable[[], object] | None = None) -> Converted:
        # Imported here so that the workers are already starting while pyarrow loads.
        from rollscope.runs.drafts import PartDraft

        batch, filled, mine = 0, _BATCH_CHARACTERS, False
        with PartDraft(self.folder, part, self.details, self.goals) as draft:
            done = Converted([draft.part])
            for number, record in enumerate(self.reader.records(), self.first):
                if filled >= _BATCH_CHARACTERS:
                    batch, filled, mine = batch + 1, 0, self._claim(batch + 1)
                    if report:
                        report()
                filled += len(record.text) if isinstance(record, Record) else 0
                if not mine:
                    continue
                problem = self._add(draft, done, number, record) if isinstance(record, Record) else record
                if problem:
                    draft.part.report(number, problem)
        return done

    def _add(self, draft: "PartDraft", done: Converted, number: int, record: Record) -> Problem | None:
        try:
            try:
                self._convert(draft, done, number, record)
            except UnicodeEncodeError:
                # A model cut off inside an emoji leaves half of a surrogate pair.
                mended = json.dumps(record.value, ensure_ascii=False).encode(errors="replace").decode()
                self._convert(draft, done, number, record._replace(value=decode(mended)))
        except RecursionError:
            return Problem(record.file, record.place, "values are nested too deeply")
        except ValueError as error:
            return Problem(record.file, record.place, str(error).replace("`$.", "`"))
        return None

    def _convert(self, draft: "PartDraft", done: Converted, number: int, record: Record) -> None:
        episode, source, removed = self.reader.read(record)
        reward = episode.reward or 0
        if (
            reward > 1
            and self.details.lowest_pass == FULL_REWARD
            and RunDetails("", reward_range=(reward, reward)).off_scale
        ):
            raise OffScaleError(reward)
        prepared = draft.prepare(episode)
        if number not in self.known:
            draft.add(number, prepared, source, source_key(record.text))
            draft.part.keys_removed += removed
        elif self.known[number] == prepared.scan_key:
            done.known += 1
        else:
            raise ChangedRecordError
        done.last = number, record.file, record.place, prepared.scan_key

    def _claim(self, batch: int) -> bool:
        try:
            (self.folder / _CLAIMS / str(batch)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True
