"""Free loops and rare exits, at gamma 1 and for the average reward: where a tiny advantage is worth a great deal."""

from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
import rational
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from numpy.testing import assert_allclose

from nightmare_envs import FiniteMDP, exact

RARE = [(1e-8, 1e-3), (1e-6, 1e-6), (1e-4, 1e-8), (1e-12, 1), (1e-12, 1e-6)]


@pytest.mark.parametrize(
    ("transitions", "rewards", "value"),
    [
        ([[[0.9999, 0.0001, 0], [0.99, 0, 0.01]], [[1, 0, 0], [0, 0.99, 0.01]]], [[0, 10], [0, -1]], 1000),
        ([[[0, 0, 1], [0.99, 0.01, 0]], [[0, 1e-6, 1 - 1e-6], [1e-4, 0.9999, 0]]], [[0.3, 0], [-0.1, 0]], 0.3),
        ([[[0.01, 0, 0.99], [0.99, 0.01, 0]], [[0.001, 0.999, 0], [0.01, 0.99, 0]]], [[-1, 0], [0, -10]], -1 / 0.99),
    ],
)
def test_a_free_loop_does_not_hide_the_way_out(transitions, rewards, value):
    best = exact.solve(FiniteMDP([*transitions, [[0, 0, 1]] * 2], [*rewards, [0, 0]], start=1, terminal=[2], gamma=1))
    assert np.abs(best.values - [value, value, 0]).max() <= best.error_bound < 1e-8


@pytest.mark.parametrize("average", [False, True])
def test_random_loops_with_rare_exits_match_exact_fractions(average):
    gamma, scale = (1 - Fraction(1, 10**120), Fraction(1, 10**120)) if average else (None, 1)
    answered = 0
    for seed in [*range(8, 100), 161, 385]:
        mdp = rational.rare_mdp(seed, ends=not average)
        if (truth := rational.optimum(mdp, gamma)[0]) is None:
            continue
        best, answered = exact.solve(mdp, average=average), answered + 1
        allowed = 1e-8 * np.maximum(np.abs((truth * scale).astype(float)), 1)
        errors = abs(rational.fractions(best.values) - truth * scale)
        assert (errors <= np.minimum(allowed, best.error_bound + 1e-60)).all()
        for table in best.policy, np.eye(mdp.n_actions)[best.actions]:
            assert ((truth - rational.policy_values(mdp, table, gamma=gamma)) * scale <= allowed).all()
    assert answered >= 65


def test_a_loop_that_gains_is_found_beside_far_greater_rewards():
    mdp = rational.wild_mdp(420, 1)
    assert rational.optimum(mdp)[0] is None
    with pytest.raises(exact.Unanswerable, match="without limit"):
        exact.solve(mdp)


def cycle(length, chance, gap, average):
    """Each state of a cycle may leave for a reward of 1 or go on, and one of them then rarely finds 1 + gap."""
    order = np.random.default_rng(0).permutation(length)
    arrivals = np.empty((length + 2, 2, 2), int)
    arrivals[:length, 0], arrivals[order, 1] = length, np.roll(order, 1)[:, None]
    arrivals[0, 1, 1], arrivals[length:] = length + 1, np.array([length, length + 1])[:, None, None]
    rewards, terminal = np.append(np.zeros(length), [1, 1 + gap]), [] if average else [length, length + 1]
    return FiniteMDP.from_outcomes(arrivals, [1 - chance, chance], rewards, terminal=terminal, gamma=1)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("length", [1, 2, 40])
@pytest.mark.parametrize(("chance", "gap"), RARE)
def test_a_rare_exit_from_a_cycle_counts_in_full(chance, gap, length, average):
    best = exact.solve(cycle(length, chance, gap, average), average=average)
    assert np.abs(best.values[:length] - (1 + gap)).max() <= best.error_bound < 1e-9
    assert (best.policy[:length] == [0, 1]).all()


@pytest.mark.parametrize("average", [False, True])
def test_a_rare_exit_that_cannot_be_evaluated_is_refused_and_not_passed_over(average):
    with pytest.raises(exact.Unanswerable, match="may be better"):
        exact.solve(cycle(2100, 1e-12, 1e-3, average), average=average)


@pytest.mark.parametrize(("chance", "gap"), RARE)
def test_a_better_gain_is_worth_any_wait(chance, gap):
    mdp = FiniteMDP.from_action_matrices([np.eye(2), [[1 - chance, chance], [0, 1]]], [[1, 0], [1 + gap] * 2])
    best = exact.solve(mdp, average=True)
    assert abs(best.values[0] - (1 + gap)) <= best.error_bound < 1e-9
    assert best.policy[0].tolist() == [0, 1]


def test_of_the_ways_to_the_best_gain_the_cheaper_is_taken():
    mdp = FiniteMDP.from_outcomes([[[1], [1]]] * 2, 1, [[-1e10, 0], [1, 1]])
    assert exact.solve(mdp, average=True).policy.tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize("seed", [2, 6])
def test_a_large_slippery_lake_at_gamma_1(seed):
    mdp = FiniteMDP.from_gymnasium(gym.make("FrozenLake-v1", desc=generate_random_map(64, 0.93, seed)), gamma=1)
    best = exact.solve(mdp)
    assert best.error_bound < 1e-8
    for policy in best.actions, best.policy:
        assert_allclose(exact.values(mdp, policy), best.values, atol=1e-10, rtol=0)
    assert (exact.values(mdp, exact.solve(mdp.replace(gamma=1 - 1e-9)).actions) <= best.values + 1e-12).all()
