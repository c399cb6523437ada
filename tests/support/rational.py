"""Small MDPs of every scale, and their optimum in exact fractions: slow, obvious, and free of rounding."""

from fractions import Fraction

import numpy as np

from nightmare_envs import FiniteMDP

SCALES = 1e-200, 1e-60, 1e-9, 1.0, 1e6, 1e15


def wild_mdp(seed, gamma, states=6, actions=3):
    """Sparse moves in quarters, with loops, ties, barred actions, and rewards whose scales differ widely."""
    generator = np.random.default_rng(seed)
    shape = states, actions
    arrivals = generator.integers(states, size=(*shape, 4))
    arrivals = np.where(generator.random((*shape, 1)) < generator.random(), arrivals[:, :, :1], arrivals)
    if seed % 2:  # no way back, so that small values lie beside large ones
        arrivals = np.maximum(arrivals, np.arange(states)[:, None, None])
    scales = generator.choice(SCALES, [(1, 1), (states, 1), shape][seed % 3])
    rewards = generator.choice([-3, -1, 0, 0, 0.9, 1], shape) * scales
    if gamma == 1:  # so that most of these have an optimum
        rewards = np.where((arrivals == states - 1).all(axis=2) | (seed % 5 == 0), rewards, -np.abs(rewards))
    rewards[:, 1:][generator.random((states, actions - 1)) < 0.15] = -np.inf
    terminal = [states - 1] if gamma == 1 or generator.random() < 0.6 else []
    return FiniteMDP.from_outcomes(arrivals, 0.25, rewards, terminal=terminal, gamma=gamma)


def rare_mdp(seed, ends):
    """Free loops with rare exits, and rewards that nearly tie. If it `ends`, few loops gain."""
    generator = np.random.default_rng(seed)
    states = generator.integers(3, 7)
    shape = states, generator.integers(2, 4)
    arrivals = generator.integers(states, size=(*shape, 2))
    arrivals[:, :, 0] = np.where(generator.random(shape) < 0.25, np.arange(states)[:, None], arrivals[:, :, 0])
    if not ends:  # some states are never left, so that gains differ
        first = states - 1 - seed % 3
        arrivals[first:] = np.arange(first, states)[:, None, None]
    rare = generator.choice([[0, 0.5, 0.1, 0.01], [0, 0.01, 1e-4, 1e-6], [0, 0.3, 1e-8, 1e-12]][seed // 3 % 3], shape)
    rewards = generator.choice([0, 0, 0, 0, -1, -0.1, 1, 1, 10], shape) * generator.choice([1, 1.001, 1 + 1e-6], shape)
    if ends:
        rewards = np.where((arrivals[:, :, 0] == states - 1) | (seed % 5 == 0), rewards, -np.abs(rewards))
    probabilities = np.stack([1 - rare, rare], axis=2)
    return FiniteMDP.from_outcomes(arrivals, probabilities, rewards, terminal=[states - 1] * ends, gamma=1)


def fractions(array):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(array, float))


def policy_values(mdp, policy, rewards=None, gamma=None):
    """By Gauss and Jordan's elimination. None if the policy may never end."""
    weights = fractions(policy)
    weights = (weights / weights.sum(axis=1, keepdims=True)) * ~mdp.terminal[:, None]
    chain = (weights[:, :, None] * _transitions(mdp)).sum(axis=1)
    paid = (weights * fractions(mdp.rewards if rewards is None else rewards)).sum(axis=1)
    rows = np.column_stack([fractions(np.eye(mdp.n_states)) - Fraction(gamma or mdp.gamma) * chain, paid])
    for k in range(mdp.n_states):
        if rows[k, k] == 0:
            return None
        rows[k] /= rows[k, k]
        for other in np.flatnonzero((rows[:, k] != 0) & (np.arange(mdp.n_states) != k)):
            rows[other] -= rows[other, k] * rows[k]
    return rows[:, -1]


def optimum(mdp, gamma=None):
    """V* and a policy that has it, by policy iteration from the uniform policy. None if a policy met may never end."""
    policy = 1.0 * mdp.available
    while True:
        if (values := policy_values(mdp, policy, gamma=gamma)) is None:
            return None, None
        q = fractions(mdp.rewards) + Fraction(gamma or mdp.gamma) * (_transitions(mdp) * values).sum(axis=2)
        better = q.max(axis=1) > values
        if not better.any():
            return values, policy
        policy[better] = np.eye(mdp.n_actions)[q.argmax(axis=1)][better]


def _transitions(mdp):
    cube = fractions(mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1))
    return cube / cube.sum(axis=2, keepdims=True)
