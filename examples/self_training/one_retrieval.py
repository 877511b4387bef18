"""The multi-hop questions as plain retrieval: one search for the question is made beforehand, and then the answer."""

import runpy
from pathlib import Path

from msgspec import structs

hops = runpy.run_path(str(Path(__file__).parents[1] / "multihop.py"), run_name="multihop")


class OneRetrieval(hops["MultiHop"]):
    tools = hops["MultiHop"].tools[1:]

    def tasks(self, split):
        """The goals stay as they are, since Compare knows a task by them."""
        return [
            structs.replace(
                task, instruction=f"{hops['search']({'query': task.instruction}, {})}\n\n{task.instruction}"
            )
            for task in super().tasks(split)
        ]

    def agent_for(self, task, agent):
        return super().agent_for(structs.replace(task, goals=task.goals[-1:]), agent)
