"""Our learners and `evaluate` beside stock PPO and `evaluate_policy`, on generated combinations of what users bring."""

import copy
import os
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from numpy.testing import assert_allclose
from policy_changes import CHANGES
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize
from torch import nn

from nightmare_envs import evaluate
from sb3_extras import NPG, REINFORCE, TRPO, EpisodicNAC

COMBINATIONS, STEPS = int(os.environ.get("NIGHTMARE_COMBINATIONS", 100)), 12
BOX = spaces.Box(-2, 2, (3,))
OBSERVATIONS = {
    "box": BOX,
    "matrix": spaces.Box(-1, 3, (2, 2), np.float64),
    "integers": spaces.Box(0, 3, (3,), np.int32),
    "image": spaces.Box(0, 255, (5, 4, 3), np.uint8),
    "discrete": spaces.Discrete(5),
    "multidiscrete": spaces.MultiDiscrete([2, 4]),
    "multibinary": spaces.MultiBinary(4),
    "dict": spaces.Dict(a=BOX, b=spaces.Box(0, 1, (2,))),
}
ACTIONS = {
    "discrete": spaces.Discrete(4),
    "box": spaces.Box(-0.5, 2, (2,)),
    "matrix": spaces.Box(-1, 1, (2, 1), np.float64),
    "multidiscrete": spaces.MultiDiscrete([3, 2]),
    "multibinary": spaces.MultiBinary(3),
}


class Scribe(gym.Env):
    """Every episode shows the same observations. It pays by the action, and notes each action in `played`."""

    def __init__(self, observation_space, action_space, played):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        self.observation_space.seed(0)
        self.shown, self.played = [self.observation_space.sample() for _ in range(8)], played

    def reset(self, seed=None, options=None):
        self.time = 0
        return copy.deepcopy(self.shown[0]), {}

    def step(self, action):
        self.played.append(np.array(action, float))
        self.time += 1
        reward = np.sin(self.time + np.ravel(action) @ np.arange(1, np.size(action) + 1))
        return copy.deepcopy(self.shown[self.time]), float(reward), self.time == 7, False, {}


class Bonus(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards + 2, dones, infos


class Dense(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 6)
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(spaces.flatdim(space), 6), nn.Tanh())

    def forward(self, observations):
        return self.layers(observations)


def is_vector(env):
    return isinstance(env.observation_space, spaces.Box) and env.observation_space.dtype.kind == "f"


WRAPPERS = {
    "none": lambda env: env,
    "time limit": lambda env: wrappers.TimeLimit(env, 5),
    "reward": lambda env: wrappers.TransformReward(env, lambda reward: 3 * reward - 1),
    "rescaled actions": lambda env: (
        wrappers.RescaleAction(env, 0, 1) if isinstance(env.action_space, spaces.Box) else env
    ),
    "flat": wrappers.FlattenObservation,
    "frames": lambda env: wrappers.FrameStackObservation(env, 2) if is_vector(env) else env,
}
VEC_WRAPPERS = {
    "none": lambda env: env,
    "normalize": lambda env: VecNormalize(
        env, norm_obs=is_vector(env) or isinstance(env.observation_space, spaces.Dict)
    ),
    "frames": lambda env: VecFrameStack(env, 2) if isinstance(env.observation_space, spaces.Box | spaces.Dict) else env,
    "monitor": VecMonitor,
    "bonus": Bonus,
}
NETWORKS = {
    "tanh": {},
    "relu": {"activation_fn": nn.ReLU},
    "elu": {"activation_fn": nn.ELU},
    "extractor": {"features_extractor_class": Dense},
    "two extractors": {"features_extractor_class": Dense, "share_features_extractor": False},
}


@dataclass
class Combination:
    observations: str
    actions: str
    wrappers: list
    vec_wrappers: list
    network: str
    change: object
    algorithm: type
    n_envs: int

    @classmethod
    def drawn(cls, seed):
        generator = np.random.default_rng(seed)

        def pick(options, count=None):
            return np.asarray(generator.choice(list(options), count, replace=False)).tolist()

        observations = pick(OBSERVATIONS)
        network = pick(list(NETWORKS)[:3] if observations == "dict" else NETWORKS)
        chosen = pick(ACTIONS), pick(WRAPPERS, 2), pick(VEC_WRAPPERS, 2), network, CHANGES[seed % len(CHANGES)]
        return cls(observations, *chosen, pick([REINFORCE, NPG, TRPO]), pick([1, 3]))

    def single(self, played):
        env = Scribe(OBSERVATIONS[self.observations], ACTIONS[self.actions], played)
        for name in self.wrappers:
            env = WRAPPERS[name](env)
        return env

    def env(self, played=None):
        env = DummyVecEnv([lambda: Monitor(self.single([] if played is None else played))] * self.n_envs)
        for name in self.vec_wrappers:
            env = VEC_WRAPPERS[name](env)
        return env

    def model(self, algorithm, played=None, sharpness=1, **options):
        """The same weights for every algorithm. A sharp policy is all but deterministic."""
        env, network = self.env(played), {"net_arch": [5, 4], "ortho_init": False, **NETWORKS[self.network]}
        policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
        options = options or {"n_steps": STEPS, "gae_lambda": 0.8}
        model = algorithm(policy, env, policy_kwargs=network, gamma=0.9, batch_size=STEPS, seed=1, **options)
        getattr(model, "actor", None)  # so that a backend is bound before the change
        self.change(model)
        if hasattr(model.policy, "log_std"):
            model.policy.log_std.data[:] = -np.log(sharpness)
        else:
            for weight in model.policy.action_net.parameters():
                weight.data *= sharpness
        return model


combinations = pytest.mark.parametrize("seed", range(COMBINATIONS))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def first_buffer(model):
    def keep(self):
        kept.update({name: copy.deepcopy(value) for name, value in vars(model.rollout_buffer).items()})

    kept, callback = {}, model._init_callback(None)
    callback._on_rollout_end = keep.__get__(callback)
    model.learn(1, callback)
    return kept


@combinations
def test_the_same_is_played_recorded_and_scored(seed):
    case, played = Combination.drawn(seed), ([], [])
    ours, ppo = (case.model(algorithm, log, 1e7) for algorithm, log in zip((case.algorithm, PPO), played, strict=True))
    ours.train = ppo.train = lambda: None
    buffers = first_buffer(ours), first_buffer(ppo)
    assert_allclose(*played, atol=1e-4, err_msg=str(case))
    np.testing.assert_equal(*(buffer["observations"] for buffer in buffers))
    for name in ("actions", "rewards", "episode_starts", "values", "advantages", "returns"):
        assert_allclose(*(buffer[name] for buffer in buffers), atol=2e-3, err_msg=f"{name} of {case}")

    if normalizer := ppo.get_vec_normalize_env():
        normalizer.training = normalizer.norm_reward = False  # as SB3's guide says to, for scoring
    expected, lengths = evaluate_policy(ppo, ppo.get_env(), 3, return_episode_rewards=True)
    for model in (ours, ppo):
        result = evaluate(case.env(), model, 3, greedy=True)
        assert_allclose([result.returns, result.lengths], [expected, lengths], atol=1e-3, err_msg=str(case))
    if "bonus" in case.vec_wrappers and "monitor" in case.vec_wrappers:
        return  # the monitor may count the bonus, which one env alone does not pay
    if case.env().observation_space != case.single([]).observation_space and "frames" in case.vec_wrappers:
        with pytest.raises(ValueError, match="VecEnv"):
            evaluate(case.single([]), ours, 1)
    else:
        assert evaluate(case.single([]), ours, 1, greedy=True).mean == pytest.approx(expected[0], abs=1e-3), case


@combinations
def test_the_same_weights_learn_along_the_same_gradient(seed):
    case = Combination.drawn(seed)
    model = case.model(case.algorithm, n_steps=STEPS, normalize_advantage=False, ent_coef=0.1)
    estimate, policy = model.estimate_gradient(), model.policy
    if model.actor.parameters:
        steps = next(model.rollout_buffer.get())
        actions = steps.actions.long().flatten() if case.actions == "discrete" else steps.actions
        _, log_probs, entropy = policy.evaluate_actions(steps.observations, actions)
        assert_allclose(log_probs.detach(), steps.old_log_prob, atol=1e-4)
        objective = (log_probs * steps.advantages + 0.1 * entropy).mean()
        expected = model.actor.flatten(torch.autograd.grad(objective, model.actor.parameters))
        assert_allclose(estimate, expected, atol=1e-4 * max(1, expected.abs().max()), err_msg=str(case))

    def moved(model):
        before = copy.deepcopy(model.policy.state_dict())
        after = model.learn(1).policy.state_dict()
        return {name for name in before if not torch.equal(before[name], after[name])}

    by_ppo = moved(case.model(PPO, n_steps=STEPS, n_epochs=2))
    assert moved(case.model(case.algorithm)) == by_ppo, case
    assert moved(case.model(EpisodicNAC, n_episodes=6)) <= by_ppo, case
