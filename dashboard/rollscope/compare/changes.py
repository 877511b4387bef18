"""What changed: the few rows of a comparison's tables that are worth reading first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from rollscope.compare.comparison import Comparison
from rollscope.compare.results import ChangeVerdict, ComparedRow, ComparedTable, RunCount
from rollscope.compare.sums import Measure
from rollscope.compare.wording import describe_row, describe_subject, describe_test, listed, show_counts, show_side
from rollscope.diagnosis.wording import Code, Sentence, describe_cause
from rollscope.model.selection import Selection
from rollscope.stats.paired import LEVEL

_MOST_NAMED = 3
_MOST_LEADS = 2
_LEAD_LEVEL = 0.01
_MOST_UNMOVED = 2
_FEWEST_MISSES = 4
_MOST_OF = 0.7
_NO_EXPLANATION = ("unexplained", "not_recorded")


class Highlight(Struct):
    verdict: ChangeVerdict | Literal["no clear change"]
    name: Sentence
    """Of what changed, without the figures."""
    sentence: Sentence
    test: str
    subject: Selection
    """Opens the evidence on either side."""
    before: RunCount
    after: RunCount

    @property
    def real(self) -> bool:
        return self.verdict != "no clear change"

    @property
    def in_short(self) -> Sentence:
        doubt = "" if self.real else ", which could be noise"
        return [*self.name, ": ", f"{show_side(self.before)} → {show_side(self.after)}{doubt}"]


def what_changed(comparison: Comparison, position: int) -> list[Highlight]:
    """Every change beyond noise, with causes ahead of their misses; then the largest misses that stayed."""
    if position not in comparison.tested:
        return []
    against, behaviours = _behaviours(comparison, position)
    signals, reasons = list(_signals(comparison, position)), _moved(comparison, "reason", position)
    shown = [
        *against,
        *_causes(comparison, position),
        *(_highlight(comparison.table("reason"), row, position) for row in reasons if row.subject.reason != "unknown"),
        *signals[:2],
        *_misses(comparison, position),
        *behaviours,
        *signals[2:],
        *_parties(comparison, position),
    ]
    if not any(highlight.subject.cause for highlight in shown):
        shown += islice(_leads(comparison, position), _MOST_LEADS)
    return [*shown, *islice(_unmoved(comparison, position), _MOST_UNMOVED)]


def changed_errors(highlights: Sequence[Highlight], verdict: Literal["better", "worse"]) -> list[Highlight]:
    """The few to name first: causes where any moved that way, else reasons, scanners, missed goals or leads."""
    moved = [each for each in highlights if each.verdict == verdict]
    for field in ("cause", "reason", "signal", "goal"):
        if named := [each for each in moved if getattr(each.subject, field)]:
            return named[:_MOST_NAMED]
    return [
        lead
        for lead in highlights
        if not lead.real and lead.subject.cause and lead.after.change
        if (lead.after.change.difference < 0) == (verdict == "better")
    ]


def _moved(comparison: Comparison, by: Measure, position: int) -> list[ComparedRow]:
    """The rows that changed beyond noise, by how many conversations or goals the change comes to."""
    rows = [row for row in comparison.table(by).rows if (change := row.cells[position].change) and change.real]
    return sorted(rows, key=lambda row: -abs(_shift(row, position)))


def _shift(row: ComparedRow, position: int) -> float:
    cell = row.cells[position]
    if cell.change is None or cell.mean is not None:
        return 0.0
    return cell.change.difference * (cell.total or 1)


def _causes(comparison: Comparison, position: int) -> Iterator[Highlight]:
    """A kind of cause gives way to one tool and argument where those account for most of its change."""
    table = comparison.table("cause")
    exact = [row for row in _moved(comparison, "cause", position) if not _follows(row, position)]
    rows = list(exact)
    for kind in _moved(comparison, "kind", position):
        shares = (
            _shift(row, position) / _shift(kind, position) for row in exact if row.subject.cause == kind.subject.cause
        )
        if max(shares, default=0) < _MOST_OF:
            rows.append(kind)
    for row in sorted(rows, key=lambda row: -abs(_shift(row, position))):
        if row.subject.cause in _NO_EXPLANATION:
            continue
        highlight = _highlight(table, row, position)
        if row.subject.root:
            highlight.sentence += _largest_part(table, row, position)
        yield highlight


def _largest_part(causes: ComparedTable, kind: ComparedRow, position: int) -> Sentence:
    parts = [r for r in causes.rows if r.subject.cause == kind.subject.cause and not _follows(r, position)]
    if len(parts) < 2:
        return []
    largest = max(parts, key=lambda part: _shift(part, position) * _shift(kind, position))
    counts = f" ({show_counts(largest.cells[0])} → {show_counts(largest.cells[position])})."
    return [" Largest part: ", *describe_subject(largest.subject), counts]


def _follows(row: ComparedRow, position: int) -> bool:
    """Whether it is mostly the consequence of another miss."""
    cells = row.cells[0], row.cells[position]
    return 2 * sum(cell.consequences for cell in cells) > sum(cell.findings or 0 for cell in cells)


def _behaviours(comparison: Comparison, position: int) -> tuple[list[Highlight], list[Highlight]]:
    """The parts of the reward that fell although it did not; and the rest, by relative size, with lengths last."""
    outcome, table = comparison.outcomes[position - 1], comparison.table("behaviour")
    # Trainers log counts of calls, and the reward itself, among its parts. Each figure is named once.
    seen = {(round(outcome.baseline_mean or 0, 9), round(outcome.run_mean or 0, 9))}
    against, others = [], []
    for row in sorted(_moved(comparison, "behaviour", position), key=lambda row: row.subject.reward_part is not None):
        before, after = (round(cell.mean or cell.rate or 0, 9) for cell in (row.cells[0], row.cells[position]))
        if row.subject.reward_part is not None and (before, after) in seen:
            continue
        seen.add((before, after))
        highlight = _highlight(table, row, position)
        if highlight.verdict == "worse" and outcome.change and outcome.change.difference >= 0:
            highlight.sentence.append(
                " The reward rose meanwhile." if outcome.change.real else " The reward did not fall."
            )
            against.append(highlight)
        else:
            is_length = row.behaviour is not None and row.behaviour.name.endswith("length")
            others.append(((is_length, -abs(after - before) / (abs(after) + abs(before) or 1)), highlight))
    return against, [highlight for _, highlight in sorted(others, key=lambda each: each[0])]


def _parties(comparison: Comparison, position: int) -> Iterator[Highlight]:
    """The agent's share of the failures only repeats the reward."""
    for row in _moved(comparison, "party", position):
        if row.subject.party not in ("agent", "unknown"):
            yield _highlight(comparison.table("party"), row, position)


def _signals(comparison: Comparison, position: int) -> Iterator[Highlight]:
    rows = _moved(comparison, "signal", position)
    overall = {row.subject.signal for row in rows if row.subject.tool is None}
    for row in rows:
        if row.subject.tool is None or row.subject.signal not in overall:
            yield _highlight(comparison.table("signal"), row, position)


def _misses(comparison: Comparison, position: int) -> Iterator[Highlight]:
    tools = _moved(comparison, "tool", position)
    named = {row.subject.tool for row in tools}
    groups = [row for row in _moved(comparison, "arguments", position) if row.subject.tool not in named]
    for row in (*tools, *groups):
        yield _highlight(comparison.table("tool"), row, position)


def _leads(comparison: Comparison, position: int) -> Iterator[Highlight]:
    """Where to look first when no cause survives the correction: the kinds that would have passed on their own."""
    table = comparison.table("kind")
    # A few seeds seldom reach the stricter level, even where all of them agree.
    level = LEVEL if comparison.outcomes[position - 1].has_seeds else _LEAD_LEVEL
    for row in sorted(table.rows, key=lambda row: -abs(_shift(row, position))):
        change = row.cells[position].change
        if change and (change.p_value or 0) < level and row.subject.cause not in _NO_EXPLANATION:
            highlight = _highlight(table, row, position)
            highlight.verdict = "no clear change"
            highlight.sentence.append(" Among so many rows, that could be noise.")
            yield highlight


def _highlight(table: ComparedTable, row: ComparedRow, position: int) -> Highlight:
    before, after = row.cells[0], row.cells[position]
    assert after.change is not None
    verb = "fell" if after.change.difference < 0 else "rose"
    subject = row.title or describe_subject(row.subject)
    if table.by in ("reason", "party"):
        subject = [*describe_row(row), f" (rule-based {table.by})"]
    if after.mean is not None:
        each = " a conversation" if row.subject.measure else ""
        sentence = [*subject, f": {verb} from {_means(before)} to {_means(after)}{each}."]
    elif table.of_goals:
        subject = ["Misses of ", *subject]
        sentence = [*subject, f" {verb} from {_amounts(before, after)} goals."]
    else:
        sentence = [*subject, f": {verb} from {_amounts(before, after)} conversations."]
    return Highlight(after.change.verdict, subject, sentence, describe_test(table, after), row.subject, before, after)


def _means(cell: RunCount) -> str:
    return listed([f"{run.mean:,.4g}" for run in cell.runs])


def _amounts(before: RunCount, after: RunCount) -> str:
    totals = {run.total for run in before.runs + after.runs}
    if len(totals) == 1 and (total := totals.pop()):
        return f"{show_counts(before)} to {show_counts(after)} of {total:,}"
    return " to ".join(
        listed([f"{run.count:,}" + (f" of {run.total:,}" if run.total else "") for run in cell.runs])
        for cell in (before, after)
    )


def _unmoved(comparison: Comparison, position: int) -> Iterator[Highlight]:
    """Groups of goals that keep most of their misses, each with the commonest cause of those."""
    table, runs = comparison.table("arguments"), comparison.counted_sides[position].runs
    for row in sorted(table.rows, key=lambda row: -(row.cells[position].count or 0)):
        subject, cell = row.subject, row.cells[position]
        if cell.change is None or cell.change.real or (missed := cell.count or 0) < _FEWEST_MISSES * len(runs):
            continue
        goals = cell.total if table.in_points else sum(comparison.facts(run).conversations for run in runs)
        if missed < _MOST_OF * (missed - cell.change.difference * (goals or 0)):
            continue
        within = (subject.tool or "", subject.arguments or "")
        name = _group(table, subject)
        sentence = [*name, " did not improve" if cell.change.difference >= 0 else " did not clearly improve"]
        causes: Counter[Selection] = Counter()
        for run in runs:
            causes.update({cause: n.findings or 0 for cause, n in comparison.column(run, "cause", within).items()})
        for cause, findings in causes.most_common(1):
            across = f"in {len(runs)} runs " if cell.seeds else ""
            sentence += [f"; {findings:,} of its {missed:,} misses {across}", *_predicate(cause)]
        test = describe_test(table, cell)
        yield Highlight("no clear change", name, [*sentence, "."], test, subject, row.cells[0], cell)


def _group(table: ComparedTable, subject: Selection) -> Sentence:
    """The tool, with just the arguments that tell this group from its others."""
    groups = [set((r.subject.arguments or "").split(",")) for r in table.rows if r.subject.tool == subject.tool]
    if len(groups) == 1:
        return [Code(subject.tool or "")]
    telling = sorted(set((subject.arguments or "").split(",")) - set.intersection(*groups) - {""})
    return [Code(subject.tool or ""), " with ", Code(", ".join(telling))] if telling else describe_subject(subject)


def _predicate(subject: Selection) -> Sentence:
    argument = Code(subject.argument or "")
    predicates: dict[str | None, Sentence] = {
        "missing_argument": ["leave out ", argument],
        "wrong_value": ["have the wrong ", argument],
        "invalid_value": ["have an invalid ", argument],
        "unknown_argument": ["add the unknown ", argument],
        "not_called": ["never make the call"],
    }
    assert subject.cause is not None
    return predicates.get(subject.cause) or [
        "are because ",
        *describe_cause(subject.cause, subject.tool, subject.argument),
    ]
