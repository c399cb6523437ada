"""The lab on algorithms and scripts that do things their own way."""

import functools
import sys
from pathlib import Path

import pytest
import torch
from stable_baselines3 import A2C

from nightmare_envs import evaluate
from nightmare_envs.lab import train
from nightmare_envs.lab.runs.code import Code
from nightmare_envs.lab.settings.values import coerced
from sb3_extras import load_model

SMALL = {"episodes": 3, "out": "run"}


class OwnWays(A2C):
    """It has its own optimiser, `learn` and `predict`."""

    def _setup_model(self):
        super()._setup_model()
        self.optimizers = [torch.optim.Adam(self.policy.action_net.parameters(), 0.01)]

    def train(self):
        self.policy.zero_grad()
        self.policy.action_net.bias[0].backward()
        self.optimizers[0].step()
        self._n_updates += 1

    def learn(self, total_timesteps, **options):
        return super().learn(total_timesteps, **options)

    def predict(self, observation, **options):
        return (observation[:, 2] + observation[:, 3] > 0).astype(int), None


def test_a_continued_run_trains_through_its_own_optimizer_and_its_file_plays_as_it_did():
    biases = []
    for steps in (50, 100):
        file = train("CartPole-v1", OwnWays, steps=steps, **SMALL).model_file
        biases.append(load_model(file).policy.action_net.bias[0].item())
    assert biases == pytest.approx([-0.1, -0.2], abs=0.02)
    assert evaluate("CartPole-v1", file, 3).mean > 300


def test_the_key_follows_a_cached_helper_and_a_class_that_is_named_in_a_script(monkeypatch):
    def digests(pay):
        helper = functools.cache(eval(f"lambda: {pay}"))
        monkeypatch.setattr(sys.modules["__main__"], "Mine", type("Mine", (), {"pay": pay}), raising=False)
        return Code.of(lambda: helper()).digest, Code.of("__main__:Mine").digest

    assert digests(1) == digests(1)
    assert not set(digests(1)) & set(digests(2))


def test_a_policys_options_are_read_as_typed():
    typed = {"policy_kwargs": {"ortho_init": "no", "net_arch": 32}}
    assert coerced(typed, {}) == {"policy_kwargs": {"ortho_init": False, "net_arch": [32]}}


def test_a_sweep_of_budgets_compares_final_scores(nightmare):
    nightmare(
        "compare NightmareTwoHalves-v0 --algos npg --sweep steps=1408,5632 --seeds 2 --jobs 1 --episodes 50 --out run"
    )
    assert "own budget, NPG steps=5632 leads" in Path("run/report.html").read_text()
