"""The mean of the weights over the last updates (Polyak and Juditsky 1992)."""

import torch as th


class WeightAverage:
    def __init__(self) -> None:
        self._means: dict[th.nn.Parameter, tuple[int, th.Tensor]] = {}

    def add(self, weights: list[th.nn.Parameter]) -> None:
        """Weights that are no longer trained drop out, and keep their present values."""
        earlier = {weight: self._means.get(weight, (0, weight.data)) for weight in weights}
        self._means = {weight: (n + 1, mean.lerp(weight.data, 1 / (n + 1))) for weight, (n, mean) in earlier.items()}

    def assign(self) -> None:
        for weight, (_, mean) in self._means.items():
            weight.data.copy_(mean)
