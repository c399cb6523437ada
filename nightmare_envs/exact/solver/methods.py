"""The one place that chooses a method. Each is tried for as long as it is the cheapest, and hands on what it found."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nightmare_envs.exact.linear import MAX_STEPS, Resolvent, Unanswerable
from nightmare_envs.exact.solver import endings, iteration, mixing
from nightmare_envs.exact.solver.bellman import Accuracy, Greedy, accuracy_for
from nightmare_envs.exact.solver.model import Answer, Model, best_rewards, chain_of, expected, onward, restricted
from nightmare_envs.exact.solver.ranking import TIE
from nightmare_envs.exact.solver.wavefront import Wavefront

MAX_SWEPT_STEPS = 1e6
"""Residuals at the level of rounding vouch for nine digits over this many steps. Longer episodes are solved for."""
_SWEEPS_A_SOLVE, _SWEEPS_A_BACKUP, _PLAIN_SOLVES = 300, 8, 8
_LARGE, _SWEEPS_A_LOOK, _MARGIN, _ROUNDED = 50_000, 72, 6, 1e-14


@np.errstate(over="ignore", invalid="ignore")
def optimize(model: Model, tolerance: float) -> Answer:
    """At gamma 1, some policy must surely end from every state, and no loop may gain."""
    steps = _discounted_steps(model)
    if steps <= (MAX_SWEPT_STEPS if model.terminal.any() else MAX_STEPS) and mixing.may_mix(model):
        greedy = Greedy(model)
        if mixing.converge(greedy, tolerance, steps):
            return greedy.answer(steps)
    greedy, wavefront = Greedy(model), Wavefront(model)
    estimates = wavefront.ordering.estimates
    # Too high a value draws the greedy policy and fades slowly; too low a one is passed by. So start low.
    values = np.minimum(2 * estimates, 0)
    if model.gamma < 1:
        values = np.maximum(values, steps * best_rewards(model).min())
    swept = _sweep(wavefront, greedy, values, tolerance, estimates)
    if swept is None and steps <= MAX_SWEPT_STEPS:
        swept = _solve_and_sweep(wavefront, greedy, tolerance)
    del wavefront  # policy iteration needs its memory
    return swept or iteration.optimize(model, _first_policy(greedy))


def by_steps_left(model: Model, horizon: int) -> Iterator[Answer]:
    """The optimum with 1, 2, ..., `horizon` steps left."""
    greedy, rounding = Greedy(model), 0.0
    for _ in range(horizon):
        greedy.accepts(greedy.backed_up, Accuracy(0.0, 0.0))
        if greedy.residual == np.inf:
            raise Unanswerable("The values are too large for float64: scale the rewards down.")
        rounding = model.gamma * rounding + greedy.rounding
        yield Answer(greedy.backed_up.copy(), greedy.optimal(), greedy.actions.copy(), rounding)


def _sweep(
    wavefront: Wavefront, greedy: Greedy, values: np.ndarray, tolerance: float, guess: np.ndarray
) -> Answer | None:
    """Improve the values in place, for about as long as a solve would take. An answer, if sweeps can vouch for one."""
    sweeps, accuracy = _SWEEPS_A_SOLVE, accuracy_for(tolerance, _longest(greedy.model, guess), guess)
    most = _SWEEPS_A_LOOK if greedy.model.gamma < 1 and len(values) > _LARGE else sweeps
    while sweeps > 0:
        before = values.copy()
        sweeps -= wavefront.sweep(values, accuracy, min(sweeps, most)) + _SWEEPS_A_BACKUP
        accuracy = accuracy_for(tolerance, steps := _longest(greedy.model, values), values)
        if greedy.accepts(values, accuracy):
            return greedy.answer(steps) if steps <= MAX_SWEPT_STEPS else None
        if most < _SWEEPS_A_SOLVE:
            _solve_locally(greedy.model, values, np.abs(values - before) > _ROUNDED * np.abs(values))
    return None


def _solve_locally(model: Model, values: np.ndarray, moving: np.ndarray) -> None:
    """If only a few states still move, solve them and those next to them exactly, with all other values held."""
    for _ in range(_MARGIN):
        if 4 * np.count_nonzero(moving) > len(moving) or not moving.any():
            return
        moving |= (expected(model, 1.0 * moving) > 0).any(axis=1)
    part = restricted(model, moving)
    part.rewards[:-1] += onward(model, moving, values * ~moving)
    values[moving] = optimize(part, 0).values[:-1]


def _solve_and_sweep(wavefront: Wavefront, greedy: Greedy, tolerance: float) -> Answer | None:
    """Under a discount, residuals vouch for the values, so a few plain solves and the sweeps after them may do."""
    model, steps = greedy.model, _discounted_steps(greedy.model)
    for _ in range(_PLAIN_SOLVES):
        chain, rewards = chain_of(model, greedy.actions)
        values = Resolvent(chain, model.gamma, model.terminal).ahead(rewards)
        if greedy.accepts(values, accuracy_for(tolerance, steps, values)):
            return greedy.answer(steps)
        if (greedy.backed_up <= values + TIE * np.abs(values)).all():
            break
        if answer := _sweep(wavefront, greedy, values, tolerance, values):
            return answer
    return None


def _first_policy(greedy: Greedy) -> iteration.Appraisal:
    """The greedy policy; or the shortest way, if that one's episodes are too long to solve."""
    model = greedy.model
    if model.gamma < 1:
        return iteration.appraised(model, greedy.actions.copy())
    with suppress(Unanswerable):
        return iteration.appraised(model, endings.ending(model, greedy.optimal()))
    return iteration.appraised(model, endings.ending(model, model.rewards > -np.inf))


def _discounted_steps(model: Model) -> float:
    return 1 / (1 - model.gamma) if model.gamma < 1 else math.inf


def _longest(model: Model, values: np.ndarray) -> float:
    """A bound on the discounted length of an episode under any policy that is worth about these values.

    If every move costs at least c, apart from a prize for ending, no such episode outlasts (prize - value) / c.
    """
    if (steps := _discounted_steps(model)) <= MAX_SWEPT_STEPS:
        return steps
    ending = expected(model, 1.0 * model.terminal)[~model.terminal]
    rewards = model.rewards[~model.terminal]
    cost = -rewards[ending == 0].max(initial=-np.inf)
    if not 0 < cost < np.inf:
        return steps
    prize = ((rewards[ending > 0] + cost) / ending[ending > 0]).max(initial=0)
    bound = (prize - values.min()) / cost + 1
    return min(steps, float(bound)) if bound >= 1 else steps
