"""Finding each state's best action without reading most of the others.

An action's value rises by no more than the greatest rise of any state's. So a ceiling is kept for each, and an action
whose ceiling is below the value of the state's present action is passed over. Those that are not are its rivals.
"""

from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.solver.model import Model

TIE = 2.0**-44
"""Action values that differ by less than this share are equal, whatever the tolerance."""
_BLOCK = 1024


class Ranking(NamedTuple):
    """Each state's present action and its value; a ceiling for each other action's value, and the highest of those.

    Ceilings are stored less the sum of the rises so far, so that a rise changes none of them.
    """

    actions: np.ndarray
    best: np.ndarray
    ceilings: np.ndarray
    runners_up: np.ndarray


class Rivals(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    values: np.ndarray


def by_reward(model: Model) -> Ranking:
    """The ranking when all values are 0."""
    size, actions, ceilings = len(model.terminal), model.rewards.argmax(axis=1), model.rewards.copy()
    ceilings[np.arange(size), actions] = -np.inf  # the present action is no rival
    return Ranking(actions, np.zeros(size), ceilings, np.full(size, np.inf))


def room_for_rivals(model: Model) -> Rivals:
    room = _BLOCK + model.rewards.shape[1]
    return Rivals(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))


@kernel
def action_value(model: Model, values: np.ndarray, state: int, action: int) -> float:
    move, total = np.uint64(state * model.rewards.shape[1] + action), 0.0
    for outcome in range(model.firsts[move], model.firsts[move + np.uint64(1)]):
        total += model.probabilities[outcome] * values[model.arrivals[outcome]]
    return model.rewards[state, action] + model.gamma * total


@kernel
def prime(model: Model, values: np.ndarray, actions: np.ndarray, best: np.ndarray) -> None:
    for state in range(len(values)):
        best[state] = action_value(model, values, state, actions[state])


@kernel
def improve(model: Model, values: np.ndarray, ranking: Ranking, rivals: Rivals, rise: float, margin: float) -> None:
    """Rivals are listed, read and ranked in separate loops without branches, so the processor can run ahead."""
    state = np.uint64(0)
    while state < np.uint64(len(values)):
        state, count = _list_rivals(ranking, rivals, state, rise + margin)
        for index in range(count):
            rivals.values[index] = action_value(model, values, rivals.states[index], rivals.actions[index])
        for index in range(count):
            _rank(ranking, rivals.states[index], rivals.actions[index], rivals.values[index], rise)


@kernel
def _list_rivals(ranking: Ranking, rivals: Rivals, state: np.uint64, lift: float) -> tuple[np.uint64, np.uint64]:
    """List a block of rivals from this state on. Returns the next state, and how many there are."""
    count = np.uint64(0)
    while state < np.uint64(len(ranking.best)) and count < np.uint64(_BLOCK):
        bar = ranking.best[state] - 2 * TIE * abs(ranking.best[state]) - lift
        if ranking.runners_up[state] >= bar:
            highest = -np.inf
            for action in range(np.uint64(ranking.ceilings.shape[1])):
                ceiling = ranking.ceilings[state, action]
                rivals.states[count], rivals.actions[count] = state, action
                count += np.uint64(ceiling >= bar)
                highest = max(highest, ceiling if ceiling < bar else -np.inf)
            ranking.runners_up[state] = highest
        state += np.uint64(1)
    return state, count


@kernel
def _rank(ranking: Ranking, state: int, rival: int, value: float, rise: float) -> None:
    """The better of the rival and the present action becomes the present one, and the other gets a ceiling."""
    held, present = ranking.best[state], np.uint32(ranking.actions[state])
    swap, ceiling = (rival ^ present) * np.uint32(value > held), min(value, held) - rise
    ranking.ceilings[state, rival] = -np.inf
    ranking.ceilings[state, rival ^ swap] = ceiling
    ranking.runners_up[state] = max(ranking.runners_up[state], ceiling)
    ranking.actions[state], ranking.best[state] = present ^ swap, max(value, held)
