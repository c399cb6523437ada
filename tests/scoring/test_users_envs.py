"""Scoring on the envs and wrappers that users bring."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack
from tiny_envs import PreferHigh

from nightmare_envs import FiniteMDP, FiniteMDPEnv, evaluate, exact, record_video
from nightmare_envs.tetris import CONTROLLERS
from sb3_extras import NPG, ActionFeaturePolicy, make_batched_env


def test_tuple_spaces():
    assert evaluate("Blackjack-v1", "random", 2000).mean == pytest.approx(-0.39, abs=0.07)
    assert evaluate("Blackjack-v1", lambda hand: int(hand[0] < 17), 2000).mean == pytest.approx(-0.08, abs=0.07)


def test_a_table_on_spaces_that_do_not_count_from_zero():
    env = PreferHigh(spaces.Discrete(2, start=5), spaces.Discrete(3, start=-1))
    assert evaluate(env, [[1, 0, 0]] * 2, 3).mean == -4


@pytest.mark.parametrize("make", [make_batched_env, make_vec_env])
def test_a_vec_env_plays_the_same_episodes_from_the_nominal_start(make):
    def push(state):
        return 2 * int(state[1] >= 0)

    envs = make("NightmareMountainCar-v0", 3, env_kwargs={"restart": "uniform"})
    for limit in (200, 118):
        ours, expected = (evaluate(env, push, 7, max_steps=limit) for env in (envs, "NightmareMountainCar-v0"))
        assert_array_equal(
            [ours.returns, ours.lengths, ours.capped], [expected.returns, expected.lengths, expected.capped]
        )
    assert np.ptp(envs.reset()[:, 1]) > 0, "its own restarts are back"


def test_a_model_on_stacked_frames_is_recorded_through_its_vec_env():
    envs = VecFrameStack(make_batched_env("NightmareLQR-v0", 2, render_mode="rgb_array"), 2)
    assert record_video(envs, PPO("MlpPolicy", envs), "video.mp4", max_steps=3).stat().st_size > 1000


def test_a_controller_is_not_misread_by_action_wrappers():
    expected = evaluate("NightmareLQR-v0", "expert", 20).returns
    rescaled = wrappers.ClipAction(
        wrappers.RescaleAction(wrappers.RescaleAction(gym.make("NightmareLQR-v0"), 0, 1), -3, 5)
    )
    assert_allclose(evaluate(rescaled, "expert", 20).returns, expected, atol=1e-5)
    with pytest.raises(ValueError, match="TransformAction changes what they mean"):
        evaluate(wrappers.TransformAction(gym.make("NightmareLQR-v0"), lambda action: -action, None), "expert")
    sticky = wrappers.StickyAction(gym.make("NightmareLQR-v0"), 0.5)
    assert evaluate(sticky, "expert", 20).mean < expected.mean()


def test_quick_forms_never_stand_in_for_a_changed_model_or_env():
    weights = list(CONTROLLERS["dt10"].values())
    env = gym.make("NightmareTetrisSmall-v0", height=6)
    model = NPG(ActionFeaturePolicy, env, policy_kwargs={"initial_weights": weights})
    assert_array_equal(evaluate(env, model, 5).returns, evaluate(gym.Wrapper(env), model, 5).returns)
    assert evaluate(env, model, 5).mean > 20
    flags_only = wrappers.TransformObservation(env, lambda rows: rows * (np.arange(340) % 10 == 9), None)
    assert evaluate(flags_only, model, 5).mean < 3
    model.policy.action_net.register_forward_hook(lambda _, __, scores: -scores)
    assert evaluate(env, model, 5).mean < 3

    class Stubborn(NPG):
        def predict(self, observation, **options):
            return np.zeros(len(observation), int), None

    assert evaluate("NightmareTwoState-v0", Stubborn("TabularPolicy", "NightmareTwoState-v0"), 2).mean == 200


def test_the_users_env_is_left_as_it_was_and_ours_are_closed():
    class Legacy(PreferHigh):
        metadata = {"render_modes": []}  # noqa: RUF012

        def reset(self, seed=None, options=None):
            np.random.RandomState(seed)  # which takes 32 bits at most
            return super().reset(seed)

        def close(self):
            closed.append(self)

    closed, two = [], spaces.Discrete(2)
    metadata = copy.deepcopy(Legacy.metadata)
    evaluate(Legacy(two, two), "random", 3)
    assert (closed, Legacy.metadata) == ([], metadata)
    gym.register("Legacy-v0", lambda: Legacy(two, two), disable_env_checker=True)
    evaluate("Legacy-v0", "random", 3)
    assert len(closed) == 3


def test_a_video_path_may_have_a_colon():
    assert record_video("NightmareChainMDP-v0", "expert", "lr:0.1/run:2.mp4", max_steps=2) == Path("lr:0.1/run:2.mp4")
    assert Path("lr:0.1/run:2.mp4").stat().st_size > 1000


def test_a_folder_does_not_hide_the_controller_of_its_name():
    NPG("LinearPolicy", "NightmareLQR-v0").save("expert/model")
    by_name, by_path = (evaluate("NightmareLQR-v0", policy, 20).mean for policy in ("expert", "./expert"))
    assert by_path < -3 < -1 < by_name


@pytest.mark.parametrize("env_id", ["NightmareMountainCar-v0", "MountainCar-v0"])
def test_a_function_with_memory_sees_one_episode_at_a_time(env_id):
    positions = [0.0]

    def push(state):
        positions.append(state[0])
        return 2 * int(state[1] == 0 or positions[-1] >= positions[-2])

    assert evaluate(env_id, push, 20).mean == evaluate(env_id, lambda state: 2 * int(state[1] >= 0), 20).mean > -125


def test_tables_are_read_as_exact_reads_them():
    corridor = gym.make("NightmareShortCorridor-v0").unwrapped.mdp
    mdp = FiniteMDP(corridor.transitions, -np.ones(4), terminal=3, gamma=1, observations=[0, 0, 0, 3])
    best, env = exact.solve(mdp), FiniteMDPEnv(mdp)
    assert [evaluate(env, policy, 3, max_steps=50).mean for policy in (best.policy, best.actions)] == [-3, -3]
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    assert evaluate(lake, exact.solve(FiniteMDP.from_gymnasium(lake)).actions, 3).mean == 1
    with pytest.raises(ValueError, match="each of the 16 observations"):
        evaluate(lake, [0] * 17)
