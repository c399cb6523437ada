"""The most that can be earned for each step by staying for ever in one end component."""

from typing import NamedTuple

import numpy as np

from nightmare_envs.exact.graphs import closed_classes
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Resolvent, Unanswerable
from nightmare_envs.exact.solver import endings, slopes
from nightmare_envs.exact.solver.iteration import MAX_ROUNDS
from nightmare_envs.exact.solver.model import Model, chain_of, restricted

_MODEST, _ROUNDED = 1e-4, 1e-14


class Loops(NamedTuple):
    gains: np.ndarray
    """The average reward in the states of the best loops, and -inf in all others."""
    actions: np.ndarray
    error_bound: float


def best(model: Model, guess: np.ndarray) -> Loops:
    """A huge reward that is paid once does not count, yet can hide a small one that is paid for ever. So the loops
    that have only modest rewards are also solved on their own, and taken where they gain more."""
    gains, actions, bound = np.where(model.terminal, 0, -np.inf), guess.copy(), 0.0
    allowed, replaced = (model.rewards > -np.inf) & ~model.terminal[:, None], np.zeros(len(guess), bool)
    while True:
        components = endings.keep_to_components(model, allowed)
        if not (kept := allowed.any(axis=1)).any():
            return Loops(gains, actions, bound)
        part = restricted(model._replace(rewards=np.where(allowed, model.rewards, -np.inf), gamma=1.0), kept)
        found = _iterate_policies(part, np.append(components[kept], len(kept)), np.append(guess[kept], 0))
        replaced[kept] = found.gains[:-1] > gains[kept]
        gains[kept & replaced] = found.gains[:-1][replaced[kept]]
        actions[kept & replaced] = found.actions[:-1][replaced[kept]]
        sizes, bound = np.abs(model.rewards), max(bound, found.error_bound)
        allowed &= sizes < _MODEST * sizes[allowed].max()


def _iterate_policies(model: Model, components: np.ndarray, actions: np.ndarray) -> Loops:
    """Howard's method, where no move leaves its component. So each has one gain, and only biases are compared."""
    states, seen = np.arange(len(actions)), set()
    actions = np.where(model.rewards[states, actions] > -np.inf, actions, model.rewards.argmax(axis=1))
    for _ in range(MAX_ROUNDS):
        seen.add(hash(actions.tobytes()))
        gains, anchors, looping = _best_classes(model, components, actions)
        surplus = model._replace(rewards=model.rewards - gains[:, None], terminal=anchors)
        actions = endings.completed(surplus, actions)
        found = slopes.evaluated(surplus, actions, Resolvent(chain_of(model, actions)[0], 1.0, anchors))[1]
        rounding = _ROUNDED * np.abs(gains)[:, None]
        improved = slopes.switched(actions, slopes.leads(actions, found.advantages, found.noise + rounding))
        if (improved == actions).all() or hash(improved.tobytes()) in seen:
            # Whatever the biases, no policy gains more than this one plus the greatest advantage.
            bound = (found.advantages + found.noise + rounding).max()
            return Loops(np.where(looping, gains, -np.inf), actions, float(bound))
        actions = improved
    raise Unanswerable(f"Policy iteration did not settle in {MAX_ROUNDS:,} rounds.")


def _best_classes(model: Model, components: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
    """For the best closed class of each component: its gain in all those states, its busiest state, and its states."""
    chain, rewards = chain_of(model, actions)
    classes, closed = closed_classes(chain)
    shares = np.zeros(len(closed))
    shares[closed] = Limit(chain[closed][:, closed]).within
    gains, sizes = (np.bincount(classes, shares * each)[classes] for each in (rewards, np.abs(rewards)))
    gains[np.abs(gains) < _ROUNDED * sizes] = 0  # rounding must not outweigh a small gain elsewhere
    order = np.lexsort((-shares, -gains, ~closed))
    _, firsts, places = np.unique(components[order], return_index=True, return_inverse=True)
    anchors = np.empty_like(order)
    anchors[order] = order[firsts][places]
    return gains[anchors], anchors == np.arange(len(anchors)), classes == classes[anchors]
