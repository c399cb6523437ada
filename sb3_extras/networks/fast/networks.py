"""Networks, each with its forward pass and the two products with its Jacobian."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch as th
from torch import nn

from sb3_extras.networks.fast import kernels
from sb3_extras.policies.action_feature import RESCALED_FLAGS

Trace = list[np.ndarray]
"""What a forward pass keeps for the other two."""
ByWeight = Mapping[th.Tensor, np.ndarray]
"""An array of each weight's shape."""


class Network(ABC):
    weights: list[nn.Parameter]

    @abstractmethod
    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        """A new array of outputs, of shape (steps, outputs)."""

    @abstractmethod
    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        """The gradient of sum(pull * outputs). It may write over `pull`."""

    @abstractmethod
    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        """How the outputs move as the weights do."""

    def jacobian(self, trace: Trace) -> np.ndarray | None:
        """Of shape (steps, outputs, weights or more), if the network has it at hand. Further columns mean nothing."""
        return None


class Table(Network):
    def __init__(self, table: nn.Parameter) -> None:
        self.weights, self.table = [table], table.detach().numpy()

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        return self.table.take(inputs, axis=0), [inputs]

    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        return {self.weights[0]: kernels.sum_by_row(trace[0], pull, len(self.table))}

    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        return change[self.weights[0]].take(trace[0], axis=0)


Elementwise = Callable[[np.ndarray], np.ndarray]
ACTIVATIONS: dict[type[nn.Module], tuple[Elementwise, Elementwise]] = {
    nn.Tanh: (lambda x: np.tanh(x, out=x), lambda y: 1 - y * y),
    nn.ReLU: (lambda x: np.maximum(x, 0, out=x), lambda y: y > 0),
}
"""Each function, in place, and its slope in terms of its output."""


class Mlp(Network):
    """Linear layers with an activation between each two. The trace has each layer's inputs."""

    def __init__(self, layers: Sequence[nn.Linear], activations: Sequence[nn.Module]) -> None:
        self.weights = [weight for layer in layers for weight in layer.parameters()]
        self._layers = [(layer.weight, layer.bias) for layer in layers]
        self._arrays = [(w.detach().numpy(), None if b is None else b.detach().numpy()) for w, b in self._layers]
        self._activations = [ACTIVATIONS[type(activation)] for activation in activations]

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        trace = [inputs]
        for place, (weight, bias) in enumerate(self._arrays):
            outputs = trace[place].dot(weight.T)
            if bias is not None:
                outputs += bias
            if place < len(self._activations):
                trace.append(self._activations[place][0](outputs))
        return outputs, trace

    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        gradients, ones = {}, np.ones(len(pull), np.float32)
        for place, (weight, bias) in reversed(list(enumerate(self._layers))):
            gradients[weight] = pull.T.dot(trace[place])
            if bias is not None:
                gradients[bias] = ones.dot(pull)
            if place:
                pull = pull.dot(self._arrays[place][0])
                pull *= self._activations[place - 1][1](trace[place])
        return gradients

    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        moved = np.empty(0)
        for place, (weight, bias) in enumerate(self._layers):
            own = trace[place].dot(change[weight].T)
            if bias is not None:
                own += change[bias]
            if place:
                moved *= self._activations[place - 1][1](trace[place])
                own += moved.dot(self._arrays[place][0].T)
            moved = own
        return moved


class LinearRows(Network):
    """A linear score of each action's row of features. Inputs have shape (steps, actions, features and a flag)."""

    def __init__(self, weight: nn.Parameter) -> None:
        self.weights, self._weight = [weight], weight.detach().numpy()

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        return _flagged(self._scores(inputs, self._weight), inputs), [inputs]

    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        return {self.weights[0]: (pull.ravel() @ trace[0].reshape(pull.size, -1))[None, :-1]}

    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        return self._scores(trace[0], change[self.weights[0]])

    def jacobian(self, trace: Trace) -> np.ndarray:
        return trace[0]

    @staticmethod
    def _scores(rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return kernels.row_scores(rows.reshape(-1, rows.shape[2]), weight[0]).reshape(len(rows), -1)


class MlpRows(Network):
    """One MLP that scores each action's row of features."""

    def __init__(self, mlp: Mlp) -> None:
        self.weights, self._mlp = mlp.weights, mlp

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        scores, trace = self._mlp.forward(compress(inputs.reshape(-1, inputs.shape[2])[:, :-1]))
        return _flagged(scores.reshape(len(inputs), -1), inputs), [*trace, inputs[:, :, -1]]

    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        return self._mlp.backward(trace, pull.reshape(-1, 1))

    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        return self._mlp.tangent(trace, change).reshape(trace[-1].shape)


class WithLogStd(Network):
    """A Gaussian's outputs: the means from a network, and then the log standard deviations, which are weights."""

    def __init__(self, means: Network, log_std: nn.Parameter) -> None:
        self.weights, self._means, self._log_std = [log_std, *means.weights], means, log_std.detach().numpy()

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Trace]:
        means, trace = self._means.forward(inputs)
        return self._joined(means, self._log_std), trace

    def backward(self, trace: Trace, pull: np.ndarray) -> ByWeight:
        size = len(self._log_std)
        return {**self._means.backward(trace, pull[:, :size].copy()), self.weights[0]: pull[:, size:].sum(axis=0)}

    def tangent(self, trace: Trace, change: ByWeight) -> np.ndarray:
        return self._joined(self._means.tangent(trace, change), change[self.weights[0]])

    @staticmethod
    def _joined(means: np.ndarray, log_std: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(means), 2 * len(log_std)), np.float32)
        outputs[:, : len(log_std)], outputs[:, len(log_std) :] = means, log_std
        return outputs


def compress(features: np.ndarray) -> np.ndarray:
    """As `ActionFeaturePolicy` does before a network."""
    return np.copysign(np.log1p(np.abs(features)), features)


def _flagged(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if not kernels.mask_unflagged(rows.reshape(scores.size, -1), scores.reshape(-1)):
        raise ValueError(RESCALED_FLAGS)
    return scores
