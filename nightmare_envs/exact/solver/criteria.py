"""The four things that can be maximised: the return with a discount, without, within a horizon, and for each step."""

from collections.abc import Iterator

import numpy as np

from nightmare_envs.exact.graphs import mixture, reaching
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import endings, plateaus
from nightmare_envs.exact.solver.bellman import Accuracy, Greedy
from nightmare_envs.exact.solver.methods import optimize
from nightmare_envs.exact.solver.model import Answer, Model, chain_of, expected, matrix_of, restricted

_FAR_SIGHTED, _AVERAGE_TIE, _MAX_ROUNDS = 0.9999, 1e-11, 1000


def discounted(model: Model, tolerance: float) -> Answer:
    answer = optimize(model, tolerance)
    plateaus.sharpen(model, answer, tolerance)
    return answer


def undiscounted(model: Model, tolerance: float, starts: np.ndarray) -> Answer:
    """The best among policies that end. States that have no such best are set aside, unless they are `starts`."""
    safe, available = endings.safe_moves(model), model.rewards > -np.inf
    solvable = safe.any(axis=1)
    if len(bad := np.flatnonzero(starts & ~solvable)):
        raise Unanswerable(
            f"There is no optimum, since from state {bad[0]} every policy may be one that never ends: mark the "
            "terminal states, or give a horizon, gamma below 1, or average=True."
        )
    values, model = _trapped_values(model, ~solvable), model._replace(rewards=np.where(safe, model.rewards, -np.inf))
    while True:
        kept = solvable & ~model.terminal
        try:
            part = _quickest(restricted(model, kept), tolerance)
            break
        except endings.EndlessGain as gain:
            loop = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[gain.states[:-1]])
            unbounded = reaching(mixture(matrix_of(model), safe), loop)
            if (unbounded & starts).any():
                raise endings.EndlessGain(loop) from None
            values[unbounded], solvable = np.inf, solvable & ~unbounded
    optimal, actions = available, available.argmax(axis=1)
    values[kept], optimal[kept], actions[kept] = part.values[:-1], part.optimal[:-1], part.actions[:-1]
    return Answer(values, optimal, actions, part.error_bound)


def by_steps_left(model: Model, horizon: int) -> Iterator[Answer]:
    """The optimum with 1, 2, ..., `horizon` steps left."""
    greedy, rounding = Greedy(model), 0.0
    for _ in range(horizon):
        greedy.accepts(greedy.backed_up, Accuracy(0.0, 0.0))
        if greedy.residual == np.inf:
            raise Unanswerable("The values are too large for float64: scale the rewards down.")
        rounding = model.gamma * rounding + greedy.rounding
        yield Answer(greedy.backed_up.copy(), greedy.optimal(), greedy.actions.copy(), rounding)


def average(model: Model) -> Answer:
    """Howard's policy iteration: actions are compared by the gain that they lead to, and then by the bias.

    It starts from a far-sighted discounted optimum, which is most often optimal already.
    """
    actions = discounted(model._replace(gamma=_FAR_SIGHTED), 1e-6).actions
    states, tried = np.arange(len(actions)), set()
    for _ in range(_MAX_ROUNDS):
        tried.add(hash(actions.tobytes()))
        chain, rewards = chain_of(model, actions)
        limit = Limit(chain)
        gains, sizes = limit.gains(rewards), limit.gains(np.abs(rewards))
        biases = limit.biases(rewards - gains)
        onward = np.where(model.rewards > -np.inf, expected(model, gains), -np.inf)
        optimal = _best(onward, expected(model, sizes))
        if optimal[states, actions].all():
            onward = np.where(optimal, model.rewards + expected(model, biases), -np.inf)
            optimal = _best(onward, np.abs(model.rewards) + expected(model, np.abs(biases) + sizes))
        improved = np.where(optimal[states, actions], actions, onward.argmax(axis=1))
        if hash(improved.tobytes()) in tried:  # unchanged, or changed back and forth by rounding
            optimal[states, actions] = True
            residuals = np.abs(onward.max(axis=1) - gains - biases) + _AVERAGE_TIE * sizes
            return Answer(gains, optimal, actions, float(residuals.max()))
        actions = improved
    raise Unanswerable(f"Policy iteration did not settle in {_MAX_ROUNDS:,} rounds.")


def _best(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Ties are judged by the smaller of the two actions' terms, so that a huge penalty makes nothing a tie."""
    top = np.arange(len(values)), values.argmax(axis=1)
    return values >= values[top][:, None] - _AVERAGE_TIE * np.minimum(sizes, sizes[top][:, None])


def _quickest(model: Model, tolerance: float) -> Answer:
    """Where waiting is free it is optimal too, so of the optimal actions those that end soonest are chosen."""
    answer = optimize(model, tolerance)
    optimal, rewards = answer.optimal[~model.terminal], model.rewards[~model.terminal]
    if np.count_nonzero(optimal) == len(optimal) or (rewards[optimal] < 0).all():
        return answer
    steps = np.where(model.terminal[:, None], 0, np.where(answer.optimal, -1.0, -np.inf))
    return answer._replace(actions=optimize(model._replace(rewards=steps), 1e-6).actions)


def _trapped_values(model: Model, trapped: np.ndarray) -> np.ndarray:
    """0 where no reward is left, -inf where every step to come costs, and otherwise nan: no policy that ends counts."""
    if not trapped.any():
        return np.zeros(len(trapped))
    available = model.rewards > -np.inf
    graph = mixture(matrix_of(model), available)
    eventful = reaching(graph, (available & (model.rewards != 0)).any(axis=1))
    hopeful = reaching(graph, trapped & (model.rewards >= 0).any(axis=1))
    return np.select([~trapped | ~eventful, ~hopeful], [0, -np.inf], np.nan)
