"""What a page works on: the workspace, the run and filter in the address, and what this browser may do.

The address is the only state that pages share."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar, cast

import streamlit as st

from rollscope.model.errors import RollscopeError
from rollscope.model.run import Run
from rollscope.model.selection import Selection
from rollscope.runs.upgrade import open_workspace
from rollscope.store.engine import RunTables
from rollscope.store.freshness import Fresh
from rollscope.store.runs import list_runs
from rollscope.store.workspace import Workspace
from rollscope.ui.kit.panel import redirect
from rollscope.ui.shell.gate import visitors_are_trusted

if TYPE_CHECKING:
    from rollscope.compare.pair_queries import RunPart
    from rollscope.scans.ahead import ScansAhead


@cache
def workspace() -> Workspace:
    return open_workspace()


@cache
def scans_ahead() -> "ScansAhead":
    from rollscope.scans.ahead import ScansAhead

    return ScansAhead(workspace())


def all_runs() -> list[Run]:
    return list_runs(workspace())


def chosen_run(runs: list[Run]) -> Run | None:
    return _run_named(runs, st.query_params.get("run"))


def current_tables() -> RunTables:
    return tables_of(st.query_params.get("run"))


def tables_of(wanted: int | str | None) -> RunTables:
    """Looked up for each request, since a job or an import may have published a new version."""
    run = _run_named(all_runs(), None if wanted is None else str(wanted))
    if run is None:
        raise RollscopeError("This run is not in this workspace. It may have been deleted.")
    return RunTables(workspace(), run)


def _run_named(runs: list[Run], wanted: str | None) -> Run | None:
    """By id, else by name; with neither, the newest."""
    if wanted is None:
        return runs[-1] if runs else None
    return next((r for r in runs if str(r.id) == wanted), None) or next((r for r in runs if r.name == wanted), None)


def current_selection(tables: RunTables | None = None) -> Selection:
    """With `tables`, it is ready to be applied to them."""
    selection = Selection.from_address(st.query_params.to_dict())
    return selection if tables is None else ready(tables, selection)


def ready(tables: RunTables, selection: Selection) -> Selection:
    """Works out first what a filter needs beyond the run's tables."""
    if selection.paired is not None:
        return _on_paired_tasks(tables, selection)
    return selection


def sides_named(ids: Iterable[str], scope: Selection) -> "list[RunPart]":
    """The sides of a comparison. Each is a run's id or name, with or without `@STEP`."""
    from rollscope.compare.sides import side_of, split_step

    runs = all_runs()
    known = {run.name: run for run in runs} | {str(run.id): run for run in runs}
    sides = []
    for text in ids:
        name, step = (text, None) if text in known else split_step(text)
        if name not in known:
            raise RollscopeError("A run in this link is not in this workspace. It may have been deleted.")
        sides.append(side_of(workspace(), known[name], step, scope))
    return list(dict.fromkeys(sides))


def _on_paired_tasks(tables: RunTables, selection: Selection) -> Selection:
    """Turns the filter `paired` into the episodes that its comparison counts."""
    from rollscope.compare.comparison import Comparison
    from rollscope.compare.sides import fair_scope

    sides = sides_named((selection.paired or "").split(","), fair_scope(selection).but(step=None))
    for side in cached(Comparison, *sides).counted:
        if side.tables.run.id == tables.run.id and side.selection.step in (None, selection.step):
            only = side.selection.only
            return selection.but(paired=None, counted=True) if only is None else selection.but(only=only)
    raise RollscopeError("This run is not part of the comparison that the link names.")


def read_only() -> bool:
    return workspace().read_only


def may_use_server() -> bool:
    """Whether this browser may name the server's paths, code or key variables, and so import, simulate, judge and
    change runs. Any other visitor browses and labels."""
    return visitors_are_trusted() and not read_only()


def go_to(address: str) -> NoReturn:
    """Leave for an address from `links`."""
    redirect(address)
    st.stop()


P = ParamSpec("P")
T = TypeVar("T")


def cached(function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """For a function of a run's tables and labels; a result that read labels is redone once they change.

    All browsers share the result: do not alter it.
    """
    # A run's next version takes the place of the last, or one that grows would fill the memory with old results.
    runs = tuple((RunTables, each.run.id) if isinstance(each, RunTables) else each for each in arguments)
    slot = _slot(function, runs, tuple(keywords.items()))
    result = slot.get(arguments)
    if result is None:
        slot.clear()
        result = slot[arguments] = Fresh(lambda: function(*arguments, **keywords))
    return cast(T, result.get())


@lru_cache(maxsize=256)
def _slot(*_key: Hashable) -> dict[Hashable, Fresh[Any]]:
    return {}
