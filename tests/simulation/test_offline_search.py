import runpy
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest

import rollscope
from rollscope.benchmarks.registry import match_goals
from rollscope.diagnosis.attempts import attempts_on_every_branch
from rollscope.diagnosis.diagnose import diagnose
from rollscope.jobs.simulation import play_now
from rollscope.model.errors import RollscopeError
from rollscope.model.tree import Tree, chain
from rollscope.simulation.mistakes import CAUSE_OF, KINDS, mistake_rates
from rollscope.simulation.settings import AgentSettings, Settings
from support.samples import SAMPLES, needs_samples

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "multihop.py")
WORLDS = [None, pytest.param(str(SAMPLES / "multiwoz"), marks=needs_samples, id="multiwoz")]


@cache
def play(style="function", rates=(), **settings):
    return play_now(Settings(agent=AgentSettings(style=style, mistakes=mistake_rates(dict(rates))), **settings))


def test_one_seed_gives_the_same_run_at_any_concurrency():
    assert play(concurrency=1, trials=2) == play(concurrency=64, trials=2)
    assert [e.nodes for e in play(seed=1)] != [e.nodes for e in play()]
    assert play(concurrency=1, trials=2)[0].nodes != play(concurrency=1, trials=2)[1].nodes


@pytest.mark.parametrize("multiwoz", WORLDS)
def test_beam_8_beats_beam_1(multiwoz):
    narrow, wide = (mean(e.reward for e in play(limit=450, beam=beam, multiwoz=multiwoz)) for beam in (1, 8))
    assert wide > narrow + 0.1


@pytest.mark.parametrize("multiwoz", WORLDS)
@pytest.mark.parametrize("style", ["function", "react"])
def test_without_mistakes_the_agent_hits_every_reachable_goal(style, multiwoz):
    for episode in play(style, (("all", 0),), limit=450, beam=1, multiwoz=multiwoz):
        assert episode.success or any(goal.unreachable for goal in episode.goals), episode.task


def test_a_plain_rollout_is_cut_into_turns_like_an_imported_one():
    for episode in play(limit=450, beam=1, multiwoz=None):
        messages = [message for node in episode.nodes for message in node.messages]
        assert [node.id for node in chain(messages)] == [node.id for node in episode.nodes]
        assert (episode.agent, episode.user) == ("rule-based", "rule-based")


def test_trees_follow_the_rules_of_the_search():
    episodes = play(rates=(("dropped_argument", 0.7),), limit=100)
    widest = 0
    for episode in episodes:
        tree, matching = Tree(episode.nodes), match_goals(episode)
        turns = [node for node in episode.nodes if any(m.role == "assistant" for m in node.messages)]
        widest = max(widest, *Counter(tree.turn[node.id] for node in turns).values())
        assert [node for node in episode.nodes if node.golden] == tree.path(tree.last_golden().id)
        hitting = {hit.node for hit in matching.hits}
        assert {n.id for n in episode.nodes if n.successful} == {n.id for each in hitting for n in tree.path(each)}
        for turn in {hit.turn for hit in matching.hits}:
            first = next(node for node in turns if tree.turn[node.id] == turn and node.id in hitting)
            assert first.golden
            assert {node.parent for node in episode.nodes if tree.turn[node.id] == turn + 1} <= {first.id}
        assert mean(result.hit for result in matching.results()) == pytest.approx(episode.reward)
        assert sum(m.reward or 0 for m in tree.messages(tree.last_golden().id)) == pytest.approx(episode.reward)
        assert episode.success or tree.descendants(tree.last_golden().id), "dead ends are kept"
    assert widest == 8


@pytest.mark.parametrize("kind", KINDS)
def test_a_raised_rate_gives_that_mistake_alone(kind):
    episodes = play(rates=(("all", 0), (kind, 1)), limit=20, beam=1)
    assert {m["kind"] for e in episodes for node in e.nodes for m in node.info.get("mistakes", ())} == {kind}


def last_attempt(path, tool):
    """Its mistakes, as the causes that they should show as; None where the branch never tried."""
    for node in reversed(path):
        made = [m for m in node.info.get("mistakes", ()) if m["tool"] == tool and m["kind"] in CAUSE_OF]
        if made or any(call.name == tool for message in node.messages for call in message.calls):
            return {(CAUSE_OF[m["kind"]], tool, m["argument"]) for m in made}
    return None


def costly_mistakes(episode):
    """For each missed goal, the mistakes that cost it: none did, where a faultless attempt missed it too."""
    matching = match_goals(episode)
    paths = [matching.tree.path(node.id) for node in matching.contenders if not matching.tree.children[node.id]]
    for goal, result in zip(episode.goals, matching.results(), strict=True):
        attempts = [made for path in paths if (made := last_attempt(path, goal.tool)) is not None]
        if attempts and all(attempts) and not (result.hit or goal.unreachable):
            yield set().union(*attempts)


@pytest.mark.parametrize("multiwoz", WORLDS)
@pytest.mark.parametrize(("style", "beam"), [("function", 1), ("react", 1), ("function", 8)])
def test_the_diagnosis_recovers_the_mistakes_that_cost_a_goal(style, beam, multiwoz):
    recovered = []
    rates = () if beam == 1 else (("all", 0.2),)
    for episode in play(style, rates, limit=450, beam=beam, multiwoz=multiwoz):
        found = {(f.cause, f.tool, f.argument) for f in diagnose(match_goals(episode)).findings}
        recovered += [bool(made & found) for made in costly_mistakes(episode)]
    print(f"recovered {sum(recovered)} of {len(recovered)}")
    assert len(recovered) > 100
    assert mean(recovered) >= 0.99


def test_every_spoilt_call_that_missed_is_explained_on_its_own_branch():
    recovered = []
    for episode in play("function", (("all", 0.2),), limit=450, beam=8, multiwoz=None):
        matching = match_goals(episode)
        for attempt in attempts_on_every_branch(matching):
            shown = (
                {(d.cause, d.argument) for d in attempt.differences} if attempt.readable else {("malformed_call", None)}
            )
            made = matching.tree.nodes[attempt.exchange.node].info.get("mistakes", ())
            recovered += [(CAUSE_OF[m["kind"]], m["argument"]) in shown for m in made]
    print(f"recovered {sum(recovered)} of {len(recovered)}")
    assert len(recovered) > 1000
    assert mean(recovered) >= 0.99


def test_the_users_wording_varies():
    openings = [episode.nodes[0].messages[-1].content for episode in play(limit=1, trials=30, beam=1)]
    assert len(set(openings)) > 20


def test_skipped_tasks_are_not_played():
    assert [episode.task for episode in play(skip=448, beam=1)] == ["test-0449", "test-0450"]
    with pytest.raises(RollscopeError, match="450 tasks, so none is left"):
        play(skip=450)


def test_the_multi_hop_questions_are_answerable_and_held_out():
    world = runpy.run_path(EXAMPLE)
    names = {
        split: {name for task in tasks for goal in task.goals for name in goal.arguments.values()}
        for split, tasks in world["TASKS"].items()
    }
    assert names["train"].isdisjoint(names["test"] | names["val"])
    for task in world["TASKS"]["test"]:
        path = [name for goal in task.goals for name in goal.arguments.values()]
        assert [name for name in path if name in task.instruction] == path[:1]
        assert all(after in world["PAGES"][name] for name, after in pairwise(path))


def test_the_one_retrieval_baseline_pairs_with_searching(tmp_path):
    scope = rollscope.open(tmp_path)
    files = {"retrieval": Path(EXAMPLE).parent / "self_training" / "one_retrieval.py", "searching": EXAMPLE}
    for name, file in files.items():
        scope.simulate(name, environment=str(file), limit=8, beam=1)
    assert set(scope.compare(*files)["tasks"].dropna()) == {8}


def test_an_environment_of_ones_own_runs_and_is_diagnosed():
    narrow, wide = (play(rates=(("skipped_call", 0.3),), environment=EXAMPLE, limit=60, beam=beam) for beam in (1, 4))
    assert mean(e.reward for e in narrow) < mean(e.reward for e in wide) < 1
    assert {episode.ending for episode in narrow} == {"goals_met", "environment_stop"}
    for episode in narrow + wide:
        assert match_goals(episode).results()[-1].hit == episode.reward
    hasty = next(episode for episode in narrow if not episode.success)
    assert ("wrong_value", "answer", "text") in {
        (f.cause, f.tool, f.argument) for f in diagnose(match_goals(hasty)).findings
    }


GUESSING = """
from random import Random
from rollscope.model.call import Call
from rollscope.model.task import Task
from rollscope.simulation.environment import Environment, Tool
from rollscope.simulation.players import Action, make_call, say

class Guesser:
    async def act(self, history, n, seed):
        if history[-1].role == "tool":
            return [Action(say("Done.", "function"))] * n
        return [Action(make_call(Call("guess", {"n": Random(seed + i).randint(0, 1)}), "function")) for i in range(n)]

class Penalised(Environment):
    tools = [Tool("guess", "Guess.", {"n": {}}, lambda arguments, data: data.update(arguments))]
    def tasks(self, split): return [Task("t", "Guess.")]
    def rule_based_agent(self, style, mistakes): return Guesser()
    def interpret(self, task, state, exchange): return state, state.data["n"] - 2

class AtTheEnd(Penalised):
    def interpret(self, task, state, exchange): return state.replace(done=True), 0
    def outcome(self, task, state): return state.data.get("n", 0)
"""


@pytest.mark.parametrize(("name", "offset"), [("AtTheEnd", 0), ("Penalised", -2)])
@pytest.mark.parametrize("beam", [1, 2])
def test_an_outcome_at_the_end_or_a_penalty_is_the_reward(name, offset, beam, tmp_path):
    (tmp_path / "guessing.py").write_text(GUESSING)
    episodes = play(environment=f"{tmp_path / 'guessing.py'}:{name}", trials=20, beam=beam)
    assert {episode.reward for episode in episodes} == {offset, offset + 1}
    for episode in episodes:
        matching = match_goals(episode)
        [scored] = matching.calls_in(matching.path)
        best = max(made.call.arguments["n"] for made in matching.calls_in(episode.nodes))
        assert episode.reward == best + offset == scored.call.arguments["n"] + offset
