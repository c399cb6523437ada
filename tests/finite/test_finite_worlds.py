"""Each finite world against what is known of it."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse, stats

from nightmare_envs import WORLDS, FiniteMDP, FiniteMDPEnv, evaluate, exact
from nightmare_envs.batch import NativeBatch
from nightmare_envs.finite.env import to_rows

FINITE = [env_id for env_id, entry in WORLDS.items() if ".finite." in entry.entry_point]


def make(name, **options):
    return gym.make(f"Nightmare{name}-v0", **options).unwrapped


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        *((env_id, {}) for env_id in FINITE),
        ("NightmareRingOfFire-v0", {"slip": 0.3}),
        ("NightmareChainMDP-v0", {"shuffle": True}),
    ],
)
def test_sampled_moves_match_the_mdp_for_every_state_and_action(env_id, options):
    env, draws = gym.make(env_id, **options).unwrapped, 200
    mdp = env.mdp
    moves = np.arange(mdp.rewards.size).repeat(draws)
    states = to_rows(moves // mdp.n_actions)
    env.deal(states, np.random.default_rng(0).integers(2**53, size=len(moves)))
    observations, rewards, terminated = env.advance(states, moves % mdp.n_actions)
    shares = sparse.csr_array((np.full(len(moves), 1 / draws), (moves, states[:, 0])), mdp.transitions.shape)
    assert (mdp.transitions[moves, states[:, 0]] > 0).all()
    assert abs(shares - mdp.transitions).max() < 5.5 * 0.5 / draws**0.5
    expected = mdp.transitions.data
    chi_square = draws * ((shares[mdp.transitions.nonzero()] - expected) ** 2 / expected).sum()
    freedom = len(expected) - mdp.rewards.size
    assert chi_square == pytest.approx(freedom, rel=0.1, abs=1e-6)
    np.testing.assert_array_equal(observations, mdp.observations[states[:, 0]])
    np.testing.assert_array_equal(terminated, mdp.terminal[states[:, 0]])
    assert rewards.mean() == pytest.approx(mdp.rewards.mean(), abs=0.02)


def test_the_ring():
    env = make("RingOfFire")
    mdp, uniform = env.mdp, exact.uniform_policy(env.mdp)
    assert env.reset()[0] == 16 * 21 + 4
    assert mdp.start @ exact.value_iteration(mdp).values == pytest.approx(75.3409, abs=5e-5)
    assert exact.expected_return(mdp, uniform, horizon=100) == pytest.approx(-13.35, abs=5e-3)
    assert exact.expected_return(mdp, uniform) == pytest.approx(-22.55, abs=5e-3)
    assert evaluate(env, "expert", 3).mean == evaluate("NightmareRingOfFireContinuous-v0", "expert", 3).mean == 90
    assert [env.step(action)[1:3] for action in (2, 0, 0, 3)] == [(0, False)] * 3 + [(1, True)]


def test_mismatch_coefficients():
    nominal, uniform, expert = (make("RingOfFire", restart=name) for name in ("nominal", "uniform", "expert"))
    assert nominal.mismatch_coefficient == np.inf
    assert expert.mismatch_coefficient == pytest.approx(1)
    # The optimal path takes 18 steps, and spends its greatest discounted share in the start state.
    assert uniform.mismatch_coefficient == pytest.approx(355 / sum(0.99**t for t in range(18)))
    assert make("RingOfFire", restart="expert", nominal_share=0.75).mismatch_coefficient == pytest.approx(4)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("n", [4, 10, 20, 45, 300, 1000])
def test_the_chains_first_passage_time(n, shuffle):
    mdp = make("ChainMDP", n=n, shuffle=shuffle).mdp
    assert exact.first_passage_times(mdp, exact.uniform_policy(mdp))[0] == pytest.approx(3.0 * (2**n - n - 1), rel=1e-8)


def test_the_plateau():
    mdp = make("TwoState").mdp
    first = exact.Softmax(np.log([4, 1 / 9]), features=[[[1, 0], [0, 0]], [[0, 1], [0, 0]]])
    assert exact.average_reward(mdp, first) == pytest.approx(0.6909, abs=5e-5)
    for options, time in [({}, 2.68e6), ({"natural": True}, 2.10), ({"natural": True, "damping": 1e-3}, 2.24)]:
        assert exact.flow(mdp, first, 1e8, until=1.5, average=True, **options).times[-1] == pytest.approx(
            time, rel=4e-3
        )


def test_the_short_corridor():
    mdp = make("ShortCorridor").mdp
    for p in (0.05, 0.3, 0.5, 0.95):
        assert exact.expected_return(mdp, [[1 - p, p]]) == pytest.approx((2 * p - 4) / (p * (1 - p)))
    best = exact.best_reactive(mdp)
    assert best[0, 1] == pytest.approx(2 - 2**0.5, abs=1e-6)
    assert exact.expected_return(mdp, best) == pytest.approx(-11.657, abs=5e-4)
    assert exact.value_iteration(mdp).values[0] == pytest.approx(-3)


def test_the_two_halves():
    assert evaluate("NightmareTwoHalves-v0", "expert", 1).mean == pytest.approx(0.6 + 0.7 + 0.8 + 0.9 + 7)
    assert evaluate("NightmareTwoHalves-v0", lambda _: 0, 1).mean == pytest.approx(0.6 + 0.7 + 0.8 + 0.9 + 1 - 6)


def test_the_grid_car_is_near_the_true_one():
    mdp = make("MountainCarGrid").mdp
    assert mdp.start @ exact.policy_iteration(mdp).values == pytest.approx(-97.7, abs=8)


@pytest.mark.parametrize(
    "restart", [[0.25, 0, 0.75, 0], {0: 0.25, 2: 0.75}, lambda generator: 2 * int(generator.random() < 0.75)]
)
def test_own_restarts_and_mixtures(restart):
    envs = gym.make_vec("NightmareChainMDP-v0", 4000, n=4, restart=restart, nominal_share=0.2)
    assert stats.chisquare(np.bincount(envs.reset(seed=0)[0])[::2], [1600, 2400]).pvalue > 0.001


def test_a_map_reads_alike_however_it_was_typed():
    env = make("RingOfFire", layout="\ufeff\r\n  S#G \r\n\r\n\t.F.\r\n", render_mode="ansi")
    env.reset()
    assert [env.step(action)[:2] for action in (1, 2, 1)] == [(0, 0), (3, 0), (4, -10)]
    assert env.render() == "S#G\n.@.\nreturn -10"


@pytest.mark.parametrize(
    ("layout", "message"), [("S.\n.", "Row 1"), ("S.\n.x", "Row 1 .* 'x'"), ("..G", "no start"), ("", "no start")]
)
def test_bad_maps_are_refused(layout, message):
    with pytest.raises(ValueError, match=message):
        make("RingOfFire", layout=layout)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[[1, 0]], [[0.5, 0.4]]]}, "state 1, action 0 sum to 0.9"),
        ({"transitions": [[[1, 0]], [[np.nan, 1]]]}, "state 1, action 0 is nan"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, "state 0, action 0 is -0.5"),
        ({"transitions": np.ones((2, 1, 3)) / 3}, "shape"),
        ({"transitions": [[[1, 0]], [[1]]]}, "equal length"),
        ({"rewards": [[0], [np.inf]]}, "state 1, action 0 is inf"),
        ({"rewards": [0, 0, 0]}, "shape"),
        ({"start": [0.5, 0.4]}, "sum to 0.9"),
        ({"start": 1, "terminal": [1]}, "State 1 is terminal"),
        ({"terminal": [2]}, "from 0 to 1"),
        ({"gamma": 1.5}, "gamma"),
        ({"observations": [0, -1]}, "state 1"),
    ],
)
def test_bad_mdps_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP(**{"transitions": [[[1, 0]], [[0, 1]]], "rewards": [[0], [0]]} | change)


def test_a_users_mdp_runs_renders_and_batches():
    mdp = FiniteMDP([[[0.5, 0.5]], [[0, 0]]], rewards=[[[1, 5]], [[0, 0]]], terminal=1, gamma=1)
    result = evaluate(FiniteMDPEnv(mdp), "expert", 4000)
    assert result.mean == pytest.approx(6, abs=3 * result.standard_error)
    envs = NativeBatch(FiniteMDPEnv(mdp, render_mode="rgb_array"), 2)
    envs.reset(seed=0)
    assert envs.render()[1].std() > 0
