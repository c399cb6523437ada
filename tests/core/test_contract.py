"""What every registered id promises."""

import copy
import json
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import env_checker

from nightmare_envs import WORLDS, evaluate

every_id = pytest.mark.parametrize("env_id", WORLDS)


def rollout(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if any(steps[-1][2:4]):
            steps.append(env.reset())
    return steps


def some_actions(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


@every_id
def test_both_checkers_pass_without_warnings(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id).unwrapped)
        env_checker.check_env(gym.make(env_id).unwrapped)
    assert json.loads(gym.spec(env_id).to_json())["id"] == env_id


@every_id
def test_seeds_repeat_and_differ(env_id):
    env = gym.make(env_id, restart="uniform", max_episode_steps=5)
    actions = some_actions(env.action_space, 60)
    zero, again, one = ([env.reset(seed=seed), *rollout(env, actions)] for seed in (0, 0, 1))
    assert data_equivalence(zero, again, exact=True)
    assert not data_equivalence(zero, one)


@every_id
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"])
def test_a_copy_is_an_independent_twin(env_id, clone):
    env = gym.make(env_id, render_mode="rgb_array", restart="uniform", nominal_share=0.5)
    actions = some_actions(env.action_space, 40)
    env.reset(seed=0)
    rollout(env, actions[:3])
    frame, twin = env.render(), clone(env)
    ours = rollout(env, actions)
    np.testing.assert_array_equal(twin.render(), frame)
    assert data_equivalence(rollout(twin, actions), ours, exact=True)


@every_id
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("options", [{}, {"restart": "uniform", "nominal_share": 0.3}], ids=["nominal", "mixed"])
def test_the_native_batch_equals_sync_vector_env(env_id, mode, options):
    native = gym.make_vec(env_id, 4, autoreset_mode=mode, max_episode_steps=17, **options)
    plain = gym.make_vec(env_id, 4, "sync", {"autoreset_mode": mode}, max_episode_steps=17, **options)
    assert (native.observation_space, native.action_space) == (plain.observation_space, plain.action_space)
    assert data_equivalence(native.reset(seed=0), plain.reset(seed=0), exact=True)
    for actions in some_actions(native.action_space, 80):
        ours, theirs = native.step(actions), plain.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        if mode is AutoresetMode.DISABLED and (done := ours[2] | ours[3]).any():
            assert data_equivalence(*(envs.reset(options={"reset_mask": done}) for envs in (native, plain)), exact=True)


@every_id
def test_the_batch_renders_as_single_envs_do(env_id):
    pair = [gym.make_vec(env_id, 2, mode, render_mode="rgb_array", max_episode_steps=4) for mode in (None, "sync")]
    for envs in pair:
        envs.reset(seed=0)
    for actions in some_actions(pair[0].action_space, 8):
        for envs in pair:
            envs.step(actions)
        np.testing.assert_array_equal(*(envs.render() for envs in pair))


@every_id
def test_nothing_returned_shares_memory(env_id):
    envs = gym.make_vec(env_id, 3, autoreset_mode=AutoresetMode.SAME_STEP, max_episode_steps=2)
    arrays = [envs.reset(seed=0)[0], envs.states]
    for actions in some_actions(envs.action_space, 4):
        *returned, infos = envs.step(actions)
        arrays += [*returned, *(final for final in infos.get("final_obs", ()) if final is not None)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


@every_id
def test_frames_change_and_overlays_show(env_id):
    env, other = (gym.make(env_id, render_mode="rgb_array", restart="uniform") for _ in range(2))
    env.reset(seed=0)
    other.reset(seed=0)
    first = other.render()
    other.close()
    other.close()
    np.testing.assert_array_equal(env.render(), first)
    env.step(some_actions(env.action_space, 1)[0])
    env.reset(seed=0)
    for overlay in ({"policy": "expert"}, {"value": lambda seen: np.arange(len(seen))}, {"restart": True}):
        env.unwrapped.overlay(**overlay)
        assert (env.render() != first).any()
    env.unwrapped.overlay()
    env.step(some_actions(env.action_space, 1)[0])
    assert (env.render() != first).any()


@every_id
@pytest.mark.parametrize("restart", ["uniform", "expert"])
def test_restarts_differ_from_the_nominal_start_which_scores_always_use(env_id, restart):
    moved, plain = gym.make_vec(env_id, 50, restart=restart), gym.make_vec(env_id, 50)
    moved.reset(seed=0)
    plain.reset(seed=0)
    assert not np.array_equal(moved.states, plain.states)
    assert moved.world.playable(moved.states).all()
    moved.reset(seed=0, options={"restart": "nominal"})
    np.testing.assert_array_equal(moved.states, plain.states)
    scores = (evaluate(env_id, "random", 5, max_steps=30, **options).returns for options in ({"restart": restart}, {}))
    np.testing.assert_array_equal(*scores)


@every_id
def test_bad_actions_never_reach_a_kernel(env_id):
    env, envs = gym.make(env_id).unwrapped, gym.make_vec(env_id, 2)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(env.action_space.sample())
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(envs.action_space.sample())
    env.reset(seed=0)
    envs.reset(seed=0)
    before, space = envs.states.copy(), env.action_space
    discrete = isinstance(space, gym.spaces.Discrete)
    bad = [-1, space.n, 0.5, 2**63, [0, 0]] if discrete else [np.full(space.shape, np.nan), np.zeros(7), 0.0]
    for action in [*bad, "0", None]:
        with pytest.raises(ValueError, match="ction"):
            env.step(action)
        with pytest.raises(ValueError, match="ction"):
            envs.step([action, action])
    np.testing.assert_array_equal(envs.states, before)
    if not discrete:
        twin = copy.deepcopy(env)
        np.testing.assert_allclose(env.step(np.full(space.shape, 9))[0], twin.step(space.high)[0], atol=1e-7)


@pytest.mark.parametrize(("given", "limit"), [(-1, None), (None, 200), (7, 7)])
def test_time_limits_read_as_in_make(given, limit):
    assert gym.make_vec("NightmareChainMDP-v0", 2, max_episode_steps=given).max_episode_steps == limit


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_importing_loads_nothing_heavy():
    code = "import sys, nightmare_envs; print({'torch', 'numba', 'scipy', 'pygame'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"


def test_frames_need_no_display_and_make_no_noise():
    result = run_python(
        "import os, gymnasium as gym; os.environ.pop('SDL_VIDEODRIVER')\n"
        "env = gym.make('nightmare_envs:NightmareRingOfFire-v0', render_mode='rgb_array'); env.reset(); env.render()\n"
        "import pygame; assert not (pygame.mixer.get_init() or pygame.display.get_init())\n"
        "pygame.quit(); env.step(0); env.render()"
    )
    assert result.stdout + result.stderr == ""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_ids_work_in_worker_processes(method):
    from functools import partial

    from stable_baselines3.common.vec_env import SubprocVecEnv

    envs = SubprocVecEnv([partial(gym.make, "nightmare_envs:NightmareTetris-v0")], start_method=method)
    assert envs.reset().shape == (1, 340)
    envs.close()
