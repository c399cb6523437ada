"""What a report says of the env, and of how the learners were trained in it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import gymnasium as gym

from nightmare_envs.core.reporting import Level, ReportFacts
from nightmare_envs.core.world import World
from nightmare_envs.lab.runs.scores import Scorer
from nightmare_envs.lab.settings.learners import describe
from nightmare_envs.lab.settings.run import Run
from nightmare_envs.scoring.wrappers import bare_world

_EXPERT_EPISODES = 200


def facts_of(runs: Sequence[Run]) -> ReportFacts:
    """What the world says of itself. If it names no line to draw the curves against, that is its expert's score."""
    with closing(Scorer(runs[0])) as scorer:
        facts, world = scorer.facts, scorer.env.unwrapped
        if others := [run for run in runs if run.env_options != runs[0].env_options]:
            return _shared(replace(facts, reference=None, note=""), others)
        if runs[0].is_wrapped or not isinstance(world, World) or "expert" not in world.controller_names:
            return facts
        # Even where its score is not needed, one episode compiles the kernels here and not in each worker.
        score = scorer.score("expert", 1 if facts.reference else _EXPERT_EPISODES, 0, headline=True).mean
        return replace(facts, reference=facts.reference or Level(score, "expert"))


def method(runs: Sequence[Run], seeds: int) -> str:
    first, budgets = runs[0], sorted({run.steps for run in runs})
    samples = " to ".join(f"{steps:,}" for steps in dict.fromkeys([budgets[0], budgets[-1]]))
    sentences = [f"Each learner is trained on {seeds} seed{'s' * (seeds > 1)}, for {samples} samples each."]
    options = [run.env_options | run.training_options for run in runs]
    shared = {
        name: value
        for name, value in options[0].items()
        if all(one.get(name) is value or one.get(name) == value for one in options)
    }
    if shared:
        sentences.append(f"Training uses {describe(shared)}.")
    if all(len(one) == len(shared) for one in options):
        with gym.make(first.env, **shared) as env:
            sentences.append(world.describe_restarts() if (world := bare_world(env)) else "")
    with closing(Scorer(first)) as scorer:
        sentences.append(f"Scoring stops an episode at {scorer.max_steps:,} steps." * scorer.may_never_end)
    sentences.append(
        "Every score is from the nominal start. Intervals are 95%, over seeds, and allow for skewed scores."
    )
    return " ".join(filter(None, sentences))


def _shared(facts: ReportFacts, others: Sequence[Run]) -> ReportFacts:
    """Where the env itself is swept, a heading that names one version of it would be false of the others."""
    for run in others:
        with closing(Scorer(run)) as scorer:
            theirs = scorer.facts
        facts = replace(
            facts,
            score_name=facts.score_name if facts.score_name == theirs.score_name else "Score",
            log_scale=facts.log_scale and theirs.log_scale,
            columns=dict(facts.columns.items() & theirs.columns.items()),
        )
    return facts
