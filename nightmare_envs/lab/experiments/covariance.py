"""The same features in other units."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from nightmare_envs import evaluate
from nightmare_envs.lab.experiments.experiment import Check, Experiment, Findings, Group, Scale, for_seeds
from nightmare_envs.lab.experiments.lessons import draw_curves
from nightmare_envs.lab.reports import figures
from nightmare_envs.lab.reports.intervals import bootstrap, number
from nightmare_envs.lab.reports.page import Media, Table
from nightmare_envs.lab.runs.models import spread_seed
from nightmare_envs.lab.runs.training import Checkpoints
from sb3_extras import NPG, REINFORCE, ActionFeaturePolicy, make_batched_env

ENV = "NightmareTetrisSmall-v0"
BOARD: dict[str, Any] = {"height": 6, "features": "dellacherie"}
# Powers of two, so that rescaling adds no rounding of its own.
UNITS = {"as they are": [1.0] * 6, "rescaled": [32, 1 / 32, 1, 1 / 32, 1 / 32, 32]}
_EPISODES = {"n_episodes": 32, "baseline": "mean", "gamma": 0.95}
LEARNERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "Plain gradient": (
        REINFORCE,
        {**_EPISODES, "learning_rate": 0.03, "policy_kwargs": {"optimizer_class": torch.optim.SGD}},
    ),
    "NPG over states": (NPG, {**_EPISODES, "cg_damping": 0, "target_kl": 0.05}),
    "NPG over paths": (NPG, {**_EPISODES, "cg_damping": 0, "target_kl": 0.05, "fisher": "paths"}),
    "PPO": (PPO, {"n_steps": 64, "batch_size": 1024, "n_epochs": 4, "learning_rate": 0.03, "gamma": 0.95}),
}


class Rescaled(VecEnvWrapper):
    def __init__(self, venv: VecEnv, units: list[float]) -> None:
        super().__init__(venv)
        self.factors: Any = np.tile([*units, 1], 34).astype(np.float32)

    def reset(self) -> Any:
        return self.venv.reset() * self.factors

    def step_wait(self) -> Any:
        observations, *rest = self.venv.step_wait()
        return observations * self.factors, *rest


def learn_in_units(seed: int, learner: str, units: list[float], steps: int) -> dict[str, Any]:
    (algorithm, options), (own_seed, scoring_seed, _) = LEARNERS[learner], spread_seed(seed)
    model = algorithm(
        ActionFeaturePolicy, Rescaled(make_batched_env(ENV, 32, **BOARD), units), seed=own_seed, device="cpu", **options
    )
    env: Any = gym.make(ENV, **BOARD)

    def lines() -> float:
        weights = dict(zip(env.unwrapped.feature_names, model.policy.weights * units, strict=True))
        return evaluate(env, weights, 200, seed=scoring_seed).mean

    curve = Checkpoints(np.geomspace(steps / 100, steps, 10), lines)
    model.learn(steps, curve)
    return {"curve": {"samples": curve.samples, "score": curve.measured}, "score": curve.measured[-1]}


def plan(scale: Scale) -> dict[str, Any]:
    steps = scale.pick(60_000, 4000)
    return {
        f"{learner}, {name}": for_seeds(scale.seeds(8), learn_in_units, learner=learner, units=units, steps=steps)
        for learner in LEARNERS
        for name, units in UNITS.items()
    }


def read(groups: dict[str, Group]) -> Findings:
    figure, axes = figures.panels(*LEARNERS, height=3)
    checks, rows = [], []
    for axis, learner in zip(axes, LEARNERS, strict=True):
        pair = {name: groups[f"{learner}, {name}"] for name in UNITS}
        axis.sharey(axes[0])
        draw_curves(axis, pair, "Lines" * (axis is axes[0]), legend=axis is axes[0])
        axis.lines[-1].set_linestyle("--")
        plain, rescaled = (group["score"] for group in pair.values())
        rows.append([learner, str(bootstrap(plain)), str(bootstrap(rescaled))])
        change = bootstrap(rescaled - plain)
        if learner.startswith("NPG"):
            small = abs(change.mean) < 0.1 * plain.mean()
            checks.append(
                Check(f"{learner} changes by under a tenth of its {number(plain.mean())} lines", change, "0", small)
            )
        else:
            checks.append(
                Check(
                    f"{learner} changes", change, "", None if learner == "PPO" else not change.low <= 0 <= change.high
                )
            )
    caption = "Greedy lines on a board of 6 rows. Where only one curve shows, the two coincide."
    return Findings(
        [Media("covariance.png", figures.png(figure), caption)], checks, [Table(["Final lines", *UNITS], rows)]
    )


EXPERIMENT = Experiment(
    "Covariance",
    "Rescaling features changes what the plain gradient learns, and leaves the natural gradient alone.",
    "Multiplying a feature by a number changes no policy that can be expressed. Here two of Dellacherie's features are "
    "multiplied by 32 and three are divided by 32. Both Fisher matrices transform so as to cancel that. Each pair of "
    "runs shares its seed.",
    plan,
    read,
)
