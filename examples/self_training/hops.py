"""GRPO on multi-hop questions, against two baselines: one retrieval then an answer, and tool calling with no RL.

Run it again to carry on. Name stages to run only those.
"""

import shlex
from pathlib import Path

import click
from steps import HERE, Steps

STAGES = ("warm-up", "grpo", "evaluate")
SEARCHING, ONE_RETRIEVAL = str(HERE.parent / "multihop.py"), str(HERE / "one_retrieval.py")
MODELS = {"one-retrieval": ONE_RETRIEVAL, "no-rl": SEARCHING, "hops-grpo": SEARCHING}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("stages", nargs=-1, type=click.Choice(STAGES))
@click.option("--folder", default="self-training/hops", type=click.Path(path_type=Path), help="For runs and models.")
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="A chat model's hub name or folder.")
@click.option("--warm-up-tasks", default=300)
@click.option("--grpo-rate", default=1.5e-5, help="Learning rate.")
@click.option("--grpo-steps", default=40)
@click.option("--split", default="test", help="Choose settings on val.")
@click.option("--port", default=8765, help="Where the model is served, on loopback.")
def main(
    stages: tuple[str, ...],
    folder: Path,
    model: str,
    warm_up_tasks: int,
    grpo_rate: float,
    grpo_steps: int,
    split: str,
    port: int,
) -> None:
    steps, stages = Steps(folder, HERE / "hops_prompt.txt", port), stages or STAGES
    if "warm-up" in stages:
        # Both baselines learn their form of answer from the same questions.
        for name in ("one-retrieval", "no-rl"):
            options = f"--split train --limit {warm_up_tasks} --beam 1 --mistake all=0"
            steps.simulate(f"{name}-warm-up", f"--environment {shlex.quote(MODELS[name])} {options}")
            data = steps.export(f"{name}-warm-up", "sft")
            steps.train(name, "sft", data, model, "--learning-rate 2e-4 --batch 1 --accumulate 2")
    if "grpo" in stages:
        options = f"--learning-rate {grpo_rate} --steps {grpo_steps} --reply-tokens 48"
        steps.train_grpo("hops-grpo", "no-rl", {"environment": SEARCHING, "skip": warm_up_tasks}, options)
    if "evaluate" in stages:
        runs = [f"{name}-{split}" for name in MODELS]
        for run, (name, environment) in zip(runs, MODELS.items(), strict=True):
            options = f"--split {split} --limit 200 --beam 1 --temperature 0"
            steps.simulate(run, f"--environment {shlex.quote(environment)} {options}", name)
        for baseline in runs[:-1]:
            steps.rollscope("compare", baseline, runs[-1])


if __name__ == "__main__":
    main()
