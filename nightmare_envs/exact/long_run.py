"""The average-reward view, in which gamma plays no part."""

import numpy as np

from nightmare_envs.exact.graphs import reaching
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Resolvent, Unanswerable
from nightmare_envs.exact.mdp import FiniteMDP, Source, as_mdp
from nightmare_envs.exact.policies import Policy, induced_chain
from nightmare_envs.exact.policy_values import advantages_from


def stationary_distribution(mdp: Source, policy: Policy) -> np.ndarray:
    """The long-run share of time in each state, from the start. An episode that ends stays in its terminal state."""
    mdp = as_mdp(mdp)
    return Limit(induced_chain(mdp, policy)[0]).shares(mdp.start)


def average_reward(mdp: Source, policy: Policy) -> float:
    """The reward for each step in the long run, from the start."""
    mdp = as_mdp(mdp)
    chain, rewards = induced_chain(mdp, policy)
    return float(Limit(chain).shares(mdp.start) @ rewards)


def differential_advantages(mdp: FiniteMDP, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """The stationary distribution, and how much more each action earns in all than the policy does."""
    chain, rewards = induced_chain(mdp, policy)
    shares = Limit(chain).shares(mdp.start)
    anchor, reached = np.arange(mdp.n_states) == shares.argmax(), reaching(chain.T, mdp.start > 0)
    if not reaching(chain, anchor)[reached].all():
        raise Unanswerable("The gradient of the average reward needs one set of states that every other leads to.")
    gain, resolvent = shares @ rewards, Resolvent(chain, 1.0, anchor | ~reached)
    return shares, advantages_from(mdp.replace(gamma=1), resolvent, resolvent.ahead(rewards - gain)) - gain
