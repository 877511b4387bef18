"""Whether each side's reward changed, and what changed: a line for each side, and then a card."""

from collections.abc import Sequence
from functools import partial

from markupsafe import Markup

from rollscope.compare.changes import Highlight, changed_errors, what_changed
from rollscope.compare.comparison import Comparison
from rollscope.compare.results import RewardOutcome, TestedChange
from rollscope.compare.wording import ERRORS, UNCHANGED, describe_outcome, describe_reward, seed_means
from rollscope.model.nouns import counted
from rollscope.ui.kit import blocks, links
from rollscope.ui.kit.blocks import Column, tag
from rollscope.ui.kit.notices import in_page_words
from rollscope.ui.pages.compare.address import Addresses, maybe_link, run_name, side_colours, verdict_badge

_GLANCE_NOTE = "Errors are shares of conversations or of goals. These changed most; the cards below list the rest."
_PENDING = blocks.paragraph("Working it out…", tone="muted")


def outcome_cards(comparison: Comparison, addresses: Addresses | None, highlights: bool = True) -> Markup:
    """Without `highlights` the cards need none of the error tables, and so are ready sooner."""
    colours = side_colours(comparison.sides)
    reach = max((abs(end) for o in comparison.outcomes if o.change for end in _ends(o.change)), default=0) or 1
    cards, lines = [], []
    for position, outcome in enumerate(comparison.outcomes, start=1):
        if outcome.refusal:
            rest = " The tables show it as it is, with no change and no test."
            cards.append(blocks.notice(in_page_words(outcome.refusal), rest, tone="warn"))
            continue
        changes, errors = _PENDING, [_PENDING, Markup()]
        if highlights:
            found = what_changed(comparison, position)
            changes = _changes(comparison, position, found, addresses)
            none = blocks.toned("muted", "None beyond noise" if comparison.scanning else "None so far")
            errors = [_errors(changed_errors(found, verdict), position, addresses) or none for verdict in ERRORS]
        reward = _reward(outcome, colours[position], reach * 1.1, position, addresses)
        cards.append(tag("div.outcome", tag("div", reward), tag("div", tag("h2", "What changed"), changes)))
        lines.append([run_name(outcome.run.name, colours[position]), *_reward_cells(outcome), *errors])
    if len(lines) > 1:
        columns = [Column("Run"), Column("Reward", True), Column("Difference", True), Column("Verdict")]
        columns += map(Column, ERRORS.values())
        cards.insert(0, tag("div.glance", blocks.table(columns, lines, "At a glance"), tag("p.note", _GLANCE_NOTE)))
    return blocks.join(cards)


def _reward_cells(outcome: RewardOutcome) -> list[blocks.Content]:
    if outcome.change is None:
        return ["unknown", "", ""]
    means = f"{outcome.baseline_mean:.3f} → {outcome.run_mean:.3f}"
    return [means, blocks.bold(f"{outcome.change.difference:+z.3f}"), verdict_badge(outcome.change.verdict)]


def _errors(errors: Sequence[Highlight], position: int, addresses: Addresses | None) -> Markup:
    """Each opens its conversations in the side that has more of them, or the tables where that has several runs."""
    items = []
    for error in errors:
        fell = error.after.change and error.after.change.difference < 0
        side, cell = (0, error.before) if fell else (position, error.after)
        href = None
        if addresses:
            section = "behaviours" if error.subject.reason else "tables"
            href = addresses.page(section=section) if cell.seeds else addresses.evidence(side, 0, error.subject)
        *name, shift = error.in_short
        items.append(tag("div", maybe_link(blocks.join([*name, tag("span.shift", shift)]), href)))
    return blocks.join(items)


def _ends(change: TestedChange) -> tuple[float, float]:
    return change.interval or (change.difference, change.difference)


def _reward(outcome: RewardOutcome, colour: str, reach: float, position: int, addresses: Addresses | None) -> Markup:
    side, change = outcome.run, outcome.change
    agent = side.runs[0].tables.run.details.agent
    parts = [
        Markup("<h2>{} {}</h2>").format(
            run_name(side.name, colour), blocks.badge(agent) if agent == "rule-based" else ""
        )
    ]
    if change:
        parts.append(Markup('<span class="figure">{}</span>').format(f"{change.difference:+z.3f}"))
        parts += [verdict_badge(change.verdict), _interval(change, colour, reach)]
    parts.append(blocks.paragraph(describe_outcome(outcome)))
    parts.append(blocks.paragraph(describe_reward(outcome), tone="muted"))
    if addresses:
        page = partial(addresses.page, section="tasks", of=position)
        moved = {"better": outcome.improved, "worse": outcome.regressed}
        tasks = [blocks.link(f"the {count:,} {way}", page(fate=way)) for way, count in moved.items() if count]
        tasks.insert(0, blocks.link("all tasks", page()))
        parts.append(blocks.paragraph("See ", blocks.join(tasks, " · "), tone="muted"))
    if seeds := seed_means(outcome):
        means = (
            blocks.join(
                [maybe_link(run.name, links.page("runs", run.tables.run) if addresses else None), f" {mean:.3f}"]
            )
            for run, mean in seeds
        )
        parts.append(blocks.paragraph("By run: ", blocks.join(means, ", "), ".", tone="muted"))
    if outcome.caveats:
        parts.append(Markup("<ul>{}</ul>").format(blocks.join(map(Markup("<li>{}</li>").format, outcome.caveats))))
    return blocks.join(parts)


def _interval(change: TestedChange, colour: str, reach: float) -> Markup:
    low, high, point = (0.5 + value / (2 * reach) for value in (*_ends(change), change.difference))
    return Markup(
        '<div class="interval" aria-hidden="true"><hr>'
        '<u style="left:{:.1%};right:{:.1%};background:{colour}"></u><s></s>'
        '<i style="left:{:.1%};background:{colour}"></i><span><span>← worse</span>0<span>better →</span></span></div>'
    ).format(low, 1 - high, point, colour=colour)


def _changes(comparison: Comparison, position: int, found: Sequence[Highlight], addresses: Addresses | None) -> Markup:
    if position not in comparison.tested:
        apart = "These runs have no task that all of them share. Remove one to see what changed."
        return blocks.paragraph(apart, tone="muted")
    real, rest, notes = [], [], []
    for highlight in found:
        entry = tag("div", *highlight.sentence, tag("small", _evidence(comparison, position, highlight, addresses)))
        if highlight.real:
            real.append(tag("li", verdict_badge(highlight.verdict), entry))
        else:
            rest.append(entry)
    if (shared := comparison.facts(comparison.counted[0]).tasks) < comparison.outcomes[position - 1].tasks:
        notes.append(f"Counted on the {counted(shared, 'task')} that all the compared runs share.")
    if not real and comparison.scanning:
        notes.append("No single reason, cause, scanner or behaviour changed by more than noise would explain.")
    elif not real:
        notes.append("So far, no single reason, cause or behaviour changed by more than noise would explain.")
    return blocks.join(
        [
            blocks.paragraph(" ".join(notes), tone="muted") if notes else "",
            tag("ol", *real),
            tag("div.unchanged", tag("h3", UNCHANGED), *rest) if rest else "",
        ]
    )


def _evidence(comparison: Comparison, position: int, highlight: Highlight, addresses: Addresses | None) -> Markup:
    """Each run's conversations, and the test."""
    is_mean = highlight.after.mean is not None
    if is_mean and all(cell.count == cell.total for cell in (highlight.before, highlight.after)):
        return blocks.join([highlight.test])
    sides = []
    for side, cell in ((0, highlight.before), (position, highlight.after)):
        counts = []
        for seed, (run, own) in enumerate(zip(comparison.sides[side].runs, cell.runs, strict=True)):
            href = addresses.evidence(side, seed, highlight.subject) if addresses and own.count else None
            counts.append(maybe_link(f"{own.count or 0:,} in {run.name}", href))
        sides.append(blocks.join(counts, ", "))
    return blocks.join(
        ["Conversations with any: " if is_mean else "", blocks.join(sides, " → "), f" ({highlight.test})"]
    )
