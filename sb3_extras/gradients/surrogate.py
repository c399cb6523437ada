"""What a batch says about policies near the one that collected it."""

from itertools import pairwise

import numpy as np
import torch as th

from sb3_extras.networks.actor import Actor
from sb3_extras.networks.distributions import Law
from sb3_extras.rollouts.storage import Batch

_VARIANCE_GROUPS = 4
_MAX_SCORE_ENTRIES = 2**28


class Surrogate:
    """L = sum_t weight_t (advantage_t pi(a_t | s_t) / pi_old(a_t | s_t) + ent_coef entropy_t).

    `gradient` is its gradient at the old policy: the policy-gradient estimate. `variance` is the total variance
    of that estimate, judged from the spread between a few groups of episodes.
    """

    def __init__(self, actor: Actor, batch: Batch, weights: np.ndarray, advantages: np.ndarray, ent_coef: float):
        self.actor, self.batch, self.weights, self._ent_coef = actor, batch, weights, ent_coef
        self._weights, self._advantages = batch.tensor(weights), batch.tensor(advantages)
        self._old: list[tuple[slice, Law]] = []
        self.objective = 0.0
        edges = np.linspace(0, batch.n_episodes, min(_VARIANCE_GROUPS, batch.n_episodes) + 1).astype(int)
        parts = th.stack([self._differentiate(*span) for span in pairwise(batch.bounds[edges].tolist())])
        self.gradient = parts.sum(dim=0)
        if not self.gradient.isfinite().all():
            raise ValueError("The policy gradient is not finite. Look for NaN or inf in the observations and weights.")
        shares = batch.tensor(np.diff(edges) / batch.n_episodes)
        spread = float((parts - shares[:, None] * self.gradient).square().sum())
        self.variance = spread / float(1 - shares.square().sum()) if len(parts) > 1 else np.nan

    @th.no_grad()
    def mean_entropy(self) -> float:
        """The old policy's, from its log-probabilities."""
        return -sum(float(old.log_prob(self.batch.actions[rows]).sum()) for rows, old in self._old) / len(self.batch)

    @th.no_grad()
    def measure(self) -> tuple[float, float]:
        """L at the actor's present weights, and their mean KL per state from the old policy."""
        objective = kl = 0.0
        for rows, old in self._old:
            law = self.actor.law(self.batch.observations(rows))
            objective += float(self._objective(law, old, rows))
            kl += float(law.kl_from(old, self.batch.actions[rows]).sum())
        return objective, kl / len(self.batch)

    def _differentiate(self, start: int, stop: int) -> th.Tensor:
        return th.stack([self._differentiate_chunk(rows) for rows in self.batch.chunks(start, stop)]).sum(dim=0)

    def _differentiate_chunk(self, rows: slice) -> th.Tensor:
        law, old = self.actor.law_and_copy(self.batch.observations(rows))
        objective = self._objective(law, old, rows)
        self._old.append((rows, old))
        self.objective += float(objective.detach())
        return self.actor.gradient(objective)

    def _objective(self, law: Law, old: Law, rows: slice) -> th.Tensor:
        actions = self.batch.actions[rows]
        log_prob = law.log_prob(actions)
        ratio = (log_prob - old.log_prob(actions)).exp()
        terms = ratio * self._advantages[rows]
        if self._ent_coef:
            entropy = law.entropy()
            terms = terms + self._ent_coef * (-ratio * log_prob if entropy is None else entropy)
        return terms @ self._weights[rows]


def episode_scores(actor: Actor, batch: Batch, weights: np.ndarray) -> th.Tensor:
    """sum_t weight_t grad log pi(a_t | s_t) for each episode: shape (episodes, parameters)."""
    if batch.n_episodes * actor.size > _MAX_SCORE_ENTRIES:
        raise ValueError(f"Scores of {batch.n_episodes} episodes by {actor.size:,} weights pass 1 GB: use fewer.")
    factors, scores = batch.tensor(weights), th.zeros(batch.n_episodes, actor.size, device=actor.device)
    for score, span in zip(scores, pairwise(batch.bounds.tolist()), strict=True):
        for rows in batch.chunks(*span):
            score += actor.gradient(actor.law(batch.observations(rows)).log_prob(batch.actions[rows]) @ factors[rows])
    return scores
