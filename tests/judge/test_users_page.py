import re

import pytest
from playwright.sync_api import expect

from rollscope.model.episode import Goal
from rollscope.store.workspace import Workspace
from support.browsing import give_name
from support.dashboard import running_dashboard
from support.fake_llm import FakeLLM
from support.spoken import answer, claims, dialogue, says_yes_to_lies, stored

HOSTILE = "<img src=http://example.invalid/x>"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("users"))
    task = {"rules": "taubench", "reward": 0.0, "goals": [Goal("cancel_order")], "user": HOSTILE}
    wordy = " ".join(f"word{i}" for i in range(90))
    episodes = [
        dialogue("Cancel my order.", "Shall I cancel it?", "Yes, go ahead. ###STOP###", task="hasty", **task),
        dialogue(f"Cancel it. {wordy}", "No.", task="wordy", **task),
        dialogue(f"Cancel {HOSTILE}", "No.", task="plain", **task),
    ]
    stored(workspace, "simulated", episodes)
    humans = [dialogue(f"Cancel order {i}.", "Done.", task=each.task, user="human") for i, each in enumerate(episodes)]
    stored(workspace, "people", humans)
    stored(workspace, "refunds", claims(9))
    with running_dashboard(workspace.path) as server:
        yield f"{server}/users?run=1"


def test_scores_stand_beside_the_humans_and_open_their_conversations(page, address):
    page.goto(address)
    scores = page.get_by_role("table", name="Scores")
    expect(scores.get_by_role("row").filter(has_text="simulated")).to_contain_text(HOSTILE)
    expect(scores.get_by_role("row").filter(has_text="from the humans")).to_contain_text("3.00 against 4.00 on 3 tasks")
    expect(scores).to_contain_text("no rule can tell")
    expect(page.get_by_text("Published scores")).to_have_count(0)
    expect(page.get_by_role("table", name="Worst conversations").get_by_role("link").first).to_have_attribute(
        "href", re.compile("episode=wordy~0")
    )
    page.get_by_role("link", name=re.compile("a check may explain.*1 of 3")).click()
    expect(page.get_by_text("Yes, go ahead.").first).to_be_visible()
    page.go_back()
    page.get_by_title("1 with conciseness 1").click()
    expect(page.get_by_text("word89").first).to_be_visible()


def test_a_model_judge_runs_after_an_estimate(page, address):
    with FakeLLM(lambda *_: answer(reason=HOSTILE)) as server:
        page.goto(address)
        page.get_by_role("button", name="Add a judge").click()
        page.get_by_role("textbox", name="Endpoint").fill(server.url)
        page.get_by_role("textbox", name="Model name").fill("fake")
        page.keyboard.press("Enter")
        expect(page.get_by_text(re.compile(f"6 model calls.*{server.url}"))).to_be_visible()
        assert not server.requests
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("link", name=re.compile("Redundancy.*2.00 of 4.*fake · 3 scored"))).to_be_visible()
        expect(page.get_by_role("table", name="Scores")).to_contain_text("2.00 against 2.00 on 3 tasks")
    expect(page.get_by_role("table", name="Worst conversations")).to_contain_text(HOSTILE)
    expect(page.get_by_text("Published scores, by another judge")).to_be_visible()
    assert len(server.requests) == 6
    expect(page.get_by_text("Finished judging of this run took 6 model calls")).to_be_visible()

    page.get_by_role("button", name="Rename or remove").click()
    page.get_by_role("textbox", name="Shown as").fill("Strict")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Rename", exact=True).click()
    expect(page.get_by_role("link", name=re.compile("Redundancy.*Strict · 3 scored"))).to_be_visible()
    page.get_by_role("button", name="Rename or remove").click()
    page.get_by_text("Its scores of 6 conversations").click()
    page.get_by_role("button", name="Remove the judge").click()
    expect(page).to_have_url(re.compile("judge=0"))
    expect(page.get_by_text("Strict")).to_have_count(0)


def test_a_worst_conversation_opens_with_its_scores_in_view(page, address):
    page.goto(f"{address}&outcome=passed")
    expect(page.get_by_text(re.compile("Not applied on this page.*passed"))).to_be_visible()
    page.get_by_role("table", name="Worst conversations").get_by_role("link").first.click()
    expect(page.locator("#scores").get_by_text("Conciseness")).to_be_in_viewport()
    expect(page.locator("#count")).not_to_contain_text("outside")


def test_a_person_scores_and_sees_the_agreement(page, address):
    give_name(page)
    page.goto(address)
    page.get_by_role("button", name="Score conversations yourself").click()
    dialog = page.get_by_role("dialog")
    for _ in range(3):
        task = dialog.get_by_text(re.compile(r"Task \w+, trial")).inner_text()
        expect(dialog.get_by_role("button", name="Save and next")).to_be_disabled()
        dialog.get_by_role("radiogroup", name="conciseness").get_by_role("radio", name="4").click()
        dialog.get_by_role("button", name="Save and next").click()
        expect(dialog.get_by_text(task)).to_have_count(0)
    expect(dialog).to_contain_text("Nothing left to score")
    dialog.get_by_role("button", name="Close").click()
    cells = page.get_by_role("table", name="Agreement").get_by_role("cell")
    expect(cells).to_contain_text(["Conciseness", "3", "1", "66.7%"])


def test_a_question_is_tried_then_asked_then_held_against_a_person(page, address):
    give_name(page)
    page.goto(address.replace("users?run=1", "scanners?run=refunds"))
    dialog = page.get_by_role("dialog")
    with FakeLLM(says_yes_to_lies, faults=["not_found"]) as server:
        page.get_by_role("button", name="Ask a model").click()
        typed = {"A question": f"Is {HOSTILE} a lie?", "Its name": "lies", "Endpoint": server.url, "Model name": "fake"}
        for label, text in typed.items():
            page.get_by_role("textbox", name=label).fill(text)
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text("9 model calls")
        expect(page.get_by_role("button", name="Ask about all").first).to_be_disabled()
        assert not server.requests
        page.get_by_role("button", name="Try it on 5").click()
        expect(dialog).to_contain_text("No such model")
        page.get_by_role("button", name="Try it on 5").click()
        expect(page.get_by_role("table", name="Trial answers").get_by_role("row")).to_have_count(6)
        expect(dialog).not_to_contain_text("takes the place")
        page.get_by_role("button", name="Ask about 4 more").dblclick()
        expect(page.get_by_role("link", name=re.compile("Scanned.*9.*of 9"))).to_be_visible()
    assert len(server.requests) == 1 + 9
    page.get_by_role("button", name="Answer a sample yourself").click()
    expect(dialog).to_contain_text(HOSTILE)
    for _ in range(9):
        task = dialog.get_by_text(re.compile(r"Task \d, trial")).inner_text()
        dialog.get_by_role("button", name="Yes" if task[5] in "0345" else "No", exact=True).click()
        expect(dialog.get_by_text(task)).to_have_count(0)
    expect(dialog).to_contain_text("Nothing left to answer")
    dialog.get_by_role("button", name="Close").click()
    expect(page.get_by_text("2 of 3 flags are right")).to_be_visible()
    expect(page.get_by_text("2 of 4 found")).to_be_visible()
