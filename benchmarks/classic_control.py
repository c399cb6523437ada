"""Learning on stock Gymnasium envs, beside the RL Zoo's tuned PPO, A2C and TRPO.

    python benchmarks/classic_control.py race     seconds to each env's threshold
    python benchmarks/classic_control.py final    final scores of both TRPOs, on the Zoo's settings and budget
    python benchmarks/classic_control.py untuned  samples to 475 on CartPole, on the defaults

Seconds are of one core, without the scoring. A score is the mean of 100 greedy episodes on fixed seeds. Ours were
tuned on other seeds. A peer is stopped at 2.5 times our median, and shows as inf.
"""

import sys
import time
from importlib import resources
from pathlib import Path

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
import yaml
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

import sb3_extras
from nightmare_envs import evaluate
from nightmare_envs.lab.reports.intervals import interval

THRESHOLDS = {"CartPole-v1": 475, "Acrobot-v1": -100, "MountainCar-v0": -110, "Pendulum-v1": -200}
PEERS = {"trpo": sb3_contrib.TRPO, "ppo": stable_baselines3.PPO, "a2c": stable_baselines3.A2C}
ZOO, OURS = resources.files("rl_zoo3") / "hyperparams", Path(__file__).parents[1] / "examples/rl_zoo"
SEEDS, PATIENCE, LONGEST = range(5), 2.5, 30


def build(algorithm, folder, name: str, env_id: str, seed: int):
    options = yaml.safe_load((folder / f"{name}.yml").read_text())[env_id]
    steps, envs = int(options.pop("n_timesteps")), make_vec_env(env_id, options.pop("n_envs", 1))
    if normalize := options.pop("normalize", False):
        envs = VecNormalize(envs, gamma=options.get("gamma", 0.99), **(normalize if normalize is not True else {}))
    for key, value in options.items():
        if isinstance(value, str) and value.startswith("lin_"):
            options[key] = LinearSchedule(float(value[4:]), 0, 1)
        elif key == "policy_kwargs":
            options[key] = eval(value)  # as the Zoo reads it
    return algorithm(env=envs, seed=7919 * (seed + 1), device="cpu", **options), steps


class Race(BaseCallback):
    """Scores the model whenever its time has grown by a sixth, and stops at the threshold or the time limit."""

    def __init__(self, env_id: str, limit: float) -> None:
        super().__init__()
        self.env_id, self.limit, self.due, self.seconds = env_id, limit, 0.1, np.inf

    def _on_training_start(self) -> None:
        self.started = time.process_time()

    def _on_step(self) -> bool:
        if (spent := time.process_time() - self.started) < self.due:
            return True
        if self._passes(8, slack=0.4) and self._passes(100):  # the first few spare a hopeless model the rest
            self.seconds = spent
        self.due, self.started = min(spent * 7 / 6, self.limit), time.process_time() - spent
        return self.seconds == np.inf and spent < self.limit

    def _passes(self, episodes: int, slack: float = 0) -> bool:
        goal = THRESHOLDS[self.env_id]
        return evaluate(self.env_id, self.model, episodes, seed=2030).mean >= goal - slack * abs(goal)


def seconds_to_threshold(algorithm, folder, name: str, env_id: str, limit: float) -> list[float]:
    times: list[float] = []
    for seed in SEEDS:
        if times.count(np.inf) <= len(SEEDS) // 2:  # or else the median is settled
            model, steps = build(algorithm, folder, name, env_id, seed)
            model.learn(steps, finish := Race(env_id, limit))
            times.append(finish.seconds)
    return times


def race(env_id: str) -> None:
    limit = LONGEST
    for label, entry in {
        "ours": (sb3_extras.TRPO, OURS, "our_trpo"),
        **{k: (v, ZOO, k) for k, v in PEERS.items()},
    }.items():
        times = seconds_to_threshold(*entry, env_id, limit)
        print(
            f"{env_id} {label}: median {np.median(times):.1f} s of {np.round(times, 1)}, limit {limit:.1f}", flush=True
        )
        limit = min(PATIENCE * np.median(times), LONGEST) if label == "ours" else limit


def final(env_id: str) -> None:
    for algorithm in (sb3_extras.TRPO, sb3_contrib.TRPO):
        built = (build(algorithm, ZOO, "trpo", env_id, seed) for seed in SEEDS[:3])
        scores = [evaluate(env_id, model.learn(steps), 100, seed=2028).mean for model, steps in built]
        print(f"{env_id} {algorithm.__module__}: {interval(scores)} of {np.round(scores, 1)}", flush=True)


def untuned(env_id: str) -> None:
    for algorithm in (sb3_extras.REINFORCE, sb3_extras.NPG, sb3_extras.TRPO) if env_id == "CartPole-v1" else ():
        races = [(algorithm("MlpPolicy", env_id, seed=7919 * (seed + 1)), Race(env_id, np.inf)) for seed in SEEDS]
        steps = [model.learn(200_000, finish).num_timesteps for model, finish in races]
        print(f"{algorithm.__name__}: 475 in {sum(finish.seconds < np.inf for _, finish in races)} of 5, at {steps}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[2:] or THRESHOLDS:
        {"race": race, "final": final, "untuned": untuned}[sys.argv[1]](name)
