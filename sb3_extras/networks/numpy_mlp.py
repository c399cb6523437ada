"""Small networks in NumPy, whose calls cost a fraction of torch's. The tests hold them equal to the originals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from torch import nn

from sb3_extras.policies.softmax import SoftmaxPolicy
from sb3_extras.policies.tabular import TabularPolicy

Forward = Callable[[np.ndarray], np.ndarray]

_ACTIVATIONS: dict[type, tuple[Forward, Forward]] = {
    nn.Tanh: (np.tanh, lambda y: 1 - y * y),
    nn.ReLU: (lambda x: np.maximum(x, 0), lambda y: y > 0),
}
"""Each function, and its slope in terms of its output."""


class Mlp:
    """Linear layers and activations. On the CPU it shares their weights' memory, so it follows an optimiser's steps."""

    def __init__(self, modules: Sequence[Any]) -> None:
        self._layers = [
            (module, _array(module.weight), _array(module.bias)) if type(module) is nn.Linear else (module, None, None)
            for module in modules
        ]

    @staticmethod
    def can_mirror(modules: Sequence[nn.Module]) -> bool:
        return all(type(one) in _ACTIVATIONS or (type(one) is nn.Linear and one.bias is not None) for one in modules)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._trace(inputs.reshape(len(inputs), -1).astype(np.float32, copy=False))[-1]

    def store_error_gradient(self, inputs: np.ndarray, goals: np.ndarray) -> None:
        """Set each weight's `grad` to that of the mean squared error of the one output."""
        trace = self._trace(inputs)
        pull = (trace[-1] - goals[:, None]) * (2 / len(goals))
        for place, (module, weight, _) in reversed(list(enumerate(self._layers))):
            if weight is None:
                pull *= _ACTIVATIONS[type(module)][1](trace[place + 1])
            else:
                module.weight.grad, module.bias.grad = map(th.from_numpy, (pull.T.dot(trace[place]), pull.sum(axis=0)))
                pull = pull.dot(weight) if place else pull

    def _trace(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The inputs, and each layer's outputs."""
        trace = [inputs]
        for module, weight, bias in self._layers:
            x = trace[-1]
            trace.append(_ACTIVATIONS[type(module)][0](x) if weight is None else x.dot(weight.T) + bias)
        return trace


def mirror_actor(policy: ActorCriticPolicy) -> Forward | None:
    """Observations to logits or means at the present weights; None unless the actor is a table or a plain MLP."""
    if type(policy) is TabularPolicy:
        return _array(policy.table).__getitem__
    if isinstance(policy, SoftmaxPolicy) or not _is_plain_mlp(policy):
        return None
    modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    return Mlp(modules) if Mlp.can_mirror(modules) else None


def _is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    space = policy.observation_space
    flat = isinstance(space, spaces.Box) and not is_image_space(space)
    return flat and (type(policy.pi_features_extractor), type(policy.mlp_extractor)) == (FlattenExtractor, MlpExtractor)


def _array(parameter: th.Tensor) -> np.ndarray:
    return parameter.detach().cpu().numpy()
