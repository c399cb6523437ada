"""A mixture of Gaussians, for when the good actions lie apart."""

from typing import Any, Self

import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from nightmare_base.arguments import whole_number
from sb3_extras.policies.softmax import is_exporting


class MixtureDistribution(DiagGaussianDistribution):
    """The network gives each component a logit and a mean; its standard deviations are free parameters."""

    distribution: MixtureSameFamily  # type: ignore[assignment]

    def __init__(self, action_dim: int, n_components: int) -> None:
        super().__init__(action_dim)
        self.n_components = n_components

    def proba_distribution_net(self, latent_dim: int, log_std_init: float = 0.0) -> tuple[nn.Module, nn.Parameter]:
        log_std = nn.Parameter(th.full((self.n_components, self.action_dim), float(log_std_init)))
        return nn.Linear(latent_dim, self.n_components * (1 + self.action_dim)), log_std

    def proba_distribution(self, mean_actions: th.Tensor, log_std: th.Tensor) -> Self:
        outputs = mean_actions.reshape(-1, self.n_components, 1 + self.action_dim)
        validate = not is_exporting()
        components = Independent(Normal(outputs[:, :, 1:], log_std.exp(), validate), 1, validate)
        self.distribution = MixtureSameFamily(Categorical(None, outputs[:, :, 0], validate), components, validate)
        return self

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        return self.distribution.log_prob(actions.reshape(-1, self.action_dim))

    def entropy(self) -> None:
        """It has no closed form; on None, SB3 and this package use a sample."""

    def sample(self) -> th.Tensor:
        return self.distribution.sample()

    def mode(self) -> th.Tensor:
        """The mean of the heaviest component. The mixture's own mean may lie where no good action does."""
        heaviest = self.distribution.mixture_distribution.logits.argmax(dim=1)
        places = heaviest[:, None, None].expand(-1, 1, self.action_dim)
        return self.distribution.component_distribution.mean.gather(1, places)[:, 0]


class GaussianMixturePolicy(ActorCriticPolicy):
    """`MlpPolicy` with a mixture of diagonal Gaussians over Box actions. The means start spread across the box.

    :param n_components: How many Gaussians.
    """

    action_net: nn.Linear

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        n_components: int = 3,
        **kwargs: Any,
    ) -> None:
        if not isinstance(action_space, spaces.Box) or kwargs.get("use_sde"):
            raise ValueError("GaussianMixturePolicy needs Box actions, and has its own noise in place of gSDE.")
        whole_number("n_components", n_components, 1)
        self.n_components = n_components
        if isinstance(observation_space, spaces.Dict):
            kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        low, high = th.as_tensor(action_space.low).flatten(), th.as_tensor(action_space.high).flatten()
        places = (th.arange(n_components)[:, None] + 0.5) / n_components
        self.action_net.bias.data.view(n_components, -1)[:, 1:] = low + places * (high - low)

    def _build(self, lr_schedule: Schedule) -> None:
        self.action_dist = MixtureDistribution(spaces.flatdim(self.action_space), self.n_components)
        super()._build(lr_schedule)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "n_components": self.n_components}
