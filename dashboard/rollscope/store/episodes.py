"""Listing a run's episodes, and reading them back whole."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import msgspec

from rollscope.model.episode import Episode, Goal
from rollscope.model.errors import RollscopeError
from rollscope.model.finding import Finding
from rollscope.model.inference import Inference
from rollscope.model.selection import EVERYTHING, Selection
from rollscope.store.engine import RunTables, listed_texts, literal, numbered
from rollscope.store.selection_sql import ALL_FINDINGS, condition
from rollscope.store.shared_text import restore
from rollscope.store.tables import EpisodeRow

_BATCH = 500
_Batch = tuple[dict[int, list[str]], dict[int, Any], list[tuple[Any, ...]]]
"""By episode, its messages' text and what names it; and the rows of `records`."""
_decode_episode = msgspec.json.Decoder(Episode).decode
_decode_finding = msgspec.json.Decoder(Finding).decode
_decode_inference = msgspec.json.Decoder(Inference).decode


class StoredEpisode(NamedTuple):
    number: int
    episode: Episode
    source: str
    """The record that it was imported from; empty for a simulated one."""


class StoredRecord(NamedTuple):
    number: int
    episode: Episode
    """As it was stored, so with the trial that its source gave, or none."""
    source: str
    own_goals: str
    trial: int
    digest: str
    source_key: str


class BriefRow(NamedTuple):
    episode: int
    task: str
    success: bool | None


def episode_numbers(tables: RunTables, selection: Selection = EVERYTHING) -> list[int]:
    where, parameters = condition(selection)
    [(numbers,)] = tables.query(f"SELECT list(episode ORDER BY episode) FROM {{episodes}} WHERE {where}", parameters)
    return numbers or []


def episode_rows(tables: RunTables, selection: Selection = EVERYTHING) -> list[EpisodeRow]:
    where, parameters = condition(selection)
    return tables.structs(EpisodeRow, f"SELECT * FROM {{episodes}} WHERE {where} ORDER BY episode", parameters)


def brief_rows(tables: RunTables, selection: Selection = EVERYTHING) -> list[BriefRow]:
    """Many times quicker than whole rows."""
    where, parameters = condition(selection)
    sql = f"SELECT episode, task, success FROM {{episodes}} WHERE {where} ORDER BY episode"
    return tables.structs(BriefRow, sql, parameters)


def episode_digests(tables: RunTables) -> list[str]:
    return tables.column("SELECT digest FROM {episodes}")


def scan_keys(tables: RunTables) -> dict[int, str]:
    return dict(tables.query("SELECT episode, scan_key FROM {episodes}"))


def rows_of_tasks(tables: RunTables, tasks: Collection[str]) -> list[EpisodeRow]:
    # Written into the SQL, since binding any parameter makes DuckDB import pandas.
    names = f"""from_json({literal(listed_texts(tasks))}, '["VARCHAR"]')""".replace("{", "{{").replace("}", "}}")
    return tables.structs(EpisodeRow, f"SELECT * FROM {{episodes}} WHERE task IN (SELECT unnest({names}))")


def with_scripted_messages(tables: RunTables) -> list[int]:
    """A few more may be among them, whose data has such a field."""
    return tables.column("""SELECT episode FROM {records} WHERE contains(body, '"scripted":true')""")


def own_tasks(tables: RunTables) -> list[str]:
    """As the source names them."""
    if tables.run.details.tasks_by_domain:
        return tables.column("SELECT DISTINCT coalesce(task[length(domain) + 2:], task) FROM {episodes}")
    return tables.column("SELECT DISTINCT task FROM {episodes}")


def reward_range(tables: RunTables) -> tuple[float, float] | None:
    [(lowest, highest)] = tables.query("SELECT min(reward), max(reward) FROM {episodes}")
    return None if lowest is None else (lowest, highest)


def findings_by_episode(tables: RunTables, selection: Selection = EVERYTHING) -> dict[int, list[Finding]]:
    where, parameters = condition(selection)
    sql = f"""SELECT episode, list(details ORDER BY finding) FROM {ALL_FINDINGS}
        WHERE episode IN (SELECT episode FROM {{episodes}} WHERE {where}) GROUP BY episode"""
    return {number: [_decode_finding(text) for text in texts] for number, texts in tables.query(sql, parameters)}


def inferences(tables: RunTables, numbers: Sequence[int]) -> dict[int, Inference]:
    if not numbers:
        return {}
    sql = f"SELECT episode, inference FROM {{inferred_findings}} WHERE finding = 0 AND {numbered(numbers)}"
    return {number: _decode_inference(text) for number, text in tables.query(sql)}


def calls_that_worked(tables: RunTables, numbers: Collection[int]) -> dict[int, list[Goal]]:
    """On each episode's scored branch, in order."""
    if not numbers:
        return {}
    sql = f"""SELECT episode, tool, arguments, requestor FROM {{calls}}
        WHERE scored AND NOT error AND NOT malformed AND {numbered(numbers)} ORDER BY episode, turn, call"""
    calls: dict[int, list[Goal]] = {}
    for number, tool, arguments, requestor in tables.query(sql):
        calls.setdefault(number, []).append(Goal(tool, msgspec.json.decode(arguments), requestor=requestor))
    return calls


def bare_episodes(tables: RunTables, numbers: Collection[int]) -> dict[int, Episode]:
    """Without a look at the table `episodes`, which a draft does not have yet."""
    if not numbers:
        return {}
    chosen = numbered(numbers)
    contents = _contents(tables, chosen)
    records = tables.query(f"SELECT episode, body FROM {{records}} WHERE {chosen}")
    return {number: _episode_of(body, contents.get(number, ())) for number, body in records}


def load_episode(tables: RunTables, number: int) -> StoredEpisode:
    for stored in load_episodes(tables, [number]):
        return stored
    raise RollscopeError(f"The run {tables.run.name!r} has no episode {number}.")


def stream_episodes(tables: RunTables, selection: Selection = EVERYTHING) -> Iterator[StoredEpisode]:
    return load_episodes(tables, episode_numbers(tables, selection))


def load_episodes(tables: RunTables, numbers: Sequence[int], sources: bool = True) -> Iterator[StoredEpisode]:
    """In file order, a batch at a time. Without `sources`, that field is empty and loading is quicker."""
    for stored in stored_records(tables, numbers, sources):
        stored.episode.trial = stored.trial
        yield StoredEpisode(stored.number, stored.episode, stored.source)


def stored_records(
    tables: RunTables, numbers: Sequence[int] | None = None, sources: bool = True
) -> Iterator[StoredRecord]:
    """Reads every edition, since older ones are derived again from this."""
    ordered = episode_numbers(tables) if numbers is None else sorted(map(int, numbers))
    batches = [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]
    for contents, names, records in _one_ahead(partial(_read_batch, tables, sources), batches):
        for number, body, source, own in sorted(records):
            texts = contents.get(number, ())
            yield StoredRecord(number, _episode_of(body, texts), restore(source, texts), own, *names[number])


def _one_ahead(read: Callable[[list[int]], _Batch], batches: list[list[int]]) -> Iterator[_Batch]:
    """DuckDB reads the next batch on another core while the caller works on this one."""
    if not batches:
        return
    current = read(batches[0])
    with ThreadPoolExecutor(1, "reading") as reader:
        for batch in batches[1:]:
            coming = reader.submit(read, batch)
            yield current
            current = coming.result()
    yield current


def _read_batch(tables: RunTables, sources: bool, numbers: list[int]) -> _Batch:
    source_key, own_goals = ("source_key", "own_goals") if tables.run.details.edition > 1 else ("''", "''")
    source_text, chosen = "source" if sources else "''", numbered(numbers)
    rows = tables.query(f"SELECT episode, trial, digest, {source_key} FROM {{episodes}} WHERE {chosen}")
    records = tables.query(f"SELECT episode, body, {source_text}, {own_goals} FROM {{records}} WHERE {chosen}")
    return _contents(tables, chosen), {row[0]: row[1:] for row in rows}, records


def _contents(tables: RunTables, chosen: str) -> dict[int, list[str]]:
    contents: dict[int, list[str]] = {}
    for number, content in tables.query(f"SELECT episode, content FROM {{messages}} WHERE {chosen}"):
        contents.setdefault(number, []).append(content)
    return contents


def _episode_of(body: str, texts: Sequence[str]) -> Episode:
    """Handing the messages their texts takes half as long as restoring the JSON. It holds if nothing else was cut."""
    pieces = body.split("\0")
    episode = _decode_episode('""'.join(pieces[::2]))
    cuts = len(pieces) // 2
    for message, text in zip([each for node in episode.nodes for each in node.messages], texts, strict=True):
        if text and not message.content:
            message.content = text
            cuts -= 1
    if cuts:
        return _decode_episode(restore(body, texts))
    return episode
