"""Policy iteration that stops only when no action is better, and keeps to policies that end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nightmare_envs.exact.linear import Resolvent, Unanswerable
from nightmare_envs.exact.solver import endings, slopes
from nightmare_envs.exact.solver.bellman import ROUNDING, Accuracy
from nightmare_envs.exact.solver.model import Answer, Model, chain_of, expected
from nightmare_envs.exact.solver.slopes import RESOLVED_STEPS, Slopes
from nightmare_envs.exact.solver.wavefront import Wavefront

MAX_ROUNDS, _NEGLIGIBLE, _FLAT, _LOST = 1000, 1e-13, 1e-11, 1e-10
_FEWEST_TRIALS, _STATES_TRIED, _SWEEPS, _SLIGHT = 3, 20_000, 100, 1e-4
_REMEDY = "give a horizon, a lower gamma, or a small cost for each step"


class Appraisal(NamedTuple):
    """A policy, and all that one solve tells about it."""

    actions: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    """How far each of the values may be from the policy's own."""
    slopes: Slopes
    longest: float


def appraised(model: Model, actions: np.ndarray) -> Appraisal:
    (chain, rewards), taken = chain_of(model, actions), (np.arange(len(actions)), actions)
    resolvent = Resolvent(chain, model.gamma, model.terminal)
    values, found = slopes.evaluated(model, actions, resolvent)
    errors = resolvent.rounding(rewards, np.abs(found.advantages[taken]) + found.noise[taken])
    return Appraisal(actions, values, errors + ROUNDING * np.abs(values), found, resolvent.longest)


def optimize(model: Model, present: Appraisal) -> Answer:
    ceiling, seen = _ceiling(model), {hash(present.actions.tobytes())}
    for _ in range(MAX_ROUNDS):
        shortfall = ceiling - present.values[~model.terminal].min(initial=ceiling)
        if shortfall <= _NEGLIGIBLE * abs(ceiling) < np.inf:
            return _answer(present, shortfall + _NEGLIGIBLE * abs(ceiling))
        better = _improved(model, present, seen) or _tried(model, present)
        if better is None:
            return _settled(model, present)
        present = better
    raise Unanswerable(f"Policy iteration did not settle in {MAX_ROUNDS:,} rounds.")


def _improved(model: Model, present: Appraisal, seen: set[int]) -> Appraisal | None:
    """A policy with actions that are better beyond doubt, if there are any."""
    leads, refusal = slopes.leads(present.actions, present.slopes.advantages, present.slopes.doubt), None
    for actions in _proposals(model, present, leads, seen):
        try:
            if not _exceeds(present, found := _ventured(model, actions)):
                return found
        except Unanswerable as error:  # a more cautious one may do
            refusal = error
    if refusal:
        raise refusal
    return None


def _tried(model: Model, present: Appraisal) -> Appraisal | None:
    """An advantage in the last digits of the values is rounding, or a rare exit that a loop repeats. Trying tells."""
    trial, seen = present, {hash(present.actions.tobytes())}
    for _ in range(min(_FEWEST_TRIALS + _STATES_TRIED // len(present.values), MAX_ROUNDS)):
        leads = trial.slopes.advantages - trial.slopes.noise
        leads[np.arange(len(leads)), trial.actions] = 0
        tried = (_ventured(model, actions) for actions in _proposals(model, trial, leads, seen))
        found = next((each for each in tried if not _exceeds(present, each)), None)
        if found is None or _exceeds(found, present):
            return found
        trial = found
    return None


def _ventured(model: Model, actions: np.ndarray) -> Appraisal:
    try:
        return appraised(model, actions)
    except Unanswerable as error:
        raise Unanswerable(f"A policy that may be better cannot be evaluated: {_REMEDY}. {error}") from None


def _proposals(model: Model, present: Appraisal, leads: np.ndarray, seen: set[int]) -> Iterator[np.ndarray]:
    """Policies not yet `seen`, the boldest first. Later ones leave out the slight gains, which make episodes long."""
    if (greatest := leads.max()) <= 0:
        return
    changes = np.arange(leads.shape[1]) != present.actions[:, None]
    for share, far in (_SLIGHT, True), (0, False), (1e-2, True), (0.5, False):
        gains = leads - share * greatest * changes
        if far:
            gains = _carried(model, gains, _SLIGHT * greatest)
        actions = slopes.switched(present.actions, gains)
        if model.gamma == 1:
            actions = endings.without_loops(model, actions, present.actions)
        if (key := hash(actions.tobytes())) not in seen:
            seen.add(key)
            yield actions


def _carried(model: Model, leads: np.ndarray, slight: float) -> np.ndarray:
    """Each action's lead, and those that it opens the way to. One improvement alone may reach only one step.

    The sweeps add up leads and not rewards, and so lose nothing in the rounding of the values.
    """
    rises = np.zeros(len(leads))
    Wavefront(model._replace(rewards=leads)).sweep(rises, Accuracy(slight, 1.0), _SWEEPS)
    return leads + model.gamma * expected(model, rises)


def _exceeds(first: Appraisal, second: Appraisal) -> bool:
    """Whether the first is surely worth more in some state."""
    return bool((first.values - first.errors > second.values + second.errors).any())


def _ceiling(model: Model) -> float:
    """If only a move that may end the episode pays, no value exceeds the greatest pay for each ending."""
    paying = model.rewards > 0
    ending = expected(model, 1.0 * model.terminal)[paying]
    return float((model.rewards[paying] / ending).max(initial=0)) if ending.all() else np.inf


def _settled(model: Model, present: Appraisal) -> Answer:
    live, found = present.values[~model.terminal], present.slopes
    scale, left = np.abs(live).max(initial=0), max((found.advantages - found.noise).max(), 0)
    if (present.longest > RESOLVED_STEPS and np.ptp(live) > _FLAT * scale) or left > _NEGLIGIBLE * scale:
        raise Unanswerable(
            f"Episodes last {present.longest:.3g} steps, so the best action drowns in rounding: {_REMEDY}."
        )
    steps = present.longest if model.gamma == 1 else 1 / (1 - model.gamma)
    return _answer(present, left * steps + 4 * present.errors.max())


def _answer(present: Appraisal, error_bound: float) -> Answer:
    """Over a long episode even the last digits of the values add up, so what they hide is then no tie."""
    found, taken = present.slopes, (np.arange(len(present.actions)), present.actions)
    widths = np.minimum(found.doubt, found.noise + _LOST * np.abs(present.values)[:, None] / max(present.longest, 1))
    optimal = found.advantages + widths >= (found.advantages[taken] - found.noise[taken])[:, None]
    return Answer(present.values, optimal, present.actions, float(error_bound))
