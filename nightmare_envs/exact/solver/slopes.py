"""Values to about thirty digits, and advantages from the differences between neighbours' values.

An exit of probability 1e-12 to a state that is better by 1e-3 changes an action's value in its fifteenth digit, and yet
is worth the whole 1e-3 if it can be tried again for free. A plain backup rounds it away; a sum of differences does not.
"""

from typing import NamedTuple

import numpy as np

from nightmare_envs.core.jit import kernel
from nightmare_envs.exact.linear import Resolvent
from nightmare_envs.exact.solver.bellman import ROUNDING, TINY
from nightmare_envs.exact.solver.model import Model

RESOLVED_STEPS = 1e20
"""Over longer episodes, the rounding of a correction adds up to more than it corrects."""
_CORRECTIONS, _SECOND_ROUNDING = 4, 2.0**-100


class Slopes(NamedTuple):
    """For each state and action."""

    advantages: np.ndarray
    noise: np.ndarray
    """What the last digits of its own reward and probabilities can do to the advantage."""
    doubt: np.ndarray
    """What the last digits of the values can do to it, too."""


def measured(model: Model, values: np.ndarray, tails: np.ndarray) -> Slopes:
    """Each value is the sum of its entries in `values` and in `tails`."""
    slopes = Slopes(*(np.empty(model.rewards.shape) for _ in Slopes._fields))
    _measure(model, values, tails, slopes)
    return slopes


def evaluated(model: Model, actions: np.ndarray, resolvent: Resolvent) -> tuple[np.ndarray, Slopes]:
    """The values of the actions, whose resolvent this is, and the slopes of those values."""
    taken = np.arange(len(actions)), actions
    values, tails = resolvent.ahead(model.rewards[taken]), np.zeros(len(actions))
    slopes = measured(model, values, tails)
    for _ in range(_CORRECTIONS * (resolvent.longest <= RESOLVED_STEPS)):
        residuals = slopes.advantages[taken]
        wrong = (np.abs(residuals) > slopes.noise[taken] / 4) & ~model.terminal
        if not wrong.any():
            break
        tails += resolvent.ahead(residuals * wrong)
        rounded = values + tails
        values, tails = rounded, tails - (rounded - values)
        _measure(model, values, tails, slopes)
    return values, slopes


@np.errstate(over="ignore")
def leads(actions: np.ndarray, advantages: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """By how much each action beats the state's present one, less both their margins; 0 for that one itself."""
    taken = np.arange(len(actions)), actions
    ahead = advantages - margins - (advantages[taken] + margins[taken])[:, None]
    ahead[taken] = 0
    return ahead


def switched(actions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each state's best action by these scores, which is the present one in a tie."""
    states, best = np.arange(len(actions)), scores.argmax(axis=1)
    return np.where(scores[states, best] > scores[states, actions], best, actions)


@kernel
def _measure(model: Model, values: np.ndarray, tails: np.ndarray, slopes: Slopes) -> None:
    n_actions, gamma = model.rewards.shape[1], model.gamma
    for state, value in enumerate(values):
        for action in range(n_actions):
            move, total, steepness, height = state * n_actions + action, 0.0, 0.0, 0.0
            for outcome in range(model.firsts[move], model.firsts[move + 1]):
                arrival, probability = model.arrivals[outcome], model.probabilities[outcome]
                if arrival != state:
                    term = probability * ((values[arrival] - value) + (tails[arrival] - tails[state]))
                    total, steepness = total + term, steepness + abs(term)
                    height += probability * max(abs(values[arrival]), abs(value))
            reward, fading = model.rewards[state, action], (1 - gamma) * value
            noise = ROUNDING * abs(reward) + ROUNDING * (abs(fading) + gamma * steepness) if reward > -np.inf else 0.0
            slopes.advantages[state, action] = reward - fading + gamma * total
            slopes.noise[state, action] = noise + _SECOND_ROUNDING * gamma * height + TINY
            slopes.doubt[state, action] = noise + 2 * ROUNDING * gamma * height + TINY
