"""The acting half of an SB3 policy: its weights, its law at given states, and lean sampling."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy, BaseModel
from stable_baselines3.common.utils import obs_as_tensor

from sb3_extras.networks.distributions import Gaussian, Law, Softmax, Stock
from sb3_extras.networks.numpy_mlp import mirror_actor
from sb3_extras.policies.softmax import SoftmaxPolicy


class Actor:
    """`parameters` are those that the distribution depends on, whatever their names."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.policy, self.device = policy, policy.device
        stock = is_stock(policy, "get_distribution", "_get_action_dist_from_latent")
        self._softmax = isinstance(policy, SoftmaxPolicy) or (
            stock and type(policy.action_dist) is CategoricalDistribution
        )
        self._gaussian = stock and type(policy.action_dist) is DiagGaussianDistribution
        self.parameters = self._find_parameters()
        self.size = sum(parameter.numel() for parameter in self.parameters)

    def law(self, observations: Any) -> Law:
        if self._softmax:
            return Softmax(self._outputs(observations).log_softmax(dim=1))
        if self._gaussian:
            return Gaussian(self._outputs(observations), self.policy.log_std)
        return Stock(self.policy.get_distribution(observations))

    def law_and_copy(self, observations: Any) -> tuple[Law, Law]:
        """The law, and a copy that gradients do not reach."""
        law = self.law(observations)
        if isinstance(law, Softmax | Gaussian):
            return law, law.detach()
        with th.no_grad():
            return law, self.law(observations)

    def sampler(self, generator: np.random.Generator) -> Callable[[Any], np.ndarray]:
        """A function from observations to actions, good until the weights change. All its chance is `generator`'s."""
        shape = (-1, *(self.policy.action_space.shape or ()))
        if not (self._softmax or self._gaussian):
            return lambda observations: self._sample_stock(observations, generator).reshape(shape)
        outputs = mirror_actor(self.policy) or self._outputs_as_array
        if self._softmax:
            return lambda observations: sample_softmax(outputs(observations), generator)
        std = self.policy.log_std.detach().exp().cpu().numpy()

        def sample_gaussian(observations: Any) -> np.ndarray:
            mean = outputs(observations)
            return (mean + std * generator.standard_normal(mean.shape, np.float32)).reshape(shape)

        return sample_gaussian

    def reset_noise(self, n_envs: int, generator: np.random.Generator) -> None:
        with th.no_grad(), self._seeded_torch(generator):
            self.policy.reset_noise(n_envs)

    def gradient(self, scalar: th.Tensor, **options: Any) -> th.Tensor:
        """The gradient with respect to `parameters`, flat."""
        return _flat(th.autograd.grad(scalar, self.parameters, materialize_grads=True, **options))

    def vector(self) -> th.Tensor:
        return _flat(self.parameters).detach()

    def assign(self, vector: th.Tensor) -> None:
        for parameter, part in self.split(vector):
            parameter.data.copy_(part)

    def split(self, vector: th.Tensor) -> Iterator[tuple[th.Tensor, th.Tensor]]:
        """Each parameter with its part of a flat vector."""
        parts = vector.split([parameter.numel() for parameter in self.parameters])
        return ((parameter, part.view_as(parameter)) for parameter, part in zip(self.parameters, parts, strict=True))

    def _outputs(self, observations: Any) -> th.Tensor:
        policy = self.policy
        if isinstance(policy, SoftmaxPolicy):
            return policy.logits(observations)
        features = BaseModel.extract_features(policy, observations, policy.pi_features_extractor)
        return policy.action_net(policy.mlp_extractor.forward_actor(features))

    @th.inference_mode()
    def _outputs_as_array(self, observations: Any) -> np.ndarray:
        return self._outputs(obs_as_tensor(observations, self.device)).cpu().numpy()

    @th.no_grad()
    def _sample_stock(self, observations: Any, generator: np.random.Generator) -> np.ndarray:
        with self._seeded_torch(generator):
            return self.policy.get_distribution(obs_as_tensor(observations, self.device)).sample().cpu().numpy()

    @contextmanager
    def _seeded_torch(self, generator: np.random.Generator) -> Iterator[None]:
        """Torch's distributions draw from its global generator, which evaluation and callbacks also move."""
        source = th.cuda.default_generators[self.device.index] if self.device.type == "cuda" else th.default_generator
        state = source.get_state()
        source.manual_seed(generator.bit_generator.random_raw())
        try:
            yield
        finally:
            source.set_state(state)

    def _find_parameters(self) -> list[th.nn.Parameter]:
        self.policy.set_training_mode(False)
        observations = blank_observation(self.policy)
        with th.no_grad():
            action = self.policy.get_distribution(observations).mode()
        trainable = [parameter for parameter in self.policy.parameters() if parameter.requires_grad]
        with th.enable_grad():
            gradients = th.autograd.grad(self.law(observations).log_prob(action).sum(), trainable, allow_unused=True)
        return [parameter for parameter, gradient in zip(trainable, gradients, strict=True) if gradient is not None]


def is_stock(policy: ActorCriticPolicy, *methods: str) -> bool:
    """Whether the policy leaves these methods as SB3 wrote them."""
    return all(getattr(type(policy), name) is getattr(ActorCriticPolicy, name) for name in methods)


def blank_observation(policy: ActorCriticPolicy) -> Any:
    space: Any = policy.observation_space
    if space.shape is None:
        return obs_as_tensor(
            {key: np.zeros((1, *part.shape), part.dtype) for key, part in space.items()}, policy.device
        )
    return obs_as_tensor(np.zeros((1, *space.shape), space.dtype), policy.device)


def sample_softmax(logits: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)


def _flat(tensors: Sequence[th.Tensor]) -> th.Tensor:
    return th.cat([tensor.reshape(-1) for tensor in tensors])
