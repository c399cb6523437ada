"""An actor with no hidden layer."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn


class LinearPolicy(ActorCriticPolicy):
    """Logits, or a Gaussian's mean, that are linear in the observation and start at zero.

    :param net_arch: `dict(vf=[...])` gives the critic's hidden layers: two of 64 by default, `[]` for none.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: dict[str, list[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        layers = {"vf": [64, 64]} if net_arch is None else net_arch or {}
        if not isinstance(layers, dict) or layers.get("pi"):
            raise ValueError("LinearPolicy's actor has no hidden layers: give the critic's as net_arch=dict(vf=[...]).")
        if isinstance(observation_space, spaces.Dict):
            kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, lr_schedule, net_arch=layers, **kwargs)
        for parameter in self.action_net.parameters():
            nn.init.zeros_(parameter)
