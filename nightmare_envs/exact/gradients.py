"""The policy gradient, the Fisher matrices and the natural gradient of a softmax policy.

Results have the shape of the policy's parameters. For a table of probabilities, those are its logits.
`average=True` asks about the average reward in place of the discounted return.
"""

from typing import Any

import numpy as np
from scipy import linalg

from nightmare_base.arguments import one_of, real_number
from nightmare_envs.exact import policy_values
from nightmare_envs.exact.linear import Resolvent, Unanswerable
from nightmare_envs.exact.long_run import differential_advantages
from nightmare_envs.exact.mdp import FiniteMDP
from nightmare_envs.exact.policies import Softmax, as_table, induced_chain

MAX_DENSE, _MAX_STORED_VALUES = 4096, 10**8


def gradient(mdp: FiniteMDP, policy: Any, horizon: int | None = None, *, average: bool = False) -> np.ndarray:
    """E[sum_t gamma^t A(s_t, a_t) grad log pi(a_t | s_t)]."""
    by_logit = as_table(mdp, policy)[0] * _credit(mdp, policy, horizon, average)[1]
    features = _features(policy)
    return by_logit if features is None else np.einsum("oa,oak->k", by_logit, features)


def fisher(
    mdp: FiniteMDP, policy: Any, horizon: int | None = None, *, over: str = "states", average: bool = False
) -> np.ndarray:
    """The dense Fisher matrix, for up to 4,096 parameters; a table's are in row-major order.

    Over `"states"` it is E_d[score score'], with d the discounted occupancy as a distribution over the states in
    which the policy acts. Over `"paths"` it is E[S S'], where S sums an episode's scores.
    """
    table, features = as_table(mdp, policy)[0], _features(policy)
    if (size := table.size if features is None else features.shape[2]) > MAX_DENSE:
        raise Unanswerable(f"A dense Fisher matrix has {MAX_DENSE:,} parameters at most, not {size:,}.")
    weights = _fisher_weights(mdp, policy, horizon, over, _credit(mdp, policy, horizon, average)[0])
    if features is None:
        return linalg.block_diag(*_blocks(table, weights))
    root = _root(table, weights, features)
    return root.T @ root


def natural_gradient(
    mdp: FiniteMDP,
    policy: Any,
    horizon: int | None = None,
    *,
    over: str = "states",
    damping: float = 0.0,
    average: bool = False,
) -> np.ndarray:
    """(F + damping I)^-1 gradient, with no part that leaves the policy unchanged. A table may have any size."""
    table, features, damping = as_table(mdp, policy)[0], _features(policy), real_number("damping", damping, 0)
    counts, credit = _credit(mdp, policy, horizon, average)
    weights = _fisher_weights(mdp, policy, horizon, over, counts)
    # Dividing by the weights here, and never by a probability, keeps a saturated policy's answer exact.
    targets = credit / np.where(weights > 0, weights, np.inf)[:, None]
    if features is not None:
        return _regress(_root(table, weights, features), (np.sqrt(weights[:, None] * table) * targets).ravel(), damping)
    if not damping:
        return targets - targets.mean(axis=1, keepdims=True)
    blocks = _blocks(table, weights) + damping * np.eye(mdp.n_actions)
    return np.linalg.solve(blocks, (table * credit)[:, :, None])[:, :, 0]


def _credit(mdp: FiniteMDP, policy: Any, horizon: int | None, average: bool) -> tuple[np.ndarray, np.ndarray]:
    """The discounted visits to each state; and for each row of the policy, advantages summed over those visits."""
    chain, rewards = induced_chain(mdp, policy)
    if average and horizon is not None:
        raise ValueError("The average reward has no horizon.")
    if average:
        counts, advantages = differential_advantages(mdp, policy)
        credit = counts[:, None] * advantages
    elif horizon is None:
        resolvent = Resolvent(chain, mdp.gamma, mdp.terminal)
        counts = resolvent.onward(mdp.start)
        credit = counts[:, None] * policy_values.advantages_from(mdp, resolvent, rewards)
    else:
        if policy_values.checked_horizon(horizon, 1) * mdp.n_states > _MAX_STORED_VALUES:
            raise Unanswerable(f"A gradient's horizon times its states is {_MAX_STORED_VALUES:,} at most.")
        to_come = list(policy_values.values_by_steps_left(chain, rewards, mdp.gamma, horizon))
        counts, credit = np.zeros(mdp.n_states), np.zeros(mdp.rewards.shape)
        for here in policy_values.distributions(chain, mdp.start, mdp.gamma, horizon):
            now = to_come.pop()
            counts += here * ~mdp.terminal
            credit += here[:, None] * (policy_values.backup(mdp, to_come[-1]) - now[:, None])
    table, rows = as_table(mdp, policy)
    return counts, np.column_stack([np.bincount(rows, column, len(table)) for column in credit.T])


def _fisher_weights(mdp: FiniteMDP, policy: Any, horizon: int | None, over: str, counts: np.ndarray) -> np.ndarray:
    """Scores of different steps are uncorrelated, so the matrix over paths weights each state by its visits."""
    on_paths = one_of("Fisher matrix", over, ("states", "paths")) == "paths"
    table, rows = as_table(mdp, policy)
    return np.bincount(
        rows, policy_values.visits(mdp, policy, horizon) if on_paths else counts / counts.sum(), len(table)
    )


def _features(policy: Any) -> np.ndarray | None:
    return policy.features if isinstance(policy, Softmax) else None


def _blocks(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights[:, None, None] * table[:, :, None] * (np.eye(table.shape[1]) - table[:, None, :])


def _root(table: np.ndarray, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """R with R'R = F: a row for each observation and action. A feature that no action changes gives exact zeros."""
    relative = features - features[np.arange(len(table)), table.argmax(axis=1)][:, None]
    scores = relative - table[:, None] @ relative
    return (np.sqrt(weights[:, None] * table)[:, :, None] * scores).reshape(table.size, -1)


def _regress(root: np.ndarray, targets: np.ndarray, damping: float) -> np.ndarray:
    """Least squares on columns of unit length, so that what counts as singular does not depend on their units."""
    root = np.vstack([root, np.sqrt(damping) * np.eye(root.shape[1])])
    lengths = np.linalg.norm(root, axis=0)
    lengths[lengths == 0] = 1
    return np.linalg.lstsq(root / lengths, np.pad(targets, (0, root.shape[1])), rcond=1e-12)[0] / lengths
