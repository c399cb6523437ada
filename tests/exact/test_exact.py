"""`exact` against finite differences, closed forms and Monte Carlo, on random MDPs."""

import itertools
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from nightmare_envs import FiniteMDP, FiniteMDPEnv, evaluate, exact
from nightmare_envs.batch import NativeBatch

seeds = pytest.mark.parametrize("seed", range(3))


def random_mdp(seed, gamma=0.9, terminal=(4,), observations=None):
    generator = np.random.default_rng(seed)
    transitions, rewards = generator.dirichlet(np.ones(5), (5, 3)), generator.normal(size=(5, 3, 5))
    return FiniteMDP(transitions, rewards, {0: 0.6, 1: 0.4}, terminal, gamma, observations)


def random_policy(mdp, seed, linear=False):
    generator, shape = np.random.default_rng(seed + 100), (mdp.n_observations, mdp.n_actions)
    if linear:
        return exact.Softmax(generator.normal(size=4), generator.normal(size=(*shape, 4)))
    return exact.Softmax(generator.normal(size=shape))


def differences(function, policy):
    steps = 1e-6 * np.eye(policy.parameters.size).reshape(-1, *policy.parameters.shape)
    at = lambda step: function(exact.Softmax(policy.parameters + step, policy.features))  # noqa: E731
    return np.array([(at(step) - at(-step)) / 2e-6 for step in steps])


def chain(n):
    return gym.make("NightmareChainMDP-v0", n=n).unwrapped.mdp


@seeds
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    ("gamma", "horizon", "observations"), [(0.9, None, None), (1, None, [0, 1, 0, 1, 0]), (0.8, 4, None)]
)
def test_the_gradient_equals_finite_differences(seed, linear, gamma, horizon, observations):
    mdp = random_mdp(seed, gamma, observations=observations)
    policy = random_policy(mdp, seed, linear)
    expected = differences(lambda near: exact.expected_return(mdp, near, horizon), policy)
    assert_allclose(exact.gradient(mdp, policy, horizon).ravel(), expected, atol=1e-7)


@seeds
def test_the_average_reward_and_its_gradient(seed):
    mdp = random_mdp(seed, terminal=())
    policy = random_policy(mdp, seed)
    assert_allclose(
        exact.stationary_distribution(mdp, policy), exact.occupancy(mdp.replace(gamma=1 - 1e-7), policy), atol=1e-6
    )
    expected = differences(lambda near: exact.average_reward(mdp, near), policy)
    assert_allclose(exact.gradient(mdp, policy, average=True).ravel(), expected, atol=1e-7)


def test_the_stationary_distribution_of_a_periodic_chain_with_two_fates():
    mdp = FiniteMDP(np.array([[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]])[:, None], np.arange(4))
    assert_allclose(exact.stationary_distribution(mdp, exact.uniform_policy(mdp)), [0, 0.25, 0.375, 0.375])
    assert exact.first_passage_times(mdp, exact.uniform_policy(mdp), targets=3).tolist() == [np.inf, np.inf, 1, 0]
    with pytest.raises(exact.Unanswerable, match="one set of states"):
        exact.gradient(mdp, exact.uniform_policy(mdp), average=True)


@seeds
@pytest.mark.parametrize("horizon", [None, 3])
def test_identities(seed, horizon):
    mdp = random_mdp(seed)
    table = random_policy(mdp, seed).probabilities
    shares = exact.occupancy(mdp, table, horizon)
    assert shares.sum() == pytest.approx(1 - 0.9**horizon if horizon else 1)
    assert shares @ (table * mdp.rewards).sum(axis=1) / 0.1 == pytest.approx(exact.expected_return(mdp, table, horizon))
    assert_allclose(
        (table * exact.q_values(mdp, table, horizon)).sum(axis=1), exact.values(mdp, table, horizon), atol=1e-12
    )
    assert_allclose((table * exact.advantages(mdp, table, horizon)).sum(axis=1), 0, atol=1e-12)
    assert_allclose(exact.values(mdp, table, 400), exact.values(mdp, table), atol=1e-12)


@seeds
def test_returns_and_lengths_equal_monte_carlo(seed):
    mdp = random_mdp(seed, gamma=1)
    table = random_policy(mdp, seed).probabilities
    result = evaluate(FiniteMDPEnv(mdp), table, 4000, max_steps=6)
    assert result.mean == pytest.approx(exact.expected_return(mdp, table, 6), abs=3.5 * result.standard_error)
    assert result.lengths.mean() == pytest.approx(exact.visits(mdp, table, 6).sum(), rel=0.03)


def test_both_fisher_matrices_equal_monte_carlo():
    mdp, count, generator = random_mdp(0, gamma=1), 40_000, np.random.default_rng(0)
    policy = random_policy(mdp, 0, linear=True)
    scores = np.moveaxis(differences(lambda near: np.log(near.probabilities), policy), 0, -1)
    envs = NativeBatch(FiniteMDPEnv(mdp), count)
    states, alive, taken = envs.reset(seed=0)[0], np.ones(count, bool), []
    for _ in range(5):
        actions = generator.multinomial(1, policy.probabilities[states]).argmax(axis=1)
        taken.append(scores[states, actions] * alive[:, None])
        states, _, terminated, _, _ = envs.step(actions)
        alive &= ~terminated
    paths, steps = np.sum(taken, axis=0), np.concatenate(taken)
    assert_allclose(exact.fisher(mdp, policy, 5, over="paths"), paths.T @ paths / count, atol=0.08)
    assert_allclose(exact.fisher(mdp, policy, 5), steps.T @ steps / steps.any(axis=1).sum(), atol=0.02)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("over", ["states", "paths"])
@pytest.mark.parametrize("damping", [0, 0.01])
def test_the_natural_gradient_equals_the_dense_solve(linear, over, damping):
    mdp = random_mdp(1)
    policy = random_policy(mdp, 1, linear)
    matrix = exact.fisher(mdp, policy, over=over) + damping * np.eye(policy.parameters.size)
    expected = np.linalg.pinv(matrix, 1e-12) @ exact.gradient(mdp, policy).ravel()
    assert_allclose(exact.natural_gradient(mdp, policy, over=over, damping=damping).ravel(), expected, atol=1e-8)


@seeds
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_optimum_is_the_best_deterministic_policy(seed, gamma):
    mdp = random_mdp(seed, gamma)
    every = [exact.values(mdp, np.eye(3)[[*actions, 0]]) for actions in itertools.product(range(3), repeat=4)]
    for best in (exact.value_iteration(mdp), exact.policy_iteration(mdp), exact.value_iteration(mdp, horizon=1000)):
        assert_allclose(best.values, np.max(every, axis=0), atol=1e-8)
        assert_allclose(exact.values(mdp, best.policy), best.values, atol=1e-8)


@seeds
def test_tabular_natural_gradient_meets_its_bound(seed):
    generator = np.random.default_rng(seed)
    mdp = FiniteMDP(generator.dirichlet(np.ones(6) / 4, (6, 3)), generator.random((6, 3)), gamma=0.7)
    path, steps = exact.ascend(mdp, exact.uniform_policy(mdp), 0.5, 200, natural=True), np.arange(1, 201)
    gaps = exact.policy_iteration(mdp).values[0] - path.objectives[1:]
    assert (gaps <= np.log(3) / (0.5 * steps) + 1 / (0.3**2 * steps)).all()
    assert (np.diff(path.objectives) > -1e-12).all()


def test_exact_natural_gradient_escapes_the_ring():
    mdp = gym.make("NightmareRingOfFire-v0").unwrapped.mdp
    assert exact.ascend(mdp, exact.uniform_policy(mdp), 1e-3, 150, natural=True).objectives[-1] > 0.98 * 75.3409


def test_a_long_chain_is_solved_to_its_tiny_values():
    best = exact.policy_iteration(chain(3000))
    assert best.values[0] == pytest.approx(0.99**2998, rel=1e-9, abs=0)
    assert (best.policy[:-1, 2] == 1).all()


def test_what_cannot_be_answered_is_refused():
    short, long, left = chain(5).replace(gamma=1), chain(80).replace(gamma=1), np.tile([1.0, 0, 0], (5, 1))
    questions = {
        "never ends": lambda: exact.values(short, left),
        "gamma below 1": lambda: exact.occupancy(short, left),
        "longer than float64": lambda: exact.first_passage_times(chain(1100), exact.uniform_policy(chain(1100))),
        "drown in rounding": lambda: exact.gradient(long, exact.uniform_policy(long)),
        "4,096 parameters": lambda: exact.fisher(chain(2000), exact.uniform_policy(chain(2000))),
        "without limit": lambda: exact.policy_iteration(
            FiniteMDP([[[1, 0], [0, 1]]] * 2, [[1, 0]] * 2, terminal=1, gamma=1)
        ),
    }
    for message, question in questions.items():
        with pytest.raises(exact.Unanswerable, match=message):
            question()
    with pytest.raises(ValueError, match=r"Row 0 .* Softmax"):
        exact.values(short, np.zeros((5, 3)))


@pytest.mark.parametrize("kind", ["grid", "tangle"])
def test_a_hundred_thousand_states(kind):
    generator = np.random.default_rng(0)
    tracemalloc.start()
    if kind == "grid":
        layout = ["S" + "." * 315, *["." * 316] * 314, "." * 315 + "G"]
        mdp = gym.make("NightmareRingOfFire-v0", layout=layout).unwrapped.mdp
    else:
        mdp = FiniteMDP.from_outcomes(generator.integers(10**5, size=(10**5, 4, 2)), 0.5, generator.random((10**5, 4)))
    best = exact.policy_iteration(mdp).values
    direction = exact.natural_gradient(mdp, exact.uniform_policy(mdp))
    assert tracemalloc.get_traced_memory()[1] < 2**29
    tracemalloc.stop()
    assert_allclose((mdp.rewards + 0.99 * (mdp.transitions @ best).reshape(-1, 4)).max(axis=1), best, rtol=1e-8)
    assert kind != "grid" or best[0] == pytest.approx(100 * 0.99**629)
    gains = exact.advantages(mdp, exact.uniform_policy(mdp))
    seen = np.unique(mdp.transitions.indices)[:-1]
    assert np.corrcoef(direction[seen].ravel(), gains[seen].ravel())[0, 1] > 0.999
