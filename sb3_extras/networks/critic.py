"""The valuing half of an SB3 policy. It never moves a weight that the actor uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy, BaseModel
from stable_baselines3.common.torch_layers import MlpExtractor
from torch import nn

from sb3_extras.networks.actor import Actor, is_stock
from sb3_extras.networks.numpy_mlp import Mlp
from sb3_extras.policies.softmax import SoftmaxPolicy
from sb3_extras.rollouts.storage import Batch, Rows

Inputs = Callable[[Rows], Any]
"""The critic's inputs at some rows of a batch."""

_PRIOR_SAMPLES = 1.0
"""How many samples' worth of trust the output layer's present weights get when it is solved for."""


class Critic:
    """value = head(body(inputs(observation))).

    `inputs` has no weights of the critic's own, so it runs once for each batch. The body takes Adam steps. A
    linear or tabular head is then solved for by least squares, which finds the scale of the returns at once.
    """

    def __init__(self, policy: ActorCriticPolicy, actor: Actor) -> None:
        self.policy = policy
        acting = set(actor.parameters)
        self.parameters = [weight for weight in policy.parameters() if weight.requires_grad and weight not in acting]
        self._inputs, self._body, self._head = _stages(policy, set(self.parameters))
        self._has_body = len(self.parameters) > len(list(self._head.parameters()))
        self.optimizer = th.optim.Adam(self.parameters, eps=1e-5, fused=True)

    @th.no_grad()
    def inputs(self, batch: Batch) -> Inputs:
        if self._inputs is None:
            return batch.observations
        return th.cat([self._inputs(batch.observations(rows)) for rows in batch.chunks()]).__getitem__

    @th.no_grad()
    def values(self, batch: Batch, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The value at each step, and at each observation where an episode was cut."""
        at_steps = [self._head(self._body(inputs(rows))) for rows in batch.chunks()]
        at_cuts = [
            self.policy.predict_values(batch.cut_observations.tensor(rows, batch.actions.device))
            for rows in batch.chunks(stop=len(batch.cut))
        ]
        values = th.cat(at_steps + at_cuts).flatten().double().cpu().numpy()
        return values[: len(batch)], values[len(batch) :]

    def fit(
        self, batch: Batch, inputs: Inputs, targets: np.ndarray, epochs: int, size: int, generator: np.random.Generator
    ) -> None:
        goals = batch.tensor(targets)
        if self._has_body:
            store_gradient = self._differentiator(inputs, goals)
            for _ in range(epochs):
                for rows in np.split(generator.permutation(len(batch)), range(size, len(batch), size)):
                    store_gradient(rows)
                    self.optimizer.step()
        if isinstance(self._head, nn.Linear):
            self._solve_linear(self._head, batch, inputs, goals)
        elif isinstance(self._head, nn.Embedding):
            self._solve_table(self._head.weight.data[:, 0], inputs(slice(None)), goals)

    def _differentiator(self, inputs: Inputs, goals: th.Tensor) -> Callable[[np.ndarray], None]:
        """A function that sets each weight's `grad` to that of the mean squared error at some rows."""
        if type(self._body) is nn.Sequential and goals.is_cpu and Mlp.can_mirror(layers := [*self._body, self._head]):
            mirror, seen, wanted = Mlp(layers), inputs(slice(None)).numpy(), goals.numpy()
            return lambda rows: mirror.store_error_gradient(seen[rows], wanted[rows])

        def store_gradient(rows: np.ndarray) -> None:
            self.optimizer.zero_grad()
            loss = nn.functional.mse_loss(self._head(self._body(inputs(rows))).flatten(), goals[rows])
            loss.backward(inputs=self.parameters)

        return store_gradient

    @th.no_grad()
    def _solve_linear(self, head: nn.Linear, batch: Batch, inputs: Inputs, goals: th.Tensor) -> None:
        size = head.in_features + 1
        gram, moment = goals.new_zeros(size, size, dtype=th.float64), goals.new_zeros(size, dtype=th.float64)
        for rows in batch.chunks():
            latent = self._body(inputs(rows))
            design = nn.functional.pad(latent, (0, 1), value=1.0).double()
            gram += design.T @ design
            moment += design.T @ (goals[rows] - head(latent).flatten()).double()
        ridge = _PRIOR_SAMPLES * gram.diagonal().mean() / len(batch)
        change = th.linalg.solve(gram + ridge * th.eye(size, device=goals.device), moment)
        head.weight.add_(change[:-1].float())
        head.bias.add_(change[-1].float())

    @staticmethod
    def _solve_table(table: th.Tensor, states: th.Tensor, goals: th.Tensor) -> None:
        errors = th.bincount(states, (goals - table[states]).double(), len(table))
        table += (errors / (th.bincount(states, minlength=len(table)) + _PRIOR_SAMPLES)).float()


def _stages(policy: ActorCriticPolicy, own: set[nn.Parameter]) -> tuple[Any, Callable[[Any], th.Tensor], nn.Module]:
    if isinstance(policy, SoftmaxPolicy):
        return policy.critic_inputs, policy.critic_body, policy.value_net
    extractor, head = policy.vf_features_extractor, policy.value_net
    plain_head = type(head) is nn.Linear and own.issuperset([head.weight, head.bias])
    if is_stock(policy, "predict_values") and plain_head and own.isdisjoint(extractor.parameters()):
        middle = policy.mlp_extractor
        body = middle.value_net if type(middle) is MlpExtractor else middle.forward_critic
        return lambda obs: BaseModel.extract_features(policy, obs, extractor), body, head
    return None, policy.predict_values, nn.Identity()
