"""The base of policies that compute their logits directly from the observation."""

from abc import abstractmethod
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

MASKED = -1e30
"""The logit of an action that is ruled out. It is finite, so that a row with no action gives no NaN."""


class SoftmaxPolicy(ActorCriticPolicy):
    """An actor `logits(obs)`, and a critic `value_net(critic_body(critic_inputs(obs)))` that shares nothing with it."""

    action_space: spaces.Discrete
    critic_body: nn.Module

    @abstractmethod
    def logits(self, obs: th.Tensor) -> th.Tensor: ...

    @abstractmethod
    def critic_inputs(self, obs: th.Tensor) -> th.Tensor:
        """The part of the critic that has no weights."""

    @abstractmethod
    def fisher_blocks(self, obs: th.Tensor, weights: th.Tensor) -> th.Tensor:
        """sum_s weight(s) E_a[score score'], as the diagonal blocks of shape (blocks, size, size)."""

    @property
    def knows_fisher(self) -> bool:
        return True

    @abstractmethod
    def _build_networks(self) -> None: ...

    def _build(self, lr_schedule: Schedule) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}.")
        self._build_networks()
        self.optimizer = self.optimizer_class(self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs})

    def get_distribution(self, obs: Any) -> CategoricalDistribution:
        return CategoricalDistribution(int(self.action_space.n)).proba_distribution(self.logits(obs))

    def predict_values(self, obs: Any) -> th.Tensor:
        return self.value_net(self.critic_body(self.critic_inputs(obs)))

    def forward(self, obs: th.Tensor, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        distribution = self.get_distribution(obs)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor | None]:
        distribution = self.get_distribution(obs)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()

    def _predict(self, observation: Any, deterministic: bool = False) -> th.Tensor:
        return self.logits(observation).argmax(dim=1) if deterministic else super()._predict(observation)
