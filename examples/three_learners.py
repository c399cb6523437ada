"""REINFORCE and NPG stand where PPO does."""

from stable_baselines3 import PPO

import nightmare_envs
from sb3_extras import NPG, REINFORCE

for algorithm in (REINFORCE, NPG, PPO):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0).learn(6000)
    print(algorithm.__name__, nightmare_envs.evaluate("CartPole-v1", model, episodes=10))
