"""A fast critic: features, then a network."""

import weakref
from collections.abc import Callable

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy

from nightmare_base.observations import Observations, Rows
from sb3_extras.networks.critic import Critic
from sb3_extras.networks.fast.features import Features
from sb3_extras.networks.fast.networks import Network
from sb3_extras.rollouts.storage import Batch

_MAX_KEPT_BYTES = 2**28


class FastCritic(Critic[np.ndarray]):
    """The features have no weights of the critic's own, so they are computed once for all passes over a batch.

    :param features_learn: Whether the actor's step changes them.
    """

    def __init__(self, policy: ActorCriticPolicy, features: Features, network: Network, features_learn: bool) -> None:
        super().__init__(policy, network.weights)
        self._features, self._network, self._features_learn = features, network, features_learn
        self._kept: tuple[weakref.ref[Batch], np.ndarray] | None = None

    def predict(self, observations: Observations) -> np.ndarray:
        return self._network.forward(self._features(observations))[0][:, 0]

    def _baselines(self, batch: Batch) -> np.ndarray:
        inputs = self._inputs(batch)
        return np.concatenate([self._network.forward(inputs(rows))[0][:, 0] for rows in batch.chunks()])

    def _inputs(self, batch: Batch) -> Callable[[Rows], np.ndarray]:
        def compute(rows: Rows) -> np.ndarray:
            return self._features(batch.observations(rows))

        if self._kept is None or self._kept[0]() is not batch or self._features_learn:
            if compute(slice(1)).nbytes * len(batch) > _MAX_KEPT_BYTES:
                return compute
            self._kept = weakref.ref(batch), np.concatenate([compute(rows) for rows in batch.chunks()])
        return self._kept[1].__getitem__

    def _forward(self, inputs: np.ndarray) -> tuple[th.Tensor, th.Tensor]:
        values, trace = self._network.forward(inputs)
        return th.from_numpy(trace[-1]), th.from_numpy(values[:, 0])

    def _store_gradient(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        values, trace = self._network.forward(inputs)
        for weight, gradient in self._network.backward(trace, (values - targets[:, None]) * (2 / len(targets))).items():
            weight.grad = th.from_numpy(gradient)
