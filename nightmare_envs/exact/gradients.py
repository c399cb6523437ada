"""The policy gradient, the Fisher matrices and the natural gradient of a softmax policy.

Results have the shape of the policy's parameters. For a table of probabilities, those are its logits. The softmax is
over the available actions. `average=True` asks about the average reward in place of the discounted return.
"""

import numpy as np
from scipy import linalg, sparse

from nightmare_base.arguments import one_of, real_number
from nightmare_envs.exact import policy_values
from nightmare_envs.exact.linear import Unanswerable
from nightmare_envs.exact.long_run import differential_advantages
from nightmare_envs.exact.mdp import FiniteMDP, Source, as_mdp
from nightmare_envs.exact.policies import Policy, Softmax, Table, as_table, induced_chain

MAX_DENSE, _MAX_STORED_VALUES = 4096, 10**8


def gradient(mdp: Source, policy: Policy, horizon: int | None = None, *, average: bool = False) -> np.ndarray:
    """E[sum_t gamma^t A(s_t, a_t) grad log pi(a_t | s_t)]."""
    mdp = as_mdp(mdp)
    table, features = as_table(mdp, policy), _features(policy)
    counts, advantages = _credit(mdp, policy, table, horizon, average)
    by_logit = counts[:, None] * table.probabilities * advantages
    return by_logit if features is None else np.einsum("oa,oak->k", by_logit, features)


def fisher(
    mdp: Source, policy: Policy, horizon: int | None = None, *, over: str = "states", average: bool = False
) -> np.ndarray:
    """The dense Fisher matrix, for up to 4,096 parameters; a table's are in row-major order.

    Over `"states"` it is E_d[score score'], with d the discounted occupancy as a distribution over the states in
    which the policy acts. Over `"paths"` it is E[S S'], where S sums an episode's scores.
    """
    mdp = as_mdp(mdp)
    table, features = as_table(mdp, policy), _features(policy)
    if (size := table.probabilities.size if features is None else features.shape[2]) > MAX_DENSE:
        raise Unanswerable(f"A dense Fisher matrix has {MAX_DENSE:,} parameters at most, not {size:,}.")
    weights = _fisher_weights(mdp, policy, table, horizon, over, _credit(mdp, policy, table, horizon, average)[0])
    if features is None:
        rows = zip(weights, table.probabilities, strict=True)
        return linalg.block_diag(*(weight * (np.diag(row) - np.outer(row, row)) for weight, row in rows))
    root = _root(table.probabilities, weights, features)
    return root.T @ root


def natural_gradient(
    mdp: Source,
    policy: Policy,
    horizon: int | None = None,
    *,
    over: str = "states",
    damping: float = 0.0,
    average: bool = False,
) -> np.ndarray:
    """(F + damping I)^-1 gradient, with no part that leaves the policy unchanged. A table may have any size."""
    mdp = as_mdp(mdp)
    table, features, damping = as_table(mdp, policy), _features(policy), real_number("damping", damping, 0)
    counts, advantages = _credit(mdp, policy, table, horizon, average)
    weights = _fisher_weights(mdp, policy, table, horizon, over, counts)
    # Dividing by the weights here, and never by a probability, keeps a saturated policy's answer exact.
    targets = (counts / np.where(weights > 0, weights, np.inf))[:, None] * advantages
    masses = weights[:, None] * table.probabilities
    if features is not None:
        return _regress(_root(table.probabilities, weights, features), (np.sqrt(masses) * targets).ravel(), damping)
    # Each row's block of F is a diagonal less an outer product, which Sherman and Morrison's formula inverts.
    kept = masses / (masses + damping) if damping else 1.0 * table.available
    totals = kept.sum(axis=1, keepdims=True)
    return kept * (targets - (kept / np.where(totals > 0, totals, 1) * targets).sum(axis=1, keepdims=True))


def _credit(
    mdp: FiniteMDP, policy: Policy, table: Table, horizon: int | None, average: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the policy, its discounted visits, and the mean of the advantages over those visits."""
    if average and horizon is not None:
        raise ValueError("The average reward has no horizon.")
    if average:
        counts, advantages = differential_advantages(mdp, policy)
    elif horizon is None:
        resolvent, state_values = policy_values.evaluated(mdp, *induced_chain(mdp, policy))
        counts, advantages = resolvent.onward(mdp.start), policy_values.advantages_from(mdp, resolvent, state_values)
    else:
        counts, advantages = _credit_within(mdp, policy, horizon)
    totals = np.bincount(table.rows, counts, len(table.probabilities))
    shares = counts / np.where(totals > 0, totals, 1)[table.rows]
    by_row = sparse.csr_array((shares, (table.rows, np.arange(mdp.n_states))), (len(totals), mdp.n_states))
    return totals, by_row @ _finite(advantages)


def _credit_within(mdp: FiniteMDP, policy: Policy, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    if policy_values.checked_horizon(horizon, 1) * mdp.n_states > _MAX_STORED_VALUES:
        raise Unanswerable(f"A gradient's horizon times its states is {_MAX_STORED_VALUES:,} at most.")
    chain, rewards = induced_chain(mdp, policy)
    to_come = list(policy_values.values_by_steps_left(chain, rewards, mdp.gamma, horizon))
    counts, means = np.zeros(mdp.n_states), np.zeros(mdp.rewards.shape)
    for here in policy_values.distributions(chain, mdp.start, mdp.gamma, horizon):
        now = to_come.pop()
        counts += here
        share = (here / np.where(counts > 0, counts, 1))[:, None]
        means = (1 - share) * means + share * _finite(policy_values.backup(mdp, to_come[-1]) - now[:, None])
    return counts * ~mdp.terminal, means


def _finite(advantages: np.ndarray) -> np.ndarray:
    """Only actions that are never taken have no finite advantage."""
    return np.where(np.isfinite(advantages), advantages, 0)


def _fisher_weights(
    mdp: FiniteMDP, policy: Policy, table: Table, horizon: int | None, over: str, counts: np.ndarray
) -> np.ndarray:
    """Scores of different steps are uncorrelated, so the matrix over paths weights each state by its visits."""
    if one_of("Fisher matrix", over, ("states", "paths")) == "states":
        return counts / counts.sum()
    return np.bincount(table.rows, policy_values.visits(mdp, policy, horizon), len(counts))


def _features(policy: Policy) -> np.ndarray | None:
    return policy.features if isinstance(policy, Softmax) else None


def _root(table: np.ndarray, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """R with R'R = F: a row for each observation and action. A feature that no action changes gives exact zeros."""
    relative = features - features[np.arange(len(table)), table.argmax(axis=1)][:, None]
    scores = relative - table[:, None] @ relative
    return (np.sqrt(weights[:, None] * table)[:, :, None] * scores).reshape(table.size, -1)


def _regress(root: np.ndarray, targets: np.ndarray, damping: float) -> np.ndarray:
    """Least squares on columns of unit length, so that what counts as singular does not depend on their units."""
    if damping and root.shape[1] > len(root):  # the answer lies in the span of the rows, which is the smaller space
        basis, triangle = np.linalg.qr(root.T)
        return basis @ _regress(triangle.T, targets, damping)
    if damping:
        root, targets = np.vstack([root, np.sqrt(damping) * np.eye(root.shape[1])]), np.pad(targets, (0, root.shape[1]))
    lengths = np.hypot.reduce(root, axis=0, initial=0)
    lengths[lengths == 0] = 1
    return np.linalg.lstsq(root / lengths, targets, rcond=1e-12)[0] / lengths
