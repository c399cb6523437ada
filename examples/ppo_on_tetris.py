"""Stock PPO on Tetris: no wrapper, and with `ActionFeaturePolicy` no illegal move."""

from stable_baselines3 import PPO

import nightmare_envs
from sb3_extras import ActionFeaturePolicy, make_batched_env

envs = make_batched_env("NightmareTetris-v0", 64)
model = PPO(ActionFeaturePolicy, envs, learning_rate=0.05, n_steps=32, batch_size=1024, n_epochs=2, gamma=0.95, seed=0)
model.learn(60_000)
print(nightmare_envs.evaluate("NightmareTetris-v0", model, episodes=10, max_steps=1000))
