"""The outcomes of one action for each state, packed so that a sweep under that policy reads memory in order."""

from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.model import Model


class Packed(NamedTuple):
    """The state at `place` takes `actions[place]`, whose outcomes lie from `firsts[place]` to `ends[place]`.

    An action that may leave the agent where it is counts as repeated until it does not: `repeats` times, discounted.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    repeats: np.ndarray
    firsts: np.ndarray
    ends: np.ndarray
    arrivals: np.ndarray
    weights: np.ndarray


def allocate(model: Model, states: np.ndarray) -> Packed:
    """Room for these states, in this order. None has an action yet."""
    size = len(states)
    firsts = np.empty(size, np.uint32)
    room = _make_room(model, states, firsts)
    outcomes = np.empty(room, np.uint32), np.empty(room)
    return Packed(states, np.full(size, -1, np.int32), np.zeros(size), np.ones(size), firsts, firsts.copy(), *outcomes)


@kernel
def pack(model: Model, packed: Packed, place: int, action: int) -> None:
    state, end, scale = packed.states[place], np.uint64(packed.firsts[place]), 1.0
    move = state * model.rewards.shape[1] + action
    for outcome in range(model.firsts[move], model.firsts[move + 1]):
        if model.arrivals[outcome] == state:
            scale = 1 / (1 - model.gamma * model.probabilities[outcome])
        else:
            packed.arrivals[end] = model.arrivals[outcome]
            packed.weights[end] = model.gamma * model.probabilities[outcome]
            end += np.uint64(1)
    if scale != 1:
        for outcome in range(np.uint64(packed.firsts[place]), end):
            packed.weights[outcome] *= scale
    packed.ends[place], packed.actions[place] = end, action
    packed.rewards[place], packed.repeats[place] = scale * model.rewards[state, action], scale


@kernel
def value_at(packed: Packed, values: np.ndarray, place: int) -> float:
    value = packed.rewards[place]
    for outcome in range(packed.firsts[place], packed.ends[place]):
        value += packed.weights[outcome] * values[packed.arrivals[outcome]]
    return value


@kernel
def _make_room(model: Model, states: np.ndarray, firsts: np.ndarray) -> int:
    """Each state gets room for its longest list of outcomes, so that a change of its action moves no other."""
    room, n_actions = 0, model.rewards.shape[1]
    for place, state in enumerate(states):
        firsts[place], longest = room, 0
        moves = model.firsts[state * n_actions : (state + 1) * n_actions + 1]
        for action in range(n_actions):
            longest = max(longest, int(np.int64(moves[action + 1] - moves[action])))
        room += longest
    return room
