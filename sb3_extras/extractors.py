"""Feature extractors. Saved models refer to them by this module's name."""

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class UnitBoxExtractor(BaseFeaturesExtractor):
    """Maps a bounded Box onto [-1, 1]. Unlike `VecNormalize`'s statistics, that is part of the saved model."""

    centre: th.Tensor
    reach: th.Tensor

    def __init__(self, observation_space: spaces.Space) -> None:
        if not isinstance(observation_space, spaces.Box) or not observation_space.is_bounded():
            raise ValueError(f"UnitBoxExtractor needs a Box with finite bounds, not {observation_space}.")
        super().__init__(observation_space, spaces.flatdim(observation_space))
        low, high = (th.as_tensor(bound).float().flatten() for bound in (observation_space.low, observation_space.high))
        self.register_buffer("centre", (low + high) / 2)
        self.register_buffer("reach", th.where(high > low, (high - low) / 2, 1))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return (observations.flatten(1) - self.centre) / self.reach
