"""What every format's module provides."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

from rollscope.importers.chat_fields import apply_fields
from rollscope.importers.credentials import may_hold_secret, without_secrets
from rollscope.importers.json_stream import EACH_MEMBER, BrokenJsonError, JsonStream, Record
from rollscope.model.episode import Episode
from rollscope.model.errors import RollscopeError
from rollscope.model.nouns import counted
from rollscope.model.run import Problem

COMPRESSED_SUFFIXES = (".parquet", ".gz", ".zip", ".zst", ".zstd", ".xz", ".bz2")
DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval", ".csv", ".tsv", *COMPRESSED_SUFFIXES)


class Reader:
    """Reads one run. `records` only finds the records; `episode` does the work, and may run in several processes."""

    format: ClassVar[str]
    title: ClassVar[str]
    owns_folder: ClassVar[bool] = False
    """A folder that it claims holds no other run."""
    gathers: ClassVar[bool] = False
    """Its writers save a file for each conversation, so a folder of such files is one run."""
    resumable = False
    """No episode depends on an earlier line or file, but for neighbours in its record. Final once `records` has run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fields: dict[str, str] = {}
        """Where the user says that things are in a record, and under `records`, where a wrapper holds those."""
        self.ends: dict[Path, int] | None = None
        """For a source that is being written: the byte at which each file is taken to end. Any other file is empty."""
        self.keys_removed = 0
        """From headers. `read` counts those of records."""
        self._resume: tuple[Path, int, int] | None = None
        self._done_bytes = 0
        self._stream: JsonStream | None = None
        self._bad_lines: dict[Path, list[int]] = {}

    @property
    def notes(self) -> list[str]:
        """What to tell the user about the files as a whole, once they are read."""
        notes = [
            f"{file.name} has bytes that are not UTF-8 text on {counted(len(set(lines)), 'line')}, first on line "
            f"{lines[0]}. They were read as \ufffd. If the file is in another encoding, save it as UTF-8."
            for file, lines in self._bad_lines.items()
            if lines
        ]
        if (under := self.fields.get("records")) and under != EACH_MEMBER:
            notes.append(f"The records were read from `{under:.60}`. What stands beside that list is not read.")
        return notes

    @classmethod
    def recognises(cls, record: dict[str, Any]) -> bool:
        """From one of a JSON file's first records, or the leading members of its one large object."""
        return False

    @classmethod
    def claims(cls, path: Path) -> bool:
        """For a folder that is one run, and for a file that is not JSON."""
        return False

    @classmethod
    def explains(cls, record: dict[str, Any]) -> str | None:
        """For a file that only accompanies this format's results: what it holds, and what to import instead."""
        return None

    def anew(self) -> Self:
        """A reader of the same source that has read nothing yet."""
        reader = type(self)(self.path)
        reader.fields, reader.ends = self.fields, self.ends
        return reader

    def run_name(self) -> str | None:
        """Where the path's own name would say nothing."""
        return None

    def files(self) -> list[Path]:
        """All that the run is read from."""
        return self.record_files

    @cached_property
    def record_files(self) -> list[Path]:
        if not (self.gathers and self.path.is_dir()):
            return [self.path]
        under = self.fields.get("records", "")
        return [file for file in self.candidates_in(self.path) if starts_with(file, self.recognises, under)]

    @classmethod
    def candidates_in(cls, folder: Path) -> list[Path]:
        """The files that may each hold one conversation of the folder's run."""
        return data_files(folder)

    def records(self) -> Iterator[Record | Problem]:
        files = self.files()
        for file in files[files.index(self._resume[0]) if self._resume else 0 :]:
            with self.open(file) as stream:
                yield from self.records_in(stream)

    def records_in(self, stream: JsonStream) -> Iterator[Record | Problem]:
        return stream.records()

    def resume_at(self, file: Path, offset: int, line: int) -> None:
        """Have `records` pass over all that comes before this line, which starts at this byte of a plain file."""
        self._resume = (file, offset, line)

    def read(self, record: Record) -> tuple[Episode, str, int]:
        """The record's episode and its source, both without secrets, and how many secrets were removed."""
        removed = 0
        if may_hold_secret(record.text):
            value, removed = without_secrets(record.value)
            if removed:
                # Half of a surrogate pair can be stored only as an escape.
                text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
                record = record._replace(value=value, text=text)
        episode = self.episode(record)
        if self.fields:
            apply_fields(episode, record.value, self.fields)
        if unread := [*episode.unread, *_unread_in(episode)]:
            episode.unread = list(dict.fromkeys(unread))
        return episode, self.source(record), removed

    def episode(self, record: Record) -> Episode:
        """Raises ValueError, saying what is wrong, for a record that cannot be used."""
        raise NotImplementedError

    def source(self, record: Record) -> str:
        """What the raw view shows."""
        return record.text

    def open(self, file: Path) -> JsonStream:
        """Streams opened here count towards `bytes_read`."""
        if self._stream is not None:
            self._done_bytes += self._stream.bytes_read
        _, offset, line = self._resume if self._resume and self._resume[0] == file else (file, 0, 1)
        end = None if self.ends is None else self.ends.get(file, 0)
        self._stream = JsonStream(file, True, offset, line, self.fields.get("records", ""), end)
        self._bad_lines[file] = self._stream.bad_lines
        return self._stream

    def scan(self, file: Path) -> Iterator[Record]:
        """The good records, for a look ahead that does not count as reading."""
        with JsonStream(file, mend=True, under=self.fields.get("records", "")) as stream:
            yield from (record for record in stream.records() if isinstance(record, Record))

    def header(self, file: Path, wanted: set[str], records: str = "") -> dict[str, Any]:
        """Members of a file's one object, without secrets. They may come after its long list of `records`."""
        members: dict[str, Any] = {}
        # Damage is reported when the records are read.
        with JsonStream(file, mend=True) as stream, suppress(BrokenJsonError):
            for key in stream.keys():  # noqa: SIM118
                if key == records and stream.at_list():
                    for _ in stream.elements():
                        pass
                elif key in wanted:
                    members[key] = stream.value()
                else:
                    stream.value()
                if wanted <= members.keys():
                    break
        if may_hold_secret(json.dumps(members)):
            members, removed = without_secrets(members)
            self.keys_removed += removed
        return members

    def bytes_read(self) -> int:
        return self._done_bytes + (0 if self._stream is None else self._stream.bytes_read)


def _unread_in(episode: Episode) -> Iterator[str]:
    # Counted over the whole episode, since a user may speak between a call and its result.
    unanswered, unread_calls = 0, False
    for node in episode.nodes:
        for message in node.messages:
            if message.unread:
                unread_calls = True
                yield message.unread
            if message.calls:
                unanswered += len(message.calls)
            elif message.role == "tool":
                unanswered -= 1
                if unanswered < 0 and not unread_calls:
                    yield "a tool's result with no call before it"


def data_files(folder: Path, word: str = "") -> list[Path]:
    """Those with this word in their names."""
    named = (file for file in folder.iterdir() if word in file.name and file.suffix.lower() in DATA_SUFFIXES)
    return sorted(file for file in named if not file.name.startswith(".") and file.is_file())


_RECORDS_TRIED = 3


def starts_with(file: Path, recognises: Callable[[dict[str, Any]], bool], under: str = "") -> bool:
    """False for a file that cannot be read: importing it by itself then says why."""
    try:
        with JsonStream(file, mend=True, under=under) as stream:
            values = (record.value for record in islice(stream.records(), _RECORDS_TRIED) if isinstance(record, Record))
            return any(isinstance(value, dict) and recognises(value) for value in values)
    except (RollscopeError, OSError):
        return False
