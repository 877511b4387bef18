import threading
import time

import pytest
from playwright.sync_api import expect

from rollscope.scanners.registry import free_scanners
from rollscope.scans import ahead
from rollscope.scans.tallies import scanner_tallies
from rollscope.store import scanning, scans
from rollscope.store.workspace import Workspace
from rollscope.users.quality import user_scanners
from support.dashboard import running_dashboard
from support.imported import imported
from support.results import agent, user, write_lines


def run_of(workspace, folder, size):
    said = ("I have cancelled your order.", "Which order is it?")
    chats = ({"task_id": n, "reward": 1, "messages": [user(f"Cancel {n}."), agent(said[n % 2])]} for n in range(size))
    return imported(workspace, write_lines(folder / "log.jsonl", chats))


def left(tables):
    return scanning.unfinished(tables, free_scanners().values())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def tables(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "_FEWEST", 1)
    monkeypatch.setattr(scanning, "_CHUNK", 2)
    return run_of(workspace, tmp_path, 40)


def test_a_stopped_idle_scan_is_carried_on_and_gives_the_same(tables, tmp_path, monkeypatch):
    chunks, add = [], scans.ScanDraft.add
    monkeypatch.setattr(scans.ScanDraft, "add", lambda draft, lines: (chunks.append(lines), add(draft, lines)))
    assert not scanning.scan_when_idle(tables, left(tables), stopped=lambda: bool(chunks))
    assert 0 < len(chunks) < 20
    scanning.scan_missing(tables)
    assert len(chunks) == 20
    at_once = run_of(Workspace(tmp_path / "other"), tmp_path, 40)
    scanning.scan_missing(at_once)
    assert scanner_tallies(tables) == scanner_tallies(at_once)


def test_a_caller_takes_over_with_its_own_progress(tables):
    shares = []
    caller = threading.Thread(target=scanning.scan_missing, args=(tables, None, shares.append))
    looks = iter(range(10**9))

    def stopped():
        if next(looks) == 1:
            caller.start()
        return False

    scanning.scan_when_idle(tables, left(tables), stopped)
    caller.join()
    assert shares[-1] == 1
    assert not left(tables)


def test_the_rest_is_scanned_after_a_caller_took_one_scanner(workspace, tables):
    background = ahead.ScansAhead(workspace)
    background.add([tables.run])
    scanning.scan_missing(tables, [left(tables)[0].name])
    wait_until(lambda: not left(tables))
    background.stop()


def test_a_very_large_run_is_left_until_it_is_asked_for(workspace, tables, tmp_path, monkeypatch):
    monkeypatch.setattr(ahead, "_MOST", 39)
    (folder := tmp_path / "small").mkdir()
    small = run_of(workspace, folder, 4)
    background = ahead.ScansAhead(workspace)
    background.add([tables.run, small.run])
    wait_until(lambda: not left(small))
    background.stop()
    assert left(tables)


def test_the_dashboard_scans_a_run_before_a_page_needs_it(page, workspace, tmp_path):
    tables = run_of(workspace, tmp_path, 1000)
    with running_dashboard(workspace.path) as address:
        page.goto(address)
        expect(page.get_by_role("heading", name="Why it fails")).to_be_visible()
        wait_until(lambda: not left(tables) and not scanning.unfinished(tables, user_scanners()))
