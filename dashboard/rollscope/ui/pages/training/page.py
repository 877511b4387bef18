"""Training: alerts, behaviours over steps, groups and their advantages, and the token audit."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from statistics import fmean

import streamlit as st
from markupsafe import Markup

from rollscope.compare.pair_queries import RunPart
from rollscope.model.selection import Selection
from rollscope.store.engine import RunTables
from rollscope.store.episodes import episode_numbers
from rollscope.training.learning import Study, a_fifth_of, study
from rollscope.training.rewards import Overview, StepValue, overview
from rollscope.ui.kit import blocks, context, figures, links
from rollscope.ui.kit.context import cached
from rollscope.ui.kit.filter_words import filter_notices
from rollscope.ui.kit.panel import draw
from rollscope.ui.pages.scanners.running import scan_when_needed
from rollscope.ui.pages.training.behaviours import STYLE, alert_cards
from rollscope.ui.pages.training.groups import show_groups, show_rewards
from rollscope.ui.pages.training.steps import show_steps
from rollscope.ui.pages.training.tokens import show_token_audit

_WAITED_FOR = 3_000
"""A larger run's page opens first, and its alerts and behaviours follow."""
_background = ThreadPoolExecutor(2, "training")


class _Work:
    """A run's study, which all browsers share."""

    def __init__(self, side: RunPart) -> None:
        self._side = side
        self._future: Future[Study] | None = None

    @property
    def done(self) -> bool:
        return self._future is not None and self._future.done()

    def start(self) -> Future[Study]:
        self._future = self._future or _background.submit(study, self._side)
        return self._future

    def result(self) -> Study:
        future = self.start()
        if future.exception():
            self._future = None
        return future.result()


def show() -> None:
    tables = context.current_tables()
    run, carried = tables.run, context.current_selection(tables)
    scope = carried.scope()
    whole = scope.but(step=None)
    curves = cached(overview, tables, whole)
    views = {"steps": "Over steps"} if curves.stepped else {"rewards": "Rewards"}
    views |= {"groups": "Groups and advantages", "tokens": "Token audit"}
    view = next((name for name in views if name == st.query_params.get("view")), next(iter(views)))

    explanation = "What a trainer would learn from these rollouts, and whether it saw what was sampled."
    # Over steps, the rest of a filter is plotted.
    notices = filter_notices("training", run, scope if view == "steps" else carried, scope)
    draw(blocks.title("Training", explanation), notices, key="title")
    with st.container():
        scan_when_needed(tables)
    work = _work_for(tables, whole)
    studied = work.result() if work.done or run.details.episodes <= _WAITED_FOR else None
    tabs = {name: links.page("training", run, scope, view=key) for key, name in views.items()}
    draw(
        STYLE,
        alert_cards(run, whole, studied),
        _tiles(tables, whole, curves, studied),
        blocks.tabs(tabs, views[view]),
        key="overview",
    )
    if view == "steps":
        show_steps(tables, scope, curves, studied)
    elif view == "rewards":
        show_rewards(tables, scope, studied)
    elif view == "groups":
        show_groups(tables, scope)
    else:
        show_token_audit(tables, scope)
    if studied is None:
        # Started last, so that it takes no time from the page.
        _await(work.start())


def _work_for(tables: RunTables, scope: Selection) -> _Work:
    side = RunPart(tables, scope)
    if scope.has_labels or scope.labelled_tasks:
        side = side.only(tuple(episode_numbers(tables, scope)))
    return _shared_work(side, tables.expand("{scans}"))


@lru_cache(maxsize=8)
def _shared_work(side: RunPart, scans: str) -> _Work:
    """`scans` changes whenever a scanner has read more."""
    return _Work(side)


@st.fragment(run_every=0.5)
def _await(future: Future[Study]) -> None:
    if future.done():
        st.rerun()


def _during(points: list[StepValue]) -> str:
    return f"at step {points[0].step:,}" if len(points) == 1 else f"in steps {points[0].step:,} to {points[-1].step:,}"


def _tiles(tables: RunTables, scope: Selection, curves: Overview, studied: Study | None) -> Markup:
    def tile(label: str, value: str, note: str, **more: str) -> Markup:
        return blocks.tile(label, value, note, links.page("training", tables.run, scope, **more))

    reward, note = figures.decimal(curves.mean_reward), "no training steps are recorded"
    if curves.rewards:
        # One step's few tasks can hide the trend.
        fifth = a_fifth_of(len(curves.rewards))
        first, last = curves.rewards[:fifth], curves.rewards[-fifth:]
        reward = figures.decimal(fmean(point.value for point in last))
        note = f"{_during(last)}; {fmean(point.value for point in first):.3f} {_during(first)}"
    elif curves.stepped:
        note = "no rollout has a reward"
    flat, flat_note = "no groups", "no task has two scored rollouts"
    if curves.groups:
        flat = figures.percent(curves.no_signal / curves.groups)
        flat_note = f"{curves.no_signal:,} of {figures.counted(curves.groups, 'group')}"
    faults, faults_note = "…", "checking"
    if studied and studied.tokens.affected is None:
        faults, faults_note = "not checkable", "no token ids to check"
    elif studied:
        faults = figures.percent(studied.tokens.affected_share)
        faults_note = f"{studied.tokens.affected:,} of {studied.tokens.checkable:,} with ids"
    return blocks.tiles(
        tile("Mean reward", reward, note),
        tile("Groups with no signal", flat, flat_note, view="groups", groups="no_signal"),
        tile("Episodes with a token fault", faults, faults_note, view="tokens"),
    )
