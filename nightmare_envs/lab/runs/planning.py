"""From a command's arguments to learners whose settings are known to work, before any folder is claimed."""

from dataclasses import replace
from typing import NamedTuple

from nightmare_envs.lab.runs.code import Code
from nightmare_envs.lab.runs.models import within_budget
from nightmare_envs.lab.runs.notices import notify
from nightmare_envs.lab.runs.tasks import Task
from nightmare_envs.lab.settings.learners import Algorithms, Learner, Settings, Sweep, plan_learners
from nightmare_envs.lab.settings.names import GivenEnv, known_env
from nightmare_envs.lab.settings.run import Run


class Plan(NamedTuple):
    """The runs as they were `asked` for name the job. The `learners` may have smaller batches."""

    env: str
    asked: list[Run]
    learners: list[Learner]


def plan(env: GivenEnv, algos: Algorithms, sweep: Sweep, settings: Settings) -> Plan:
    named = algos.replace(",", " ").split() if isinstance(algos, str) else algos
    with Code.of(env, named, settings.get("policy")).loaded():
        env_id = known_env(env)
        learners = plan_learners(env_id, algos, sweep, settings)
    return Plan(env_id, [learner.run for learner in learners], [fitted(learner) for learner in learners])


def fitted(learner: Learner, spent: int = 0) -> Learner:
    with Task.training(learner.label, learner.run).prepared():
        try:
            run = within_budget(learner.run, may_shrink=not learner.chose_batch, spent=spent)
        except AssertionError as error:  # which is how SB3 refuses a space or an option
            raise ValueError(f"{learner.label} cannot be trained here: {error}") from error
    if run is not learner.run:
        left, n_steps = run.steps - spent, run.options["n_steps"]
        notify(f"{learner.label}'s batch is too large for {left:,} samples, so n_steps shrinks to {n_steps}.")
    return replace(learner, run=run)
