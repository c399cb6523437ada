"""A masked softmax over one row of features for each action."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_extras.policies.softmax import MASKED, SoftmaxPolicy

RESCALED_FLAGS = (
    "The last column of each action's row must be a flag of 0 or 1. Something has rescaled it: "
    "use VecNormalize(norm_obs=False), and no wrapper that changes observations."
)


class ActionFeaturePolicy(SoftmaxPolicy):
    """pi(a | s) is proportional to flag(s, a) exp(score(features(s, a))).

    The observation, reshaped to (actions, -1), has a row for each action: its features, then a flag that is 1
    where the action may be played. The score is linear and starts at zero; with `net_arch` it is one network that
    all rows share. The critic sees the mean of the flagged rows and their number, never the actor's weights.

    :param net_arch: Hidden layers, as in SB3: a list for both actor and critic, or `dict(pi=..., vf=...)`.
    :param initial_weights: Where a linear score starts, one weight for each feature.
    """

    action_net: nn.Linear

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        initial_weights: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, net_arch=net_arch or [], **kwargs)
        if initial_weights is not None:
            weights = th.as_tensor(np.asarray(initial_weights), dtype=th.float32)
            if not self.is_linear or weights.shape != (self.n_features,) or not weights.isfinite().all():
                raise ValueError(f"initial_weights needs a linear actor and {self.n_features} finite numbers.")
            self.action_net.weight.data[0] = weights

    @property
    def is_linear(self) -> bool:
        return not len(self.mlp_extractor.policy_net)

    @property
    def knows_fisher(self) -> bool:
        return self.is_linear

    @property
    def weights(self) -> np.ndarray:
        """A linear actor's weight on each feature."""
        if not self.is_linear:
            raise ValueError("An actor with hidden layers has no weight per feature.")
        return self.action_net.weight.detach().cpu().numpy()[0].copy()

    def _build_networks(self) -> None:
        row, rest = divmod(self.features_dim, int(self.action_space.n))
        if not isinstance(self.observation_space, spaces.Box) or rest or row < 2:
            raise ValueError(
                f"ActionFeaturePolicy needs a Box with a row of features and a flag for each of the "
                f"{self.action_space.n} actions, not {self.observation_space}."
            )
        self.n_features = row - 1
        layers = self.net_arch if isinstance(self.net_arch, dict) else {"pi": self.net_arch, "vf": self.net_arch}
        self.mlp_extractor = MlpExtractor(self.n_features, {"pi": layers.get("pi", [])}, self.activation_fn, "cpu")
        critic = MlpExtractor(2 * row, {"vf": layers.get("vf", [])}, self.activation_fn, "cpu")
        self.critic_body = critic.value_net
        self.action_net = nn.Linear(self.mlp_extractor.latent_dim_pi, 1, bias=False)
        self.value_net = nn.Linear(critic.latent_dim_vf, 1)
        for parameter in (self.action_net.weight, *self.value_net.parameters()):
            nn.init.zeros_(parameter)

    def logits(self, obs: th.Tensor) -> th.Tensor:
        rows = self._rows(obs)
        unflagged = 1 - rows[:, :, -1]
        if th.addcmul(unflagged, unflagged, unflagged, value=-1).abs_().sum():  # x - x^2 is 0 only at 0 and 1
            raise ValueError(RESCALED_FLAGS)
        if self.is_linear:  # a zero weight on the flag lets the rows be used where they lie, with no copy
            scores = rows @ nn.functional.pad(self.action_net.weight[0], (0, 1))
        else:
            scores = self.action_net(self.mlp_extractor.forward_actor(_compress(rows[:, :, :-1]))).squeeze(-1)
        return scores.add(unflagged, alpha=MASKED)

    def critic_inputs(self, obs: th.Tensor) -> th.Tensor:
        rows = self._rows(obs)
        sums = _product(rows[:, None, :, -1], rows)[:, 0]
        count = sums[:, -1:]
        pooled = th.cat([sums[:, :-1] / count.clamp(min=1), count], dim=1)
        return th.cat([pooled / 32, _compress(pooled)], dim=1)

    def fisher_blocks(self, obs: th.Tensor, weights: th.Tensor) -> th.Tensor:
        rows, probabilities = self._rows(obs), self.logits(obs).softmax(dim=1)
        scores = rows - _product(probabilities[:, None], rows)
        scores = scores.mul_((probabilities * weights[:, None]).sqrt_()[:, :, None]).flatten(0, 1)
        return _product(scores.T, scores)[None, :-1, :-1]

    def _rows(self, obs: th.Tensor) -> th.Tensor:
        return obs.float().reshape(len(obs), -1, self.n_features + 1)


def _product(left: th.Tensor, right: th.Tensor) -> th.Tensor:
    """left @ right. On a CPU, NumPy multiplies such thin matrices three times as fast."""
    if left.is_cpu and not (left.requires_grad or right.requires_grad):
        return th.from_numpy(left.numpy() @ right.numpy())
    return left @ right


def _compress(features: th.Tensor) -> th.Tensor:
    """Raw features may run into the hundreds, which would saturate a network."""
    return features.sign() * features.abs().log1p()
