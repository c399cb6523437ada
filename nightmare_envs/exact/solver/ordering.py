"""The order in which Dijkstra's algorithm would settle the states, the best first. Value flows along it."""

from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.model import Model

_SETTLED, _SHORT_SLIP = -1, 4


class Ordering(NamedTuple):
    """The live `states`, in levels that start at the places in `levels`. Each gets its value from earlier levels.

    `estimates` are the rough values by which they were ordered. `long_slips` counts the states whose best action
    may lead many levels back.
    """

    states: np.ndarray
    levels: np.ndarray
    estimates: np.ndarray
    long_slips: int


class _Sources(NamedTuple):
    """The states that can lead to state s are `states[firsts[s] : firsts[s + 1]]`."""

    firsts: np.ndarray
    states: np.ndarray


class _Heap(NamedTuple):
    """A binary heap of states with the greatest key on top. `places` has each state's index in it."""

    keys: np.ndarray
    states: np.ndarray
    places: np.ndarray


def best_first(model: Model) -> Ordering:
    size = len(model.terminal)
    live = size - np.count_nonzero(model.terminal)
    sources = _Sources(np.zeros(size + 2, np.uint32), np.empty(len(model.arrivals), np.uint32))
    _list_sources(model, sources, np.empty(size, np.int32))
    heap = _Heap(np.empty(size), np.empty(size, np.int32), np.full(size, _SETTLED, np.int32))
    states, estimates, actions = np.empty(live, np.uint32), np.zeros(size), np.empty(size, np.int32)
    _settle(model, sources, heap, 1.0 - model.terminal, states, estimates, actions)
    levels = np.zeros(live + 1, np.uint32)
    count, long_slips = _split(model, states, actions, np.where(model.terminal, -1, size).astype(np.int32), levels)
    return Ordering(states, levels[: count + 1], estimates, long_slips)


@kernel
def _list_sources(model: Model, sources: _Sources, last: np.ndarray) -> None:
    """A counting sort: one pass counts, and the next fills in. `last` keeps a source from being listed twice."""
    n_actions = model.rewards.shape[1]
    for filling in range(2):
        last[:] = -1
        for state in range(len(last)):
            if model.terminal[state]:
                continue
            for outcome in range(model.firsts[state * n_actions], model.firsts[(state + 1) * n_actions]):
                arrival = model.arrivals[outcome]
                if last[arrival] != state:
                    last[arrival] = state
                    if filling:
                        sources.states[sources.firsts[arrival + 1]] = state
                    sources.firsts[arrival + 2 - filling] += 1
        for state in range(0 if filling else len(last)):
            sources.firsts[state + 2] += sources.firsts[state + 1]


@kernel
def _estimate(model: Model, unsettled: np.ndarray, values: np.ndarray, state: int) -> tuple[float, int]:
    """The state's value and best action if every outcome that is not yet settled left the agent where it is."""
    best, choice, n_actions = -np.inf, 0, model.rewards.shape[1]
    for action in range(n_actions):
        move, total, leaving = np.uint64(state * n_actions + action), 0.0, 0.0
        for outcome in range(model.firsts[move], model.firsts[move + np.uint64(1)]):
            total += model.probabilities[outcome] * values[model.arrivals[outcome]]
            leaving += model.probabilities[outcome] * (1 - unsettled[model.arrivals[outcome]])
        divisor = 1 - model.gamma + model.gamma * leaving
        if divisor > 0:
            value = (model.rewards[state, action] + model.gamma * total) / divisor
            choice, best = (action if value > best else choice), max(value, best)
    return best, choice


@kernel
def _settle(
    model: Model,
    sources: _Sources,
    heap: _Heap,
    unsettled: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
) -> None:
    count = 0
    for state in range(len(values)):
        if not model.terminal[state]:
            estimate, actions[state] = _estimate(model, unsettled, values, state)
            _lift(heap, count, state, estimate)
            count += 1
    for place in range(len(order)):
        state, count = heap.states[0], count - 1
        order[place], values[state], unsettled[state] = state, max(heap.keys[0], -1e300), 0
        _sink(heap, count)
        heap.places[state] = _SETTLED
        for index in range(sources.firsts[state], sources.firsts[state + 1]):
            source = sources.states[index]
            if heap.places[source] != _SETTLED:
                estimate, action = _estimate(model, unsettled, values, source)
                if estimate > heap.keys[heap.places[source]]:
                    _lift(heap, heap.places[source], source, estimate)
                    actions[source] = action


@kernel
def _split(
    model: Model, order: np.ndarray, actions: np.ndarray, level_of: np.ndarray, levels: np.ndarray
) -> tuple[int, int]:
    """A state whose likeliest step forward ends in the last level starts a new one. Counts levels and long slips."""
    level, long_slips, n_actions = 0, 0, model.rewards.shape[1]
    for place, state in enumerate(order):
        move, likeliest, parent = state * n_actions + actions[state], 0.0, -1
        for outcome in range(model.firsts[move], model.firsts[move + 1]):
            if level_of[model.arrivals[outcome]] <= level and model.probabilities[outcome] > likeliest:
                likeliest, parent = model.probabilities[outcome], level_of[model.arrivals[outcome]]
        level += parent == level
        level_of[state], levels[level + 1] = level, place + 1
    for state in range(len(level_of)):
        if not model.terminal[state]:
            move, furthest = state * n_actions + actions[state], 0
            for outcome in range(model.firsts[move], model.firsts[move + 1]):
                furthest = max(furthest, level_of[model.arrivals[outcome]])
            long_slips += furthest > level_of[state] + _SHORT_SLIP
    return level + 1, long_slips


@kernel
def _put(heap: _Heap, spot: int, state: int, key: float) -> None:
    heap.keys[spot], heap.states[spot], heap.places[state] = key, state, spot


@kernel
def _lift(heap: _Heap, spot: int, state: int, key: float) -> None:
    while spot > 0 and heap.keys[(spot - 1) >> 1] < key:
        parent = (spot - 1) >> 1
        _put(heap, spot, heap.states[parent], heap.keys[parent])
        spot = parent
    _put(heap, spot, state, key)


@kernel
def _sink(heap: _Heap, count: int) -> None:
    """Replace the top by the entry at `count`, just past the end."""
    state, key, spot = heap.states[count], heap.keys[count], 0
    while 2 * spot + 1 < count:
        child = 2 * spot + 1
        child += heap.keys[child + 1] > heap.keys[child]
        if heap.keys[child] <= key:
            break
        _put(heap, spot, heap.states[child], heap.keys[child])
        spot = child
    _put(heap, spot, state, key)
