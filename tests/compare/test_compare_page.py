import re

import pytest
from playwright.sync_api import expect

import rollscope
from support import results
from support.dashboard import running_dashboard

HOSTILE = "<img src=http://example.invalid/x> $5"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    scope = rollscope.open(folder / "workspace")
    runs = {
        "base": [results.cancellation(task, right=task < 2) for task in range(14)],
        "sft": [results.cancellation(task, right=task > 0) for task in range(14)],
        HOSTILE: [results.cancellation(task, right=task < 3) for task in range(5)],
        "air": [results.tau_record(task, actions=[("fly", {"to": task})]) for task in range(5)],
        "sft-2": [results.cancellation(task, right=task > 1) for task in range(14)],
        "sft-3": [results.cancellation(task, right=task not in (3, 4)) for task in range(13)],
    }
    for number, (name, records) in enumerate(runs.items()):
        scope.import_runs(results.write(folder / f"{number}.json", records), name=name)
    scope.label("base", 2, fault="task")
    with running_dashboard(folder / "workspace") as address:
        yield f"{address}/compare"


def test_it_opens_on_base_and_sft_and_a_cell_opens_its_conversations(page, address):
    page.goto(f"{address}?outcome=failed")
    expect(page.get_by_text("sft is better than base")).to_be_visible()
    expect(page.get_by_text("would bias a paired comparison")).to_be_visible()
    expect(page.locator(".outcome ol > li").first).to_contain_text(
        "cancel_order has the wrong reason: fell from 12 to 1"
    )
    # The page is drawn again after its first scan, which voids a download that is just starting.
    page.wait_for_selector("[data-test-script-state=notRunning]")
    for button, text in (("LaTeX", r"\begin{tabular}"), ("HTML report", "What changed")):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).first.click()
        assert text in download.value.path().read_text(encoding="utf-8")
    page.get_by_role("table", name="Missed goals by tool").get_by_role("link", name="12 of 14").click()
    expect(page).to_have_url(re.compile(r"/conversations\?run=1&tool=cancel_order&goal=missed$"))


def test_a_label_leaves_its_task_out_of_both_runs(page, address):
    page.goto(f"{address}?baseline=1&runs=2")
    page.get_by_label("Filter by label").select_option(label="Only tasks without fault: task")
    expect(page.get_by_text("Tasks were chosen by their labels")).to_be_visible()
    page.get_by_role("table", name="Missed goals by tool").get_by_role("link", name="11 of 13").click()
    expect(page.locator("#count")).to_contain_text("/ 11")


def test_a_cell_on_shared_tasks_opens_only_those(page, address):
    page.goto(f"{address}?baseline=1&runs=3")
    expect(page.get_by_text(f"The difference between {HOSTILE} and base is within noise.")).to_be_visible()
    page.get_by_role("table", name="Missed goals by tool").get_by_role("link", name="3 of 5").click()
    expect(page.locator("#count")).to_have_text("1 / 3 of 14")
    page.get_by_role("link", name="Export these 3").click()
    expect(page.locator(".tile", has_text="Episodes used")).to_contain_text("of 3")


def test_the_tab_keeps_its_runs_and_tests_a_carried_filter(page, address):
    page.goto(f"{address}?baseline=3&runs=2&section=tasks&tool=cancel_order&goal=missed")
    expect(page.get_by_role("table", name="Conversations that fit the filter")).to_contain_text("2 of 5")
    page.get_by_role("link", name="Better reward 2").click()
    expect(page.get_by_role("table", name="Tasks").locator("tbody tr")).to_have_count(2)
    page.locator("nav").first.get_by_role("link", name="Training").click()
    expect(page.get_by_role("table", name="Rewards")).to_be_visible()
    page.locator("nav").first.get_by_role("link", name="Compare").click()
    expect(page.get_by_text(f"The difference between sft and {HOSTILE} is within noise.")).to_be_visible()


def test_a_task_opens_in_two_lanes(page, address):
    page.goto(f"{address}?baseline=1&runs=2")
    page.get_by_role("link", name="the 12 better").click()
    expect(page.get_by_role("table", name="Tasks").locator("tbody tr")).to_have_count(12)
    page.get_by_role("link", name="Regressed 1").click()
    expect(page.get_by_role("table", name="Tasks").locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="0", exact=True).click()
    expect(page.locator(".call.parting mark")).to_have_text(["reason: ordered by mistake", "reason: no longer needed"])


def test_other_tasks_are_refused_and_each_section_shows(page, address):
    page.goto(f"{address}?baseline=1&runs=2")
    page.get_by_label("Add a run").select_option(label="air")
    expect(page.get_by_text("air cannot be paired with base")).to_be_visible()
    shown = {
        "Error tables": "Conversations by cause and argument",
        "Goals per turn": "Share of goals hit so far",
        "Published reference": "There are no conversations behind them",
    }
    for tab, text in shown.items():
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.get_by_text(text)).to_be_visible()


def test_repeats_join_a_side_and_each_ones_count_opens_its_conversations(page, address):
    page.goto(f"{address}?baseline=1&runs=2")
    expect(page.get_by_text("but not the luck of training")).to_be_visible()
    page.get_by_role("link", name="Compare them as repeats").click()
    expect(page).to_have_url(re.compile("runs=2~5~6"))
    expect(page.get_by_text("By run: sft 0.923, sft-2 0.846, sft-3 0.846.")).to_be_visible()
    table = page.get_by_role("table", name="Missed goals by tool")
    expect(table).to_contain_text("1 · 2 · 2 of 13")
    with page.expect_download() as download:
        page.get_by_role("button", name="Markdown").last.click()
    assert "12.8% (1, 2 and 2 of 13)" in download.value.path().read_text(encoding="utf-8")
    table.get_by_title("sft-2").get_by_role("link").click()
    expect(page.locator("#count")).to_have_text("1 / 2 of 14")
    page.locator("nav").first.get_by_role("link", name="Compare").click()
    page.get_by_role("link", name="Remove sft-3").click()
    expect(page).to_have_url(re.compile("runs=2~5&"))
    page.get_by_label("Add a repeat").select_option(label="sft-3")
    expect(page).to_have_url(re.compile("baseline=1~6&runs=2~5&"))


def test_a_lane_chooses_among_the_runs_of_its_side(page, address):
    page.goto(f"{address}?baseline=1&runs=2~5&section=tasks&open=1")
    expect(page.get_by_text("First differing call: base calls")).to_be_visible()
    page.get_by_role("link", name="sft ✓").click()
    expect(page.get_by_text("Both make the same calls")).to_be_visible()


def test_several_sides_read_at_a_glance_and_nothing_is_clipped_or_folded(page, address):
    page.set_viewport_size({"width": 900, "height": 900})
    page.goto(f"{address}?baseline=1&runs=2,5,6")
    rows = page.get_by_role("table", name="At a glance").locator("tbody tr")
    expect(rows.first).to_contain_text("Wrong value: 84.6% → 7.7%, which could be noise")
    expect(page.get_by_role("table", name="Missed goals by tool")).to_be_visible()
    expect(page.locator(".outcome details")).to_have_count(0)
    assert page.locator(".scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    own = page.locator(".chip .dot").first.get_attribute("style")
    page.get_by_role("link", name="Published reference").click()
    published = page.get_by_role("table", name="Published: missed goals by tool")
    expect(published.locator("th", has_text="SFT").locator(".dot")).to_have_attribute("style", own)
