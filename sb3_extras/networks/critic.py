"""The valuing half of an SB3 policy, as every backend presents it. It never moves a weight that the actor uses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from nightmare_base.observations import Observations, Rows, take
from sb3_extras.networks.inspection import change_in
from sb3_extras.rollouts.storage import Batch

Inputs = TypeVar("Inputs")
OptimizerState = Mapping[str, Mapping[str, np.ndarray]]
"""Adam's state for each weight, by the weight's name."""

_PRIOR_SAMPLES = 1.0
"""How many samples' worth of trust the output layer's present weights get when it is solved for."""
_MAX_SOLVED_WEIGHTS = 4096


class Critic(ABC, Generic[Inputs]):
    """value = head(latent(observation)).

    The weights take Adam steps. A linear or tabular head is then solved for by least squares, which finds the scale
    of the returns at once.
    """

    def __init__(self, policy: ActorCriticPolicy, parameters: list[nn.Parameter]) -> None:
        self.policy, self.parameters = policy, parameters
        self.head = _solvable_head(policy, set(parameters))
        self.optimizer = th.optim.Adam([{"params": parameters}], eps=1e-5, fused=True)

    @abstractmethod
    def predict(self, observations: Observations) -> np.ndarray:
        """The values to bootstrap from."""

    def baseline(self, observations: Observations) -> np.ndarray:
        """The values that a rollout records."""
        return self.predict(observations)

    @abstractmethod
    def _inputs(self, batch: Batch) -> Callable[[Rows], Inputs]:
        """What `_forward` takes, at any rows of the batch."""

    @abstractmethod
    def _forward(self, inputs: Inputs) -> tuple[th.Tensor | None, th.Tensor]:
        """What the head was given, if the values are just its outputs; and the values, flat."""

    @abstractmethod
    def _store_gradient(self, inputs: Inputs, targets: np.ndarray) -> None:
        """Set each weight's `grad` to that of the mean squared error."""

    def values(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The value at each step, and at each observation where an episode was cut."""
        at_cuts = [self.predict(take(batch.cut_observations, rows)) for rows in batch.chunks(stop=len(batch.cut))]
        return self._baselines(batch).astype(float), np.concatenate([np.empty(0), *at_cuts])

    def _baselines(self, batch: Batch) -> np.ndarray:
        return np.concatenate([self.baseline(batch.observations(rows)) for rows in batch.chunks()])

    def fit(
        self,
        batch: Batch,
        targets: np.ndarray,
        optimizer: th.optim.Optimizer,
        epochs: int,
        size: int,
        generator: np.random.Generator,
    ) -> None:
        inputs, goals = self._inputs(batch), targets.astype(np.float32)
        head = self.head if self._forward(inputs(slice(1)))[0] is not None else None
        if len(self.parameters) > (0 if head is None else len(list(head.parameters()))):
            optimizer.zero_grad()
            for _ in range(epochs):
                for rows in np.split(generator.permutation(len(batch)), range(size, len(batch), size)):
                    self._store_gradient(inputs(rows), goals[rows])
                    optimizer.step()
        if head is not None:
            solver = _TableSolver(head) if isinstance(head, nn.Embedding) else _LinearSolver(head)
            for chunk in batch.chunks():
                latent, values = self._forward(inputs(chunk))
                if latent is None:
                    return
                solver.add(latent, (th.as_tensor(goals[chunk], device=values.device) - values).double())
            solver.solve(len(batch))

    def optimizer_state(self) -> OptimizerState:
        state = self.optimizer.state
        named = ((name, state[weight]) for name, weight in self.policy.named_parameters() if weight in state)
        return {name: {key: value.cpu().numpy().copy() for key, value in own.items()} for name, own in named}

    def load_optimizer_state(self, saved: OptimizerState) -> None:
        trained = set(self.parameters)
        for name, weight in self.policy.named_parameters():
            if weight in trained and name in saved and saved[name]["exp_avg"].shape == weight.shape:
                own = {key: th.tensor(value).to(weight) for key, value in saved[name].items()}
                self.optimizer.state[weight] = own | {"step": own["step"].float()}


def _solvable_head(policy: ActorCriticPolicy, trained: set[nn.Parameter]) -> nn.Linear | nn.Embedding | None:
    head = getattr(policy, "value_net", None)
    if not isinstance(head, nn.Linear | nn.Embedding) or change_in(head, (nn.Linear, nn.Embedding)):
        return None
    if isinstance(head, nn.Linear) and (head.bias is None or head.in_features > _MAX_SOLVED_WEIGHTS):
        return None
    return head if trained.issuperset(head.parameters()) else None


class _LinearSolver:
    """Ridge regression of the errors on the latent features."""

    def __init__(self, head: nn.Linear) -> None:
        self.head, size = head, head.in_features + 1
        self.gram = th.zeros(size, size, dtype=th.float64, device=head.weight.device)
        self.moment = self.gram.new_zeros(size)

    def add(self, latent: th.Tensor, errors: th.Tensor) -> None:
        design = nn.functional.pad(latent, (0, 1), value=1.0).double()
        self.gram += design.T @ design
        self.moment += design.T @ errors

    def solve(self, samples: int) -> None:
        self.gram.diagonal().add_(_PRIOR_SAMPLES * self.gram.diagonal().mean() / samples)
        change = th.linalg.solve(self.gram, self.moment).float()
        self.head.weight.data += change[:-1]
        self.head.bias.data += change[-1]


class _TableSolver:
    """The mean error in each state."""

    def __init__(self, head: nn.Embedding) -> None:
        self.table = head.weight.data[:, 0]
        self.errors, self.visits = th.zeros(2, len(self.table), dtype=th.float64, device=self.table.device)

    def add(self, states: th.Tensor, errors: th.Tensor) -> None:
        self.errors.index_add_(0, states, errors)
        self.visits.index_add_(0, states, th.ones_like(errors))

    def solve(self, samples: int) -> None:
        self.table += (self.errors / (self.visits + _PRIOR_SAMPLES)).float()
