"""What a run is learning: each behaviour over steps, its advantage within groups, and the alerts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rollscope.compare.behaviours import Behaviour, Family, behaviour_tables
from rollscope.compare.pair_queries import RunPart, query_both
from rollscope.diagnosis.wording import plain
from rollscope.model.scan import AUDITED, ScannerInfo
from rollscope.model.selection import EVERYTHING, Selection
from rollscope.scanners.registry import AT_IMPORT, free_scanners
from rollscope.stats import trends
from rollscope.stats.intervals import TaskSums
from rollscope.stats.trends import Flags, Numbers
from rollscope.store.engine import AS_WRITTEN, RunTables
from rollscope.store.episodes import episode_numbers
from rollscope.store.scanning import scan, scan_missing, unfinished
from rollscope.store.scans import known_scanners
from rollscope.training.alerts import Alert, find_alerts
from rollscope.training.rewards import StepValue, TrainingStep, step_value, steps
from rollscope.training.rollouts import MOST_ROLLOUTS, NAMED, Rollouts, load_rollouts
from rollscope.training.token_audit import TokenReport, audit_run

_MOST_FOUND = 6
"""Of call sequences, and of phrases."""
_CANDIDATES = 300
_STRETCHES = 12


class BehaviourTrend(Struct):
    key: str
    family: Family
    name: str
    text: str
    filter: dict[str, str]
    """Opens its conversations."""
    is_share: bool
    mean: float
    first: float | None
    """In the first fifth of the steps. None in a run with fewer than two."""
    last: float | None
    advantage: float | None
    """How much more reward a group's rollouts with more of it earn than those with less."""
    advantage_low: float | None
    advantage_high: float | None
    curve: list[StepValue] = []


class Learning(Struct):
    steps: list[TrainingStep]
    behaviours: list[BehaviourTrend]
    alerts: list[Alert]
    rollouts: int
    sampled: int
    """How many of them the behaviours and alerts rest on. Curves and steps count all."""
    not_scanned: list[str]
    """The free scanners that have yet to read some of the run."""


class Study(NamedTuple):
    side: RunPart
    report: Learning
    """Without the curves, which are quicker to get one at a time."""
    rollouts: Rollouts
    tokens: TokenReport

    def leading(self) -> list[BehaviourTrend]:
        """Those that moved most beside their own spread. Without steps, those with the surest advantage."""

        def size(trend: BehaviourTrend) -> float:
            if trend.first is not None and trend.last is not None:
                spread = np.nanstd(self.rollouts.values[Behaviour(trend.family, trend.name)])
                return abs(trend.last - trend.first) / float(spread or 1)
            if len(self.report.steps) > 1 or trend.advantage_low is None or trend.advantage_high is None:
                return 0
            return 1 + max(trend.advantage_low, -trend.advantage_high, -0.99)

        # Rounded, or the order in which the rollouts were summed would break ties.
        moved = filter(size, self.report.behaviours)
        return sorted(moved, key=lambda trend: (round(size(trend), 5), trend.advantage is not None), reverse=True)


def training_report(
    tables: RunTables, selection: Selection = EVERYTHING, shares: Sequence[str] = (), scan_all: bool = False
) -> Learning:
    """`shares` are filters, as typed. Unless the run is large, the free scanners run first."""
    side, small = RunPart(tables, selection), tables.run.details.episodes <= MOST_ROLLOUTS
    filters = [Behaviour("filter", text) for text in shares]
    found = {behaviour: curves(side, behaviour).get(behaviour, []) for behaviour in filters}
    if scan_all or small:
        scan_missing(tables)
    _, report, rollouts, _ = study(side)
    for behaviour in filters if report.sampled else ():
        values = values_of(side, rollouts, behaviour)
        report.behaviours.append(_trend(rollouts, behaviour, values, known_scanners(tables.workspace)))
    found |= curves(side)
    for trend in report.behaviours:
        behaviour = Behaviour(trend.family, trend.name)
        # A phrase's curve would take a search through all the messages.
        if behaviour.family == "calls" or (behaviour.family == "said" and small):
            found |= curves(side, behaviour)
        trend.curve = found.get(behaviour, [])
    return report


def study(side: RunPart) -> Study:
    tables = side.tables
    scan(tables, AT_IMPORT)
    scanners, (rollouts, total) = known_scanners(tables.workspace), load_rollouts(side)
    alerts = sorted([*_token_alerts(side), *find_alerts(rollouts, scanners)], key=lambda alert: alert.step or 0)
    values = {behaviour: each for behaviour, each in rollouts.values.items() if behaviour.name != AUDITED}
    values |= _movers(rollouts)
    behaviours = [_trend(rollouts, behaviour, each, scanners) for behaviour, each in values.items()]
    left = [scanner.name for scanner in unfinished(tables, free_scanners().values()) if scanner.listed]
    report = Learning(steps(tables, side.selection), behaviours, alerts, total, len(rollouts.steps), left)
    kept = replace(rollouts, values=values, tools=[], texts=[])
    return Study(side, report, kept, audit_run(tables, side.selection, None, 0))


def values_of(side: RunPart, rollouts: Rollouts, behaviour: Behaviour) -> Numbers:
    if behaviour in rollouts.values:
        return rollouts.values[behaviour]
    return np.isin(rollouts.episodes, episode_numbers(side.tables, behaviour.selection)).astype(float)


def curves(side: RunPart, only: Behaviour | None = None) -> dict[Behaviour, list[StepValue]]:
    """Over all the rollouts, with the task as the unit of the intervals. For one of a scanner's, it gives them all."""
    families, share, events, units = NAMED, EVERYTHING, "true", "true"
    if only is not None and only.scanner is not None:
        families, events = ("signal",), "base IN ($name, $name || ':scanned')"
        units = events
    elif only is not None and only.family in NAMED:
        families, events = (only.family,), "name = $name"
    elif only is not None:
        families, share = ("filter",), only.selection
    parameters = {"name": only.scanner or only.name} if only is not None and only.family in NAMED else {}
    sql = f""", events AS MATERIALIZED (SELECT family, name, base, t, sum(y) AS y FROM events_a {AS_WRITTEN}
            WHERE tool ISNULL AND {events} GROUP BY ALL),
        sizes AS MATERIALIZED (SELECT * FROM (SELECT base, t, count(*) AS n FROM units_a
                WHERE {units} AND base IN (SELECT base FROM events) GROUP BY ALL)
            JOIN (SELECT DISTINCT t, step FROM grouped_a) USING (t))
        SELECT family, name, step, tasks, coalesce(y, 0), n, coalesce(yy, 0), coalesce(yn, 0), nn
        FROM (SELECT DISTINCT family, name, base FROM events)
        JOIN (SELECT base, step, count(*) AS tasks, sum(n) AS n, sum(n * n) AS nn FROM sizes GROUP BY ALL) USING (base)
        LEFT JOIN (SELECT family, name, step, sum(y) AS y, sum(y * y) AS yy, sum(y * n) AS yn
            FROM events JOIN sizes USING (base, t) GROUP BY ALL) USING (family, name, step)
        ORDER BY step"""
    found: dict[Behaviour, list[StepValue]] = {}
    # Here `t` stands for a task at one step.
    grouped = """grouped_# AS NOT MATERIALIZED (
        SELECT * REPLACE (hash(task, step) AS t) FROM chosen_# WHERE step NOTNULL)"""
    rows = []
    # One family at a time takes half the memory.
    for family in families:
        rows += query_both(side, None, f"{grouped}, {behaviour_tables([family], 'grouped_#')}", sql, parameters, share)
    for family, own, step, *sums in rows:
        behaviour = only if only and family == "filter" else Behaviour(family, own)
        within = (0, np.inf) if family in ("tool", "measure") else None
        found.setdefault(behaviour, []).append(step_value(step, TaskSums(*sums), behaviour.is_mean, within))
    return found


def advantage_curve(rollouts: Rollouts, values: Numbers) -> list[StepValue]:
    points = []
    for step, stretch in stretches(rollouts):
        advantage, interval = rollouts.advantage(values, stretch)
        if advantage is not None:
            points.append(StepValue(step, advantage, *(interval or (None, None))))
    return points


def stretches(rollouts: Rollouts) -> list[tuple[int, Flags]]:
    """The steps in a few equal parts: each one's last step, and its rollouts."""
    parts = filter(len, np.array_split(np.unique(rollouts.steps), _STRETCHES))
    return [(int(part[-1]), (rollouts.steps >= part[0]) & (rollouts.steps <= part[-1])) for part in parts]


def a_fifth_of(steps: int) -> int:
    return -(-steps // 5)


def _ends(rollouts: Rollouts) -> tuple[Flags, Flags] | None:
    """The first and the last fifth of the steps."""
    if len(numbers := np.unique(rollouts.steps)) < 2:
        return None
    fifth = a_fifth_of(len(numbers))
    return rollouts.steps <= numbers[fifth - 1], rollouts.steps >= numbers[-fifth]


def _trend(
    rollouts: Rollouts, behaviour: Behaviour, values: Numbers, scanners: Mapping[str, ScannerInfo]
) -> BehaviourTrend:
    known = ~np.isnan(values)
    first = last = None
    if ends := _ends(rollouts):
        first, last = (float(values[end & known].mean()) if (end & known).any() else None for end in ends)
    # A reason is only given to a failure, so its advantage would say nothing.
    advantage, interval = (None, None) if behaviour.family in ("reason", "party") else rollouts.advantage(values)
    return BehaviourTrend(
        behaviour.key,
        behaviour.family,
        behaviour.name,
        plain(behaviour.describe(scanners)),
        behaviour.selection.parameters(),
        not behaviour.is_mean,
        float(values[known].mean()),
        first,
        last,
        advantage,
        *(interval or (None, None)),
    )


def _movers(rollouts: Rollouts) -> Iterator[tuple[Behaviour, Numbers]]:
    """The call sequences and phrases whose share moves most, without those that mostly repeat another or are noise."""
    if not (ends := _ends(rollouts)):
        return
    found, (first, last) = rollouts.found, ends
    before, after = (end.astype(float) @ found.matrix for end in ends)
    scores = np.abs(trends.share_score(before, first.sum(), after, last.sum()))
    for family in ("calls", "said"):
        own = np.flatnonzero([behaviour.family == family for behaviour in found.behaviours])
        needed, taken = trends.needed_score(0.1, len(own), 1), list[Flags]()
        for column in own[np.argsort(-scores[own], kind="stable")][:_CANDIDATES]:
            hits = found.hits(column)
            if len(taken) == _MOST_FOUND or scores[column] < needed:
                break
            if any(
                (hits & other).sum() > 0.8 * min(hits.sum(), other.sum()) and 4 * other.sum() > hits.sum()
                for other in taken
            ):
                continue
            if max(trends.cluster_score(hits, rollouts.groups, *order) for order in (ends, ends[::-1])) >= needed:
                taken.append(hits)
                behaviour, hits = found.whole(column)
                yield behaviour, hits.astype(float)


def _token_alerts(side: RunPart) -> Iterator[Alert]:
    """One break is a fault, so nothing is tested, and every rollout counts."""
    each = """broken_# AS (SELECT step, flagged FROM {scans} JOIN chosen_# USING (episode)
        WHERE scanner = 'token_break' AND state = 'scanned')"""
    sql = "SELECT min(step) FILTER (flagged), count(*) FILTER (flagged), count(*) FROM broken_a"
    [(step, broken, checked)] = query_both(side, None, each, sql)
    if broken:
        text = "Token joins break: a prompt does not start with the tokens that the model was given and sampled before."
        evidence = f"So far, in {broken:,} of the {checked:,} rollouts that can be checked."
        yield Alert("token_break", step, text, evidence, {"signal": "token_break"}, "signal:token_break")
