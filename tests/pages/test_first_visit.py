"""What a newcomer meets on the example runs: the first tree, the Report page, carried filters and Simulate's form."""

import re

import pytest
from playwright.sync_api import expect

import rollscope
from rollscope.runs.examples import add_examples
from support.browsing import downloaded, settle, visit
from support.dashboard import running_dashboard
from support.results import agent, call, tau2_file, tau2_simulation, tau_record, user, write
from support.samples import SAMPLES, needs_samples

_CONTRAST = """(button) => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, place) => sum + value * [0.2126, 0.7152, 0.0722][place], 0.05);
  const style = getComputedStyle(button);
  return light(style.color) / light(style.backgroundColor);
}"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    api = rollscope.open(folder / "workspace")
    late = [agent("Which?"), user("That one."), agent("Sure?"), user("Yes."), *call("cancel_order", {"id": "1"})]
    api.import_runs(write(folder / "late.json", [tau_record(0, 0, 1, [("cancel_order", {"id": "1"})], late)]))
    looks = tau2_simulation(calls=[("assistant", "look", {}, False)])
    api.import_runs(write(folder / "looks.json", tau2_file([looks], [{"name": "look", "arguments": {}}])))
    api.simulate("done", limit=1)
    add_examples(api.workspace)
    return api


@pytest.fixture(scope="module")
def address(api):
    with running_dashboard(api.workspace.path) as address:
        yield address


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).blur()
    settle(page)


def test_the_first_conversation_is_a_failure_in_a_tree_and_its_filter_reaches_the_report(page, address):
    page.set_viewport_size({"width": 1100, "height": 700})
    visit(page, f"{address}/conversations")
    expect(page.locator(".decisive")).to_contain_text("confidence")
    expect(page.locator("#tree :is(.miss, .both) .calls").first).to_have_text(re.compile(r"\w"))
    assert page.locator("#transcript").bounding_box()["height"] > 250

    page.get_by_label("Outcome").select_option("failed")
    expect(page.locator("#count")).to_contain_text(" of ")
    failed = re.search(r"/ (\S+) of", page.locator("#count").inner_text())[1]
    page.locator("#list-foot").get_by_role("link", name="Report").click()
    expect(page.get_by_text(f"It counts {failed} conversations, and shows up to 10.")).to_be_visible()
    assert f"10 of {failed} shown" in downloaded(page, page.get_by_role("button", name="Download the report"))
    assert r"\begin{tabular}" in downloaded(page, page.get_by_role("button", name="LaTeX"))


def test_every_point_of_the_cumulative_chart_opens_a_hit(page, address):
    visit(page, f"{address}/turns?run=late")
    points = page.locator(".st-key-cumulative .scatterlayer .point")
    expect(points).to_have_count(2)
    expect(page.locator(".st-key-cumulative .xtick")).to_have_text(["1", "2", "3"])
    points.last.click(force=True)
    expect(page).to_have_url(re.compile("conversations.*turn=3"))
    expect(page.locator("#count")).to_have_text("1 / 1")


def test_turns_says_which_goals_it_counts_and_what_it_passes_over(page, address):
    visit(page, f"{address}/turns?run=looks&informational=true&cause=not_called")
    expect(page.get_by_role("link", name="Informational goals")).to_have_attribute("aria-current", "true")
    expect(page.get_by_text(re.compile("Not applied on this page.*: not called Back"))).to_be_visible()


@pytest.mark.parametrize(
    ("name", "unused"),
    [("", "outcome=failed"), ("tasks", "outcome=failed"), ("scanners", "tool=look"), ("labels", "fault=user")],
)
def test_a_page_names_the_part_of_a_filter_that_it_passes_over(page, address, name, unused):
    visit(page, f"{address}/{name}?run=looks&{unused}")
    expect(page.get_by_text("Not applied on this page")).to_contain_text(unused.partition("=")[2])


def test_the_tasks_of_one_run_lead_to_their_reasons(page, address, api, tmp_path):
    api.import_runs(
        write(tmp_path / "idle.json", [tau_record(7, 0, 0, [("cancel_order", {"id": "1"})], [agent("Hi.")])])
    )
    visit(page, f"{address}/tasks?run=idle")
    reward, why = page.get_by_role("table", name="Tasks by run").locator("td").all()[1:]
    assert reward.bounding_box()["width"] < 200
    why.get_by_role("link").click()
    expect(page).to_have_url(re.compile("conversations.*reason="))
    expect(page.locator("#count")).to_have_text("1 / 1")


@needs_samples
def test_no_table_is_cut_off_in_a_narrow_window(page, address, api):
    api.import_runs(SAMPLES / "taubench" / "retail_gpt-4o.json", name="retail")
    page.set_viewport_size({"width": 900, "height": 900})
    for name, table in {"": "Missed goals", "failures": "By tool", "users": "Scores"}.items():
        visit(page, f"{address}/{name}?run=retail")
        expect(page.get_by_role("table", name=table, exact=True)).to_be_visible()
        cut = "(boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText)"
        assert page.locator(".scroll").evaluate_all(cut) == []


def test_plotly_is_loaded_while_another_page_is_read(page, address):
    with page.expect_response(re.compile("PlotlyChart")) as fetched:
        visit(page, f"{address}/labels")
    assert "javascript" in fetched.value.headers["content-type"]


def test_simulate_keeps_its_form(page, address):
    visit(page, f"{address}/simulate")
    enter(page, "Tasks", "7")
    page.get_by_role("radio", name="Model").first.click()
    enter(page, "Model name", "mine")
    page.get_by_text("Agent's prompt").first.click()
    enter(page, "Agent's prompt", "Be brief.")
    page.get_by_role("radio", name="ReAct text").click()
    expect(page.get_by_text("Your edited prompt is for another style")).to_be_visible()
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.get_by_role("button", name="Report")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Tasks", exact=True)).to_have_value("7")
    expect(page.get_by_label("Model name")).to_have_value("mine")
    page.get_by_role("radio", name="Function calls").click()
    page.get_by_text("Agent's prompt").first.click()
    expect(page.get_by_label("Agent's prompt", exact=True)).to_have_value("Be brief.")


def test_an_error_in_a_quoted_environment_is_explained_beside_the_jobs(page, address, tmp_path):
    source = "from rollscope.simulation.environment import Environment\nclass Mine(Environment):\n"
    (tmp_path / "mine.py").write_text(source + "    def tasks(self, split):\n        return {}[split]\n")
    page.emulate_media(color_scheme="dark")
    visit(page, f"{address}/simulate")
    assert page.get_by_role("button", name="Start").evaluate(_CONTRAST) > 4.5
    page.get_by_role("radio", name="Your own").click()
    enter(page, "Python file", f'"{tmp_path / "mine.py"}"')
    expect(page.get_by_text("mine.py, line 4: KeyError: 'test'")).to_be_visible()
    expect(page.get_by_role("link", name="Open 1 tree")).to_be_visible()


def test_a_person_is_renamed_and_removed(page, address, api):
    api.label("late", "0", note="first", author="ann")
    api.label("late", "0", note="second", author="Ann")
    visit(page, f"{address}/labels?run=late")
    page.get_by_role("button", name="People").click()
    enter(page, "New name", "ann")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_text("Ann is now ann.")).to_be_visible()
    assert api.labels("late")[["author", "note"]].to_numpy().tolist() == [["ann", "second"]]
    page.get_by_role("button", name="People").click()
    page.get_by_text("Take back their labels").click()
    page.get_by_role("button", name="Remove this person").click()
    expect(page.get_by_text("ann was removed.")).to_be_visible()
    assert api.labels("late").empty


def test_pages_that_the_first_run_cannot_fill_lead_somewhere(page, address):
    visit(page, f"{address}/labels?run=harvest")
    expect(page.get_by_role("heading", name="What a review will propose")).to_be_visible()
    visit(page, f"{address}/tasks?run=harvest")
    expect(page.get_by_role("table", name="Tasks by run")).not_to_contain_text("not run")
    visit(page, f"{address}/training?run=harvest")
    page.get_by_role("link", name="See it on grpo-training").click()
    expect(page.locator(".tile", has_text="Mean reward")).to_contain_text("in steps 25 to 31")
