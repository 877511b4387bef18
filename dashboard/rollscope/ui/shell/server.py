"""Starting the dashboard's server."""

import importlib
import os
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

import click
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rollscope.model.errors import RollscopeError
from rollscope.model.run import Run
from rollscope.store.workspace import WORKSPACE_VARIABLE, Workspace
from rollscope.ui.shell.gate import TOKEN_VARIABLE, is_loopback, visitors_are_trusted
from rollscope.ui.shell.live_news import send_news

_USUAL_PORTS = range(8501, 8601)
_PACKAGE = Path(__file__).resolve().parents[2]
_APP_FILES = (_PACKAGE / "app" / "app.py", _PACKAGE.parent / "app.py")
"""In a wheel, and in a checkout."""
_SCRIPT_FOLDERS = ("kit/assets", "pages/conversations/assets")
_VIEWER_ROUTES = "rollscope.ui.pages.conversations.routes"
_SLOW_TO_IMPORT = ("duckdb", _VIEWER_ROUTES, "pandas", "scipy.special")
_WITH_CHARTS = ("turns", "compare", "training")


def choose_port(host: str, wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        try:
            with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET):
                return port
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
    raise RollscopeError(f"Port {port} of {host} cannot be used: {reason.lower()}. Choose another with --port.")


def serve(workspace: Workspace, host: str, port: int, run: Run | None, open_browser: bool) -> None:
    """Returns when the server is stopped."""
    from streamlit.web import cli

    os.environ[WORKSPACE_VARIABLE] = str(workspace.path)
    if not is_loopback(host) and not os.environ.get(TOKEN_VARIABLE):
        os.environ[TOKEN_VARIABLE] = secrets.token_urlsafe(24)
        print(f"Visitors sign in with the token {os.environ[TOKEN_VARIABLE]}  (set {TOKEN_VARIABLE} to choose one)")
    if not visitors_are_trusted():
        print("Visitors cannot import, simulate, judge or change runs, unless you add --trust-visitors.")
    reachable_at = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    query = "" if run is None else f"?run={run.id}"
    threading.Thread(target=_announce, args=(reachable_at, port, query, open_browser), daemon=True).start()
    # These are in config.toml too; flags also outrank any STREAMLIT_* variable that would undo them.
    flags = [f"--server.address={host}", f"--server.port={port}", "--browser.gatherUsageStats=false"]
    flags += [
        f"--server.allowedHosts={name}" for name in (["*"] if os.environ.get(TOKEN_VARIABLE) else {host, "localhost"})
    ]
    if not visitors_are_trusted():
        # A traceback names the server's paths. The terminal still shows it.
        flags.append("--client.showErrorDetails=type")
    # Ctrl+C is the usual way to stop it.
    with suppress(click.Abort):
        cli.main(["run", str(next(script for script in _APP_FILES if script.is_file())), *flags], standalone_mode=False)


def routes() -> list[BaseRoute]:
    """Scripts keep their paths within `ui`, so that they import each other alike on disk and in a browser."""
    scripts = [
        Mount(f"{base_path()}/scripts/{folder}", _RevalidatedFiles(directory=_PACKAGE / "ui" / folder))
        for folder in _SCRIPT_FOLDERS
    ]
    return [Mount(f"{base_path()}/api", _viewer_routes), WebSocketRoute(f"{base_path()}/news", send_news), *scripts]


async def _viewer_routes(scope: Scope, receive: Receive, send: Send) -> None:
    # Imported late, so that the server answers sooner, and in a thread, so that it goes on answering.
    module = await run_in_threadpool(importlib.import_module, _VIEWER_ROUTES)
    await module.router(scope, receive, send)


class _RevalidatedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Or a browser could mix the scripts of two versions.
        response.headers["Cache-Control"] = "no-cache"
        return response


@cache
def chart_script(page: str) -> str | None:
    """The address of Streamlit's copy of Plotly, for a page that draws charts. It takes half a second to load."""
    import streamlit

    if page not in _WITH_CHARTS:
        return None
    found = Path(streamlit.__file__).parent.glob("static/static/js/PlotlyChart.*.js")
    return next((f"./static/js/{script.name}" for script in found), None)


class NameScripts:
    """Names the viewer's scripts in its page's headers, so that the browser fetches them while Streamlit starts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        files = (file for folder in _SCRIPT_FOLDERS for file in (_PACKAGE / "ui" / folder).glob("*.js"))
        paths = (file.relative_to(_PACKAGE / "ui").as_posix() for file in files)
        self._links = ", ".join(f"<./scripts/{path}>; rel=modulepreload" for path in paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_links(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Link"] = self._links
            await send(message)

        is_viewer = scope.get("path") == f"{base_path()}/conversations"
        await self._app(scope, receive, send_with_links if is_viewer else send)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    # Components can be registered only once Streamlit's runtime is up.
    from rollscope.runs.examples import add_examples_at_first_start
    from rollscope.ui.kit import context

    # A workspace that cannot be written has no examples; one that cannot be opened says so on the page.
    with suppress(RollscopeError, OSError):
        add_examples_at_first_start(context.workspace())
    threading.Thread(target=_warm_up, daemon=True).start()
    yield
    from rollscope.live.watching import stop_all

    await run_in_threadpool(stop_all)
    with suppress(RollscopeError, OSError):
        await run_in_threadpool(context.scans_ahead().stop)


def base_path() -> str:
    """Empty, or with a slash before it and none after."""
    from streamlit import get_option

    return f"/{get_option('server.baseUrlPath').strip('/')}".rstrip("/")


def _warm_up() -> None:
    """While the browser loads its scripts, so that no page's first visit pays for these."""
    for module in _SLOW_TO_IMPORT:
        importlib.import_module(module)


def _announce(host: str, port: int, query: str, open_browser: bool) -> None:
    # The port opens before start-up is over; an answer comes only after it.
    while True:
        with closing(HTTPConnection(host, port)) as connection, suppress(OSError):
            connection.request("GET", "/_stcore/health")
            connection.getresponse()
            break
        time.sleep(0.05)
    if ":" in host:
        host = f"[{host}]"
    address = f"http://{host}:{port}{base_path()}/{query}"
    print(f"Rollscope is at {address}  (Ctrl+C stops it)", flush=True)
    if open_browser:
        webbrowser.open(address)
