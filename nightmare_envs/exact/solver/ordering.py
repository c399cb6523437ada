"""The order in which Dijkstra's algorithm would settle the states, the best first. Value flows along it."""

from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.bellman import TINY
from nightmare_envs.exact.solver.model import Model, best_rewards, matrix_of

_SETTLED, _WAITING, _NONE, _SHORT_SLIP, _LOWEST = -1, -2, -1, 4, -1e300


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
    """The moves that can lead to state s, and their probabilities, lie from `firsts[s]` to `firsts[s + 1]`."""

    firsts: np.ndarray
    moves: np.ndarray
    probabilities: np.ndarray


class _Heap(NamedTuple):
    """A binary heap of states with the greatest key on top. `places` has each state's index in it."""

    keys: np.ndarray
    states: np.ndarray
    places: np.ndarray


def best_first(model: Model) -> Ordering:
    """A move is valued as if every outcome that is not yet settled left the agent where it is."""
    size, by_arrival = len(model.terminal), matrix_of(model).tocsc()
    sources = _Sources(by_arrival.indptr.view(np.uint32), by_arrival.indices.view(np.uint32), by_arrival.data)
    ratios = np.empty((model.rewards.size, 2))
    ratios[:, 0], ratios[:, 1] = model.rewards.ravel(), 1 - model.gamma
    heap = _Heap(
        np.empty(size), np.empty(size, np.int32), np.where(model.terminal, _SETTLED, _WAITING).astype(np.int32)
    )
    staying = best_rewards(model) / (1 - model.gamma) if model.gamma < 1 else _LOWEST
    estimates, moves = np.maximum(staying, _LOWEST) * ~model.terminal, np.full(size, _NONE)
    states = np.empty(size - np.count_nonzero(model.terminal), np.uint32)
    _settle(model, sources, ratios, heap, np.argsort(-estimates, kind="stable"), states, estimates, moves)
    levels = np.zeros(len(states) + 1, np.uint32)
    count, long_slips = _split(model, states, moves, np.where(model.terminal, -1, size).astype(np.int32), levels)
    return Ordering(states, levels[: count + 1], estimates, long_slips)


@kernel
def _settle(
    model: Model,
    sources: _Sources,
    ratios: np.ndarray,
    heap: _Heap,
    waiting: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    moves: np.ndarray,
) -> None:
    """States are `waiting`, in the order of their first `values`, until one of their `moves` raises them into the heap.

    That keeps the heap as small as the frontier. `ratios` has each move's value as a numerator and a denominator.
    """
    count, head = 0, 0
    for state in range(len(values)):
        if model.terminal[state]:
            count = _tell_sources(model, sources, ratios, heap, count, values, moves, state)
    for place in range(len(order)):
        while head < len(waiting) and heap.places[waiting[head]] != _WAITING:
            head += 1
        if head == len(waiting) or (count and heap.keys[0] >= values[waiting[head]]):
            state, count = heap.states[0], count - 1
            _sink(heap, count)
        else:
            state = waiting[head]
        order[place], heap.places[state] = state, _SETTLED
        values[state] *= abs(values[state]) >= TINY
        count = _tell_sources(model, sources, ratios, heap, count, values, moves, state)


@kernel
def _tell_sources(
    model: Model,
    sources: _Sources,
    ratios: np.ndarray,
    heap: _Heap,
    count: int,
    values: np.ndarray,
    moves: np.ndarray,
    state: int,
) -> int:
    """Returns the new size of the heap."""
    for index in range(sources.firsts[state], sources.firsts[state + 1]):
        move = sources.moves[index]
        source = int(np.uint32(move // np.uint32(model.rewards.shape[1])))
        spot = heap.places[source]
        if spot != _SETTLED:
            weight = model.gamma * sources.probabilities[index]
            ratios[move, 0] += weight * values[state]
            ratios[move, 1] += weight
            estimate = ratios[move, 0] / ratios[move, 1]
            if estimate > values[source]:
                _lift(heap, count if spot == _WAITING else spot, source, estimate)
                values[source], moves[source], count = estimate, move, count + (spot == _WAITING)
    return count


@kernel
def _split(
    model: Model, order: np.ndarray, moves: np.ndarray, level_of: np.ndarray, levels: np.ndarray
) -> tuple[int, int]:
    """A state whose likeliest step forward ends in the last level starts a new one. Counts levels and long slips."""
    level, long_slips = 0, 0
    for place, state in enumerate(order):
        move, likeliest, parent = moves[state], 0.0, -1
        for outcome in range(model.firsts[max(move, 0)], model.firsts[move + 1]):  # none, if the move is _NONE
            if level_of[model.arrivals[outcome]] <= level and model.probabilities[outcome] > likeliest:
                likeliest, parent = model.probabilities[outcome], level_of[model.arrivals[outcome]]
        level += parent == level
        level_of[state], levels[level + 1] = level, place + 1
    for state, move in enumerate(moves):
        if move != _NONE:
            furthest = 0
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
