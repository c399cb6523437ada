"""The best average reward, or gain, from each state of an MDP of any structure.

Every episode settles in some loop. So the best loops are found first, and then the best way to them: an MDP at gamma 1
in which moves are free, and settling ends the episode and pays the loop's gain.
"""

from contextlib import suppress

import numpy as np
from scipy import sparse

from nightmare_envs.exact.graphs import mixture, reaching
from nightmare_envs.exact.limits import Limit
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.solver import loops, methods, plateaus
from nightmare_envs.exact.solver.model import Answer, Model, chain_of, matrix_of, model_from

_FAR_SIGHTED, _TIE = 0.9999, 1e-13


def optimize(model: Model) -> Answer:
    far_sighted = plateaus.optimize(model._replace(gamma=_FAR_SIGHTED), 1e-6)
    found, n_actions = loops.best(model, far_sighted.actions), model.rewards.shape[1]
    way = methods.optimize(_with_settling(model, found.gains), 0)
    settled = reaching(chain_of(model, found.actions)[0].T, way.actions[:-1] == n_actions)
    actions = np.where(settled, found.actions, way.actions[:-1])
    answer = Answer(way.values[:-1], _flags(actions, n_actions), actions, found.error_bound + way.error_bound)
    with suppress(Unanswerable):  # the answer is right as it is
        _prefer(model, far_sighted, answer)
    return answer


def _with_settling(model: Model, gains: np.ndarray) -> Model:
    """One more action, which pays the gain and leads to one more state, the only terminal one."""
    size, n_actions = model.rewards.shape
    matrix = sparse.block_diag([matrix_of(model), [[1.0]]], "csr")
    rows = np.full((size + 1, n_actions + 1), model.rewards.size)
    rows[:-1, :-1] = np.arange(model.rewards.size).reshape(size, n_actions)
    rewards = np.zeros(rows.shape)
    rewards[:-1] = np.column_stack([np.where(model.rewards > -np.inf, 0, -np.inf), gains])
    return model_from(sparse.csr_array(matrix)[rows.ravel()], rewards, np.arange(size + 1) == size, 1.0)


def _prefer(model: Model, far_sighted: Answer, answer: Answer) -> None:
    """The gain ignores what is paid on the way. So the far-sighted actions are taken wherever they gain as much."""
    matrix, worse = matrix_of(model), np.zeros(len(answer.values), bool)
    single = _flags(far_sighted.actions, model.rewards.shape[1])
    for chosen in [single] if (single == far_sighted.optimal).all() else [single, far_sighted.optimal]:
        table = chosen / chosen.sum(axis=1, keepdims=True)
        gains = Limit(mixture(matrix, table)).gains((table * np.where(chosen, model.rewards, 0)).sum(axis=1))
        worse |= gains < answer.values - _TIE * np.abs(answer.values)
    kept = ~reaching(mixture(matrix, far_sighted.optimal), worse)
    answer.optimal[kept], answer.actions[kept] = far_sighted.optimal[kept], far_sighted.actions[kept]


def _flags(actions: np.ndarray, n_actions: int) -> np.ndarray:
    return actions[:, None] == np.arange(n_actions)
