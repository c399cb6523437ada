"""A sampled gradient against the exact one."""

import gymnasium as gym
import numpy as np

from nightmare_envs import exact
from sb3_extras import REINFORCE, TabularPolicy, action_probabilities, make_batched_env

envs = make_batched_env("NightmareChainMDP-v0", 100, n=4)
model = REINFORCE(TabularPolicy, envs, baseline="mean", discount_weighting=True, seed=0)
estimates = np.array([model.estimate_gradient() for _ in range(40)])

mdp = gym.make("NightmareChainMDP-v0", n=4).unwrapped.mdp
true = exact.gradient(mdp, action_probabilities(model), horizon=200).ravel()
errors = estimates.std(axis=0) / np.sqrt(len(estimates))
print(np.column_stack([true, estimates.mean(axis=0), errors]).round(4))
assert (np.abs(estimates.mean(axis=0) - true) <= 4 * errors).all()
