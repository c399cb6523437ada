"""A small actor's forward pass in NumPy, whose calls cost a fraction of torch's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from torch import nn

from sb3_extras.policies.softmax import SoftmaxPolicy
from sb3_extras.policies.tabular import TabularPolicy

Forward = Callable[[np.ndarray], np.ndarray]

_ACTIVATIONS: dict[type, Forward] = {nn.Tanh: np.tanh, nn.ReLU: lambda x: np.maximum(x, 0)}


def numpy_mirror(policy: ActorCriticPolicy) -> Forward | None:
    """Observations to logits or means at the present weights; None unless the actor is a table or a plain MLP."""
    if type(policy) is TabularPolicy:
        return _array(policy.table).__getitem__
    if isinstance(policy, SoftmaxPolicy) or not _is_plain_mlp(policy):
        return None
    modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    if any(type(module) not in (nn.Linear, *_ACTIVATIONS) for module in modules):
        return None
    layers = [_ACTIVATIONS.get(type(module)) or _linear(module) for module in modules]

    def forward(observations: np.ndarray) -> np.ndarray:
        x = observations.reshape(len(observations), -1).astype(np.float32, copy=False)
        for layer in layers:
            x = layer(x)
        return x

    return forward


def _is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    space = policy.observation_space
    flat = isinstance(space, spaces.Box) and not is_image_space(space)
    return flat and (type(policy.pi_features_extractor), type(policy.mlp_extractor)) == (FlattenExtractor, MlpExtractor)


def _linear(module: Any) -> Forward:
    weight, bias = _array(module.weight).T.copy(), 0 if module.bias is None else _array(module.bias)
    return lambda x: x.dot(weight) + bias


def _array(parameter: Any) -> np.ndarray:
    return parameter.detach().cpu().numpy()
