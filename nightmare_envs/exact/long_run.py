"""The average-reward view, in which gamma plays no part."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nightmare_envs.exact.linear import Resolvent, Unanswerable, reaching
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.exact.policies import induced_chain
from nightmare_envs.exact.policy_values import advantages_from


def stationary_distribution(mdp: FiniteMDP, policy: Any) -> np.ndarray:
    """The long-run share of time in each state, from the start. An episode that ends stays in its terminal state."""
    return _stationary(induced_chain(mdp, policy)[0], mdp.start)


def average_reward(mdp: FiniteMDP, policy: Any) -> float:
    chain, rewards = induced_chain(mdp, policy)
    return float(_stationary(chain, mdp.start) @ rewards)


def differential_advantages(mdp: FiniteMDP, policy: Any) -> tuple[np.ndarray, np.ndarray]:
    """The stationary distribution, and how much more each action earns in all than the policy does."""
    chain, rewards = induced_chain(mdp, policy)
    shares = _stationary(chain, mdp.start)
    anchor = np.arange(mdp.n_states) == shares.argmax()
    if not reaching(chain, anchor).all():
        raise Unanswerable("The gradient of the average reward needs one set of states that every other leads to.")
    gain = shares @ rewards
    return shares, advantages_from(mdp.replace(gamma=1), Resolvent(chain, 1.0, anchor), rewards - gain) - gain


def _stationary(chain: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """Within each closed class, a state's share is its visits between two returns to one anchor state."""
    _, classes = csgraph.connected_components(chain, connection="strong")
    sources, sinks = (classes[ends] for ends in chain.nonzero())
    closed = ~np.isin(classes, sources[sources != sinks])
    arrivals = closed * (start + _visits_until(chain, closed, start) @ chain)
    # A state that much flows into is returned to soon, which keeps the solve well conditioned.
    by_inflow = np.argsort(-chain.sum(axis=0), kind="stable")
    anchors = np.zeros(len(start), bool)
    anchors[by_inflow[np.unique(classes[by_inflow], return_index=True)[1]]] = True
    anchors &= closed
    between = anchors + _visits_until(chain, anchors | ~closed, anchors.astype(float) @ chain)
    totals = np.bincount(classes, between)
    return between * (np.bincount(classes, arrivals) / np.where(totals > 0, totals, 1))[classes]


def _visits_until(chain: sparse.csr_array, stop: np.ndarray, start: np.ndarray) -> np.ndarray:
    return np.zeros(len(start)) if stop.all() else Resolvent(chain, 1.0, stop).onward(start)
