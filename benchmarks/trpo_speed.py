"""Our TRPO beside sb3-contrib's, on the same settings and the same `DummyVecEnv`."""

import sb3_contrib
from stable_baselines3.common.env_util import make_vec_env
from timing import Job, print_ratios, rates

import sb3_extras

SAME = {"batch_size": 128, "n_critic_updates": 10, "cg_damping": 0.1, "cg_max_steps": 15, "sub_sampling_factor": 1}


def learning(algorithm, n_envs: int) -> Job:
    model = algorithm("MlpPolicy", make_vec_env("CartPole-v1", n_envs), n_steps=2048 // n_envs, seed=0, **SAME)
    return lambda: model.learn(4096).num_timesteps


def main() -> None:
    algorithms = {"TRPO": sb3_extras.TRPO, "contrib's TRPO": sb3_contrib.TRPO}
    jobs = {f"{name}, {n} envs": learning(algorithm, n) for name, algorithm in algorithms.items() for n in (1, 16)}
    print_ratios(
        rates(jobs), [(f"TRPO, {n} envs", f"contrib's TRPO, {n} envs", goal) for n, goal in ((1, 2.5), (16, 2))]
    )
