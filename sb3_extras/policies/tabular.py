"""One logit for each state and action."""

from typing import Any, cast

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn

from sb3_extras.policies.softmax import SoftmaxPolicy


class TabularPolicy(SoftmaxPolicy):
    """The actor is `table`, of shape (states, actions); the critic is one value for each state.

    :param initial_logits: The table to start from, or one row for all states. Zero by default.
    """

    value_net: nn.Embedding  # type: ignore[assignment]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        initial_logits: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.pop("net_arch", None):
            raise ValueError("TabularPolicy has no hidden layers, so it takes no net_arch.")
        super().__init__(observation_space, action_space, lr_schedule, net_arch=[], **kwargs)
        if initial_logits is not None:
            logits = th.as_tensor(np.asarray(initial_logits), dtype=th.float32)
            if logits.shape not in (self.table.shape, self.table.shape[1:]) or not logits.isfinite().all():
                raise ValueError(f"initial_logits must be finite, of shape {tuple(self.table.shape)} or one row of it.")
            self.table.data[:] = logits

    def _build_networks(self) -> None:
        if not isinstance(self.observation_space, spaces.Discrete) or self.observation_space.start:
            raise ValueError(f"TabularPolicy needs Discrete observations from 0, not {self.observation_space}.")
        states = int(self.observation_space.n)
        self.table = nn.Parameter(th.zeros(states, int(self.action_space.n)))
        self.critic_body = nn.Identity()
        self.value_net = nn.Embedding.from_pretrained(th.zeros(states, 1), freeze=False)

    def logits(self, obs: PyTorchObs) -> th.Tensor:
        return self.table.index_select(0, self.critic_inputs(obs))

    def critic_inputs(self, obs: PyTorchObs) -> th.Tensor:
        return cast(th.Tensor, obs).long().flatten()
