"""The other worlds beside EnvPool's and Gymnasium's."""

import envpool
import gymnasium as gym
import numpy as np
from timing import Job, batch_steps, print_ratios, rates, single_steps

from nightmare_envs import WORLDS

ENVS = 1024
PEERS = {"NightmareMountainCar-v0": "MountainCar-v0"} | {
    env_id: "FrozenLake-v1" for env_id, entry in WORLDS.items() if ".finite." in entry.entry_point
}


def random_actions(space, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(space.n, size=shape)


def frames(env_id: str, count: int = 40) -> Job:
    env = gym.make(env_id, render_mode="rgb_array")
    env.action_space.seed(0)

    def job() -> float:
        env.reset(seed=0)
        for _ in range(count):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            env.render()
        return count

    return job


def main() -> None:
    jobs, rows = {"frames of MountainCar-v0": frames("MountainCar-v0")}, []
    for env_id in {*PEERS, *PEERS.values()}:
        env = gym.make(env_id)
        jobs[f"one {env_id}"] = single_steps(env, random_actions(env.action_space, 10_000).tolist())
        envs = gym.make_vec(env_id, ENVS) if env_id in PEERS else envpool.make_gymnasium(env_id, num_envs=ENVS)
        steps = 2000 if env_id in PEERS else 200
        jobs[f"batch of {env_id}"] = batch_steps(envs, random_actions(env.action_space, steps, ENVS))
    for kind, target in (("batch of", 10), ("one", 1)):
        rows += [(f"{kind} {ours}", f"{kind} {peer}", target) for ours, peer in PEERS.items()]
    for env_id in WORLDS:
        jobs[f"frames of {env_id}"] = frames(env_id)
        rows.append((f"frames of {env_id}", "frames of MountainCar-v0", 1))
    print_ratios(rates(jobs), rows)
