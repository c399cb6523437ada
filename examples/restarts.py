"""The same learner is trapped from the nominal start, and escapes from an expert's states."""

import nightmare_envs
from sb3_extras import REINFORCE, TabularPolicy, make_batched_env

for restart in ("nominal", "expert"):
    envs = make_batched_env("NightmareRingOfFire-v0", 32, restart=restart)
    model = REINFORCE(TabularPolicy, envs, learning_rate=0.1, n_episodes=32, seed=0).learn(300_000)
    print(restart, nightmare_envs.evaluate("NightmareRingOfFire-v0", model))
