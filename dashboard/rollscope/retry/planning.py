"""Which turns a retry takes, what it would cost, and the job that does it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

import msgspec
import xxhash
from msgspec import Struct, structs

from rollscope.benchmarks.registry import match_goals
from rollscope.jobs.control import list_jobs
from rollscope.llm.endpoint import Endpoint
from rollscope.model.episode import Episode
from rollscope.model.errors import RollscopeError
from rollscope.model.inference import Inference
from rollscope.model.job import Cap, Job
from rollscope.model.label import Label
from rollscope.model.nouns import counted
from rollscope.model.paths import typed_path
from rollscope.model.retry import PlannedTurn, RetryPlan
from rollscope.model.selection import EVERYTHING, Selection
from rollscope.retry.agent_view import ToolDefinition, benchmark_tools, derived_tools
from rollscope.retry.blame import blame_of
from rollscope.retry.judges import TurnJudge, judge_of_failure, judge_of_pass
from rollscope.retry.recording import Recording
from rollscope.retry.sampling import MOST_REPLIES, ORIGINAL, TurnSampler
from rollscope.retry.scanner_judges import JudgingQuestion, JudgingScanner, find_scanner
from rollscope.store import jobs, retries
from rollscope.store.engine import RunTables
from rollscope.store.episodes import BriefRow, brief_rows, episode_numbers, inferences, load_episodes
from rollscope.store.run_labels import run_labels

KIND = "retry"
MOST_SAMPLES = 32
_CHARACTERS_A_TOKEN = 4
_READ_FOR_TOOLS = 500
_LOADED_AT_ONCE = 100
_PASSES_TRIED = 10
"""For each one that is wanted, since some have no turn to judge."""


class RetrySettings(Struct, frozen=True, forbid_unknown_fields=True):
    endpoint: Endpoint
    prompt: str | None = None
    """In place of the system prompt. None keeps each episode's own."""
    control_endpoint: Endpoint | None = None
    """Plays the original prompt. Without it `endpoint` does, if there is a new prompt."""
    samples: int = 3
    passing: int = 30
    """How many turns of passing episodes are retried too."""
    limit: int | None = None
    """The most failures."""
    scanner: str | None = None
    """`NAME`, `FILE.py` or `FILE.py:NAME`. Without it the diagnosis judges."""
    where: Selection = EVERYTHING
    concurrency: int = 16
    seed: int = 0
    judge_endpoint: Endpoint | None = None
    """Answers about the samples, where `scanner` is a question."""

    def __post_init__(self) -> None:
        if not 1 <= self.samples <= MOST_SAMPLES:
            raise RollscopeError(f"A turn is sampled 1 to {MOST_SAMPLES} times.")
        if self.passing < 0 or self.concurrency < 1 or (self.limit is not None and self.limit < 1):
            raise RollscopeError("The limit and the concurrency must be at least 1, and the passing turns at least 0.")
        if self.prompt is not None and not self.prompt.strip():
            raise RollscopeError("The new prompt is empty.")

    @property
    def control(self) -> Endpoint | None:
        if self.control_endpoint is None and self.prompt is not None:
            return self.endpoint
        return self.control_endpoint

    @property
    def arms(self) -> int:
        """The change, and the control if there is one."""
        return 2 if self.control else 1


class RetryEstimate(Struct):
    failures: int
    passing: int
    set_aside: dict[str, int]
    least_calls: int
    most_calls: int
    prompt_tokens: int
    """Of one reply for each sample, at four characters a token."""
    notes: list[str]

    def describe(self) -> str:
        return (
            f"{counted(self.failures, 'failure')} and {counted(self.passing, 'passing turn')}: "
            f"{self.least_calls:,} to {self.most_calls:,} model calls, "
            f"and about {self.prompt_tokens:,} prompt tokens if each sample takes one reply."
        )


def judge_for(
    episode: Episode,
    scanner: JudgingScanner | None,
    passing: bool,
    inference: Inference | None,
    labels: Sequence[Label] | None = None,
    trials: Sequence[Episode] = (),
) -> TurnJudge | str | None:
    """Text says why a failure is set aside. None is for an episode that has nothing to retry.

    Without `labels` it is not asked whose fault a failure is: the turn has been chosen already.
    """
    if not episode.counted or not episode.nodes:
        return None
    blame = blame_of(episode, labels or (), None if scanner else inference)
    recording = Recording(blame.matching, map(match_goals, trials))
    if scanner:
        return scanner.judge(recording, passing)
    if passing:
        return judge_of_pass(recording)
    if blame.decisive is None:
        return None
    if blame.excuse and labels is not None:
        return blame.excuse
    return judge_of_failure(recording, blame)


def plan_retry(
    tables: RunTables, settings: RetrySettings, tools: Sequence[ToolDefinition] = ()
) -> tuple[RetryPlan, RetryEstimate]:
    """Nothing is sent or stored. `tools` are definitions for the episodes that have none."""
    planner = _Planner(tables, settings, list(tools))
    rows = brief_rows(tables, settings.where)
    failed = [row for row in rows if settings.scanner or not row.success]
    failures = list(islice(planner.turns(failed, passing=False), settings.limit))
    if not failures:
        raise RollscopeError(planner.why_nothing(len(rows)))
    # A change can break any task, so the filter does not narrow these.
    others = brief_rows(tables, Selection(step=settings.where.step))
    passed = [row for row in others if row.success or (settings.scanner and row.success is None)]
    passed = _spread(passed, settings.seed)[: _PASSES_TRIED * settings.passing]
    passing = list(islice(planner.turns(passed, passing=True), settings.passing))
    plan = RetryPlan(
        _mixed(failures, passing),
        dict(planner.set_aside.most_common()),
        planner.notes(),
        planner.tools,
        planner.original_prompt,
    )
    least = len(plan.turns) * settings.arms
    tokens = planner.characters * settings.samples // _CHARACTERS_A_TOKEN
    most = least * settings.samples * MOST_REPLIES
    if settings.judge_endpoint:
        # The judge reads each sample's conversation once.
        judged = least * settings.samples
        least, most, tokens = least + judged, most + judged, 2 * tokens
    return plan, RetryEstimate(len(failures), len(passing), plan.set_aside, least, most, tokens, plan.notes)


def start_retry(tables: RunTables, settings: RetrySettings, plan: RetryPlan, cap: Cap) -> Job:
    """A job for `launch` or `run_here`."""
    workspace, control, judge = tables.workspace, settings.control_endpoint, settings.judge_endpoint
    for endpoint in filter(None, (settings.endpoint, control, judge)):
        endpoint.key()
    scanner = settings.scanner
    if scanner and ".py" in scanner:
        scanner = str(typed_path(scanner).absolute())
    pinned = structs.replace(
        settings,
        endpoint=settings.endpoint.pinned(),
        control_endpoint=control.pinned() if control else None,
        judge_endpoint=judge.pinned() if judge else None,
        scanner=scanner,
        where=settings.where.but(only=None),
    )
    for job in list_jobs(workspace, KIND):
        if job.active and job.run == tables.run.id and msgspec.convert(job.settings, RetrySettings) == pinned:
            raise RollscopeError(f"The same retry is running already, as {job.name!r}.")
    number = 1 + max((retry.number for retry in retries.list_retries(workspace, tables.run.id)), default=0)
    name = f"retry {number} of {tables.run.name}"
    job = jobs.create(workspace, KIND, name, pinned, len(plan.turns), cap, tables.run.id)
    retries.add_retry(workspace, job, number, plan)
    return job


def _mixed(*kinds: list[PlannedTurn]) -> list[PlannedTurn]:
    """Evenly, so that a retry that stops at its cap also shows what broke."""
    placed = [(place / len(turns), turn) for turns in kinds for place, turn in enumerate(turns)]
    return [turn for _, turn in sorted(placed, key=itemgetter(0))]


def _spread(rows: Sequence[BriefRow], seed: int) -> list[BriefRow]:
    """Shuffled by the seed, with one trial of every task before a second of any."""
    seen: Counter[str] = Counter()
    order = {}
    for row in rows:
        order[row.episode] = seen[row.task], xxhash.xxh3_64_intdigest(f"{seed} {row.task}".encode())
        seen[row.task] += 1
    return sorted(rows, key=lambda row: order[row.episode])


class _Planner:
    def __init__(self, tables: RunTables, settings: RetrySettings, tools: list[ToolDefinition]) -> None:
        self._tables, self._settings = tables, settings
        self._scanner = find_scanner(tables, settings.scanner) if settings.scanner else None
        if isinstance(self._scanner, JudgingQuestion) and settings.judge_endpoint is None:
            name, model = self._scanner.name, self._scanner.model
            raise RollscopeError(f"`{name}` is a question, so name a judge's model to answer it, such as {model}.")
        if settings.judge_endpoint and not isinstance(self._scanner, JudgingQuestion):
            raise RollscopeError("A judge's model is only for a scanner that is a question.")
        self._labels = run_labels(tables).current
        self._derived = False
        self._notes: Counter[str] = Counter()
        self.tools = tools
        self.set_aside: Counter[str] = Counter()
        self.characters = 0
        self.original_prompt = ""

    def turns(self, rows: Sequence[BriefRow], passing: bool) -> Iterator[PlannedTurn]:
        if self._settings.limit and not passing:
            rows = _spread(rows, self._settings.seed)
        for start in range(0, len(rows), _LOADED_AT_ONCE):
            numbers = [row.episode for row in rows[start : start + _LOADED_AT_ONCE]]
            loaded = {each.number: each.episode for each in load_episodes(self._tables, numbers, sources=False)}
            inferred = inferences(self._tables, numbers)
            for number in numbers:
                turn = self._turn(loaded[number], self._labels.get(number, []), passing, inferred.get(number))
                if isinstance(turn, PlannedTurn):
                    yield turn
                elif turn and not passing:
                    self.set_aside[turn] += 1

    def _turn(
        self, episode: Episode, labels: Sequence[Label], passing: bool, inference: Inference | None
    ) -> PlannedTurn | str | None:
        judge = judge_for(episode, self._scanner, passing, inference, labels)
        if judge is None or isinstance(judge, str):
            return judge
        if not (episode.tools or self.tools or self._derived or benchmark_tools(episode)):
            numbers = {*episode_numbers(self._tables)[:_READ_FOR_TOOLS]}
            numbers |= {*episode_numbers(self._tables, self._settings.where)[:_READ_FOR_TOOLS]}
            self.tools = derived_tools(each.episode for each in load_episodes(self._tables, [*numbers], sources=False))
            self._derived = True
        sampler, prompt = TurnSampler(judge, self.tools), self._settings.prompt
        if sampler.lacks_a_result:
            return "the recording lacks a tool's result before that turn"
        self.characters += sampler.size(prompt)
        if self._settings.control:
            self.characters += sampler.size(None)
        self._take_notes(episode, sampler)
        if inference and not self._scanner:
            self._notes[
                "The source lists no goals for {}, so the wanted calls are inferred from passing rollouts."
            ] += 1
        self.original_prompt = self.original_prompt or sampler.prompt
        _, node, position = judge.recording.seen[judge.place]
        return PlannedTurn(episode.task, episode.trial, node, position, passing, judge.about)

    def _take_notes(self, episode: Episode, sampler: TurnSampler) -> None:
        notes, prompt = self._notes, self._settings.prompt
        if sampler.note:
            notes[sampler.note] += 1
        if sampler.sends_tools and not episode.tools and self._derived and self.tools:
            notes[
                "The source has no tool definitions for {}, so they are derived from the recorded and expected calls. "
                "They lack descriptions, so give a file of the real ones if you can."
            ] += 1
        if prompt and ORIGINAL not in prompt and not sampler.sends_tools and sampler.protocol != "josh":
            notes[f"Calls are text in {{}}. Your prompt must say how to write them, or hold `{ORIGINAL}`."] += 1

    def notes(self) -> list[str]:
        notes = [note.replace("{}", counted(count, "episode"), 1) for note, count in sorted(self._notes.items())]
        if self._settings.control is None:
            notes.append(
                "There is no control, since the prompt is the original one and no control model is named. "
                "Some failures go away by sampling again alone."
            )
        return notes

    def why_nothing(self, episodes: int) -> str:
        if self.set_aside:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.set_aside.most_common())
            return f"No failure here can be retried. Set aside: {reasons}."
        if not episodes:
            return "No episode fits the filter, so there is nothing to retry."
        if self._scanner:
            return f"`{self._scanner.name}` flags no episode here, so there is nothing to retry."
        return "No episode here is known to have failed. To retry what a scanner flags, let that scanner judge."
