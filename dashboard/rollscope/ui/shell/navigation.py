"""The list of pages, and the bar that leads to them."""

import importlib
from functools import partial
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from rollscope.model.run import Run
from rollscope.model.selection import FILTERS
from rollscope.ui.kit import blocks, context, notices
from rollscope.ui.kit.blocks import tag
from rollscope.ui.kit.live import news_badge
from rollscope.ui.kit.notices import explained
from rollscope.ui.kit.panel import draw
from rollscope.ui.shell.server import chart_script

_ASSETS = Path(__file__).with_name("assets")
_TABS = {
    "Runs": {"runs": "Runs"},
    "Conversations": {"conversations": "Conversations"},
    "Failures": {
        "failures": "Reasons and causes",
        "scanners": "Scanners",
        "tasks": "Tasks",
        "labels": "Labels",
        "report": "Report",
    },
    "Turns": {"turns": "Turns"},
    "Users": {"users": "Users"},
    "Compare": {"compare": "Compare"},
    "Training": {"training": "What is learnt", "export": "Export"},
    "Simulate": {"simulate": "Simulations", "retry": "Retry"},
}
"""Each tab's pages, with their titles. A page's name is its package in `pages`, and its address."""
_OF_NO_ONE_RUN = ("compare", "simulate")
_SHARED = ("run", *FILTERS, "episode", "node", "call", "message", "aim", "merged", "sample", "seed", "as_of")
"""What a tab takes along: the run, the filter, and the place among its conversations."""
_NEWEST_SCANNED_AHEAD = 3
"""Beside the run on the page. Compare opens on the newest."""
_VISITOR = "You can browse and label. To import, simulate or change runs here, start Rollscope with --trust-visitors."


def show() -> None:
    st.set_page_config(page_icon=_ASSETS / "icon.svg", layout="wide")
    st.html(_ASSETS / "app.css")
    pages = [
        st.Page(partial(_show_page, name), title=f"{name.title()} · Rollscope", url_path=name, default=name == "runs")
        for titles in _TABS.values()
        for name in titles
    ]
    st.navigation(pages, position="hidden").run()


def _show_page(name: str) -> None:
    with explained(blocks.link("Back to the runs", "./")):
        runs = context.all_runs()
        draw(_bar(name, runs), key="navigation")
        if runs or name in ("runs", *_OF_NO_ONE_RUN):
            importlib.import_module(f"rollscope.ui.pages.{name}.page").show()
        else:
            draw(blocks.empty("No runs yet", *notices.importing("a results file")))
        context.scans_ahead().add(filter(None, (context.chosen_run(runs), *runs[::-1][:_NEWEST_SCANNED_AHEAD])))


def _bar(current: str, runs: list[Run]) -> Markup:
    tabs = [
        _link(title, next(iter(pages)), "page" if current in pages else None)
        for title, pages in _TABS.items()
        if title != "Simulate" or context.may_use_server()
    ]
    icon = Markup((_ASSETS / "icon.svg").read_text(encoding="utf-8"))
    parts = [tag("span.brand", icon, tag("b", "Rollscope")), tag("span.tabs", *tabs)]
    if runs and current not in _OF_NO_ONE_RUN:
        parts.append(_run_picker(runs))
    parts.append(news_badge(current, runs))
    if context.read_only():
        parts.append(blocks.badge("Read-only"))
    elif not context.may_use_server():
        parts.append(tag("span.badge", "Visitor", title=_VISITOR))
    siblings = next(pages for pages in _TABS.values() if current in pages)
    links = [_link(title, name, "true" if name == current else None) for name, title in siblings.items()]
    below = tag("div.pages", *links) if len(links) > 1 else None
    bar = tag("nav", tag("div.top", *parts), below, data_shared=" ".join(_SHARED))
    if "sample" in st.query_params and current not in ("conversations", "simulate"):
        bar += blocks.paragraph("The review's random sample applies only in Conversations.", tone="muted")
    return bar


def _link(title: str, page: str, current: str | None) -> Markup:
    href = "./" if page == "runs" else f"./{page}"
    return tag("a", title, href=href, aria_current=current, data_script=chart_script(page))


def _run_picker(runs: list[Run]) -> Markup:
    chosen = context.chosen_run(runs)
    options = [tag("option", run.name, value=f"?run={run.id}", selected=run is chosen) for run in reversed(runs)]
    if chosen is None:
        options.insert(0, tag("option", "Choose a run", selected=True, disabled=True))
    return tag("span.run", tag("select", *options, aria_label="Run", title="Run", data_go=""))
