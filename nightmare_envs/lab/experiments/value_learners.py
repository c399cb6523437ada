"""The textbook's value-based learners, for experiments to stand beside policy gradients."""

from typing import Self

import gymnasium as gym
import numpy as np

from nightmare_envs.lab.settings.run import Options

METHODS = ("Monte Carlo", "SARSA", "Q-learning")


class TabularLearner:
    """Epsilon-greedy control with a table of Q, a constant step size, and ties broken at random."""

    epsilon, step_size = 0.1, 0.1

    def __init__(self, method: str, env_id: str, seed: int, options: Options) -> None:
        self.env = gym.make(env_id, **options)
        mdp = self.env.get_wrapper_attr("mdp")
        self.method, self.gamma, self.num_timesteps = method, mdp.gamma, 0
        self.q = [[0.0] * mdp.n_actions for _ in range(mdp.n_observations)]
        env_seed, own_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        self.env.reset(seed=env_seed)
        self._generator = np.random.default_rng(own_seed)

    def policy(self) -> np.ndarray:
        """The table of probabilities that it acts by."""
        best = np.equal(self.q, np.max(self.q, axis=1, keepdims=True))
        return (1 - self.epsilon) * best / best.sum(axis=1, keepdims=True) + self.epsilon / best.shape[1]

    def learn(self, steps: int, **_: object) -> Self:
        """Go on for whole episodes, until `steps` more have been taken."""
        end = self.num_timesteps + steps
        while self.num_timesteps < end:
            self._episode()
        return self

    def _act(self, state: int) -> int:
        values, exploring = self.q[state], self._generator.random() < self.epsilon
        options = [action for action, value in enumerate(values) if exploring or value == max(values)]
        return options[int(self._generator.random() * len(options))]

    def _move(self, state: int, action: int, target: float) -> None:
        self.q[state][action] += self.step_size * (target - self.q[state][action])

    def _episode(self) -> None:
        state, steps, over = self.env.reset()[0], [], False
        action = self._act(state)
        while not over:
            following, reward, terminated, truncated, _ = self.env.step(action)
            next_action, over = self._act(following), terminated or truncated
            steps.append((state, action, float(reward)))
            if self.method != "Monte Carlo":
                ahead = self.q[following][next_action] if self.method == "SARSA" else max(self.q[following])
                self._move(state, action, float(reward) + self.gamma * ahead * (not terminated))
            state, action = following, next_action
        self.num_timesteps += len(steps)
        total = 0.0
        for state, action, reward in reversed(steps) if self.method == "Monte Carlo" else ():
            self._move(state, action, total := reward + self.gamma * total)
