"""What every algorithm here shares: collection, advantages, the critic and logging."""

from abc import abstractmethod
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, explained_variance, update_learning_rate

from nightmare_base.arguments import real_number, whole_number
from sb3_extras import policies
from sb3_extras.algorithms.options import check_schedule, refuse_unknown
from sb3_extras.gradients.advantages import Estimator
from sb3_extras.gradients.linear_rows import RowSurrogate, has_linear_rows, row_sampler
from sb3_extras.gradients.surrogate import Surrogate
from sb3_extras.models.prediction import masked_predict
from sb3_extras.networks.actor import Actor
from sb3_extras.networks.critic import Critic
from sb3_extras.rollouts.collector import Collector
from sb3_extras.rollouts.storage import Batch

FORMAT_VERSION = 1


class PolicyGradient(OnPolicyAlgorithm):
    """An algorithm is a choice of direction and step: a subclass gives `_update_actor`.

    :param n_episodes: Whole episodes in each batch, over all envs. By default 4 for each env, and at least 8.
    :param n_steps: Steps from each env in each batch instead. By default 2,048 over all envs, and at least 128 each.
    :param returns: `"total"`, `"to_go"` or `"gae"`. Giving `gae_lambda` or `n_steps` implies `"gae"`.
    :param baseline: None, `"mean"`, `"optimal"` or `"value"`. By default the value, or the mean for total returns.
    :param gae_lambda: 0.95 by default.
    :param discount_weighting: Weight step t by gamma^t, as the gradient of the discounted return does.
    :param normalize_advantage: Give each batch's advantages mean 0 and standard deviation 1.
    :param ent_coef: The weight of the entropy bonus.
    :param batch_size: The size of the critic's minibatches.
    :param n_critic_updates: The critic's passes over each batch.
    :param max_batch_steps: Where a batch of whole episodes is cut. By default, at 512 MiB of observations,
        100,000 steps for each env or 4,194,304 in all, whichever is least.
    :param average_last: `learn` ends on the mean of the actor's weights over this last share of its steps.

    The rest are as in SB3's `PPO`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
        **{name: getattr(policies, name) for name in policies.__all__},
    }
    default_returns: ClassVar[str]

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule,
        *,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        returns: str | None = None,
        baseline: str | None = "auto",
        gamma: float = 0.99,
        gae_lambda: float | None = None,
        discount_weighting: bool = False,
        normalize_advantage: bool = False,
        ent_coef: float = 0.0,
        batch_size: int = 128,
        n_critic_updates: int = 10,
        max_batch_steps: int | None = None,
        average_last: float = 0.0,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        **unknown: Any,
    ) -> None:
        refuse_unknown(type(self), unknown)
        if baseline == "auto":
            baseline = "mean" if returns == "total" else "value"
        if returns is None:
            asked = gae_lambda is not None or n_steps is not None
            returns = "gae" if asked else self.default_returns if baseline == "value" else "to_go"
        if returns == "gae" and gae_lambda is None:
            gae_lambda = 0.95
        super().__init__(
            policy,
            env,
            learning_rate,
            n_steps,  # type: ignore[arg-type]
            gamma,
            gae_lambda,  # type: ignore[arg-type]
            ent_coef,
            vf_coef=0.0,
            max_grad_norm=getattr(self, "max_grad_norm", np.inf),
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
            supported_action_spaces=(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
        )
        self.format_version, self.average_last = FORMAT_VERSION, average_last
        self.n_episodes, self.returns, self.baseline = n_episodes, returns, baseline
        self.discount_weighting, self.normalize_advantage = discount_weighting, normalize_advantage
        self.batch_size, self.n_critic_updates, self.max_batch_steps = batch_size, n_critic_updates, max_batch_steps
        if _init_setup_model:
            self._setup_model()

    @abstractmethod
    def _update_actor(self, surrogate: Surrogate) -> tuple[float, float]:
        """Take the step. Return `surrogate.measure()` where it ends."""

    @property
    def estimator(self) -> Estimator:
        return Estimator(**{field.name: getattr(self, field.name) for field in fields(Estimator)})

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As in SB3: it finishes the batch in which `total_timesteps` is reached."""
        log_name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, log_name, progress_bar
        )
        iteration, averaged, mean = 0, 0, self.actor.vector()
        averaging_from = total_timesteps - self.average_last * (total_timesteps - self.num_timesteps)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps and (batch := self._collect(callback)) is not None:
            iteration += 1
            self._update_current_progress_remaining(min(self.num_timesteps, total_timesteps), total_timesteps)
            self._train_on(batch)
            if self.average_last and self.num_timesteps >= averaging_from:
                averaged += 1
                mean = mean.lerp(self.actor.vector(), 1 / averaged)
            if log_interval and iteration % log_interval == 0:
                self.dump_logs(iteration)
        if averaged:
            self.actor.assign(mean)
        if log_interval and iteration % log_interval:
            self.dump_logs(iteration)
        callback.on_training_end()
        return self

    def estimate_gradient(self) -> np.ndarray:
        """Collect one batch and return its gradient estimate, in the order of `model.actor.parameters`.

        Nothing is updated, but the steps are counted. With whole episodes, Monte Carlo returns, no normalisation
        or entropy bonus, and gamma 1 or discount weighting, its mean is the gradient of the expected return.
        """
        return self._estimate(self.collect())[0].gradient.double().cpu().numpy()

    def collect(self) -> Batch:
        """One batch under the present policy, outside of `learn`."""
        if self._last_obs is None:
            self._setup_learn(0, reset_num_timesteps=False)
        batch = self._collect(self._init_callback(None))
        assert batch is not None
        return batch

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """As in SB3. With `action_masks`, a Discrete action is chosen among those that are true."""
        if action_masks is None:
            return super().predict(observation, state, episode_start, deterministic)
        return masked_predict(self.policy, observation, action_masks, deterministic), state

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None and self.num_timesteps:  # a loaded model goes on with fresh episodes
            seed = int(np.random.SeedSequence([seed, self.num_timesteps]).generate_state(1)[0] >> 1)
        super().set_random_seed(seed)
        # Training draws from this alone, so that evaluating a model does not change what it learns.
        self.generator = np.random.default_rng([np.random.randint(2**31) if seed is None else seed, 1])

    def _setup_model(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This model has format {self.format_version}: upgrade nightmare-envs to open it.")
        self._choose_batch_size()
        self._check_options()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        policy_class: Any = self.policy_class
        self.policy = policy_class(
            self.observation_space, self.action_space, self.lr_schedule, use_sde=self.use_sde, **self.policy_kwargs
        ).to(self.device)
        self._maybe_recommend_cpu()
        self.actor = Actor(self.policy)
        self.critic = Critic(self.policy, self.actor)
        self._collector = Collector(self)

    def _choose_batch_size(self) -> None:
        if self.n_steps is None and self.n_episodes is None:
            if self.returns == self.default_returns == "gae":
                self.n_steps = max(2048 // self.n_envs, 128)
            else:
                self.n_episodes = max(4 * self.n_envs, 8)

    def _check_options(self) -> None:
        _ = self.estimator
        check_schedule("learning_rate", self.learning_rate)
        real_number("ent_coef", self.ent_coef, -np.inf)
        real_number("average_last", self.average_last, 0, 1)
        whole_number("batch_size", self.batch_size, 1)
        whole_number("n_critic_updates", self.n_critic_updates, 0)
        if self.max_batch_steps is not None:
            whole_number("max_batch_steps", self.max_batch_steps, 1)

    def _collect(self, callback: Any) -> Batch | None:
        self.policy.set_training_mode(False)  # in updates too: with dropout on, no KL could be measured
        if has_linear_rows(self.policy):
            return self._collector.collect(row_sampler(self.policy, self.generator), callback)
        return self._collector.collect(self.actor.sampler(self.generator), callback)

    def _estimate(self, batch: Batch) -> tuple[Surrogate, tuple[Any, np.ndarray, np.ndarray] | None]:
        """The surrogate; and with a critic, its inputs, values and targets."""
        estimator, lesson = self.estimator, None
        if estimator.baseline == "value":
            inputs = self.critic.inputs(batch)
            values, values_at_cuts = self.critic.values(batch, inputs)
            advantages = estimator.with_critic(batch, values, values_at_cuts)
            lesson = inputs, values, values + advantages
        else:
            advantages = estimator.without_critic(batch, self.actor)
        kind = RowSurrogate if has_linear_rows(self.policy) and not self.ent_coef else Surrogate
        return kind(
            self.actor, batch, estimator.weights(batch), estimator.normalized(advantages), self.ent_coef
        ), lesson

    def _train_on(self, batch: Batch) -> None:
        self.policy.set_training_mode(False)
        surrogate, lesson = self._estimate(batch)
        objective, kl = self._update_actor(surrogate)
        if lesson:  # only now: a critic that had seen this batch would bias its own baseline
            self._fit_critic(batch, *lesson)
        self._n_updates += 1
        self._record(
            policy_objective=objective,
            kl=kl,
            entropy=surrogate.mean_entropy(),
            gradient_norm=float(surrogate.gradient.norm()),
            gradient_variance=surrogate.variance,
            n_updates=self._n_updates,
        )
        if hasattr(self.policy, "log_std"):
            self._record(std=float(self.policy.log_std.detach().exp().mean()))
        if self.n_episodes:
            self.logger.record("rollout/discarded_steps", self._collector.discarded_steps)
            self.logger.record("rollout/cut_episodes", self._collector.cut_episodes)

    def _fit_critic(self, batch: Batch, inputs: Any, values: np.ndarray, targets: np.ndarray) -> None:
        rate = self._critic_learning_rate()
        update_learning_rate(self.critic.optimizer, rate)
        self.critic.fit(batch, inputs, targets, self.n_critic_updates, self.batch_size, self.generator)
        self._record(
            critic_learning_rate=rate,
            value_loss=float(np.mean((targets - values) ** 2)),
            explained_variance=explained_variance(values, targets),
        )

    def _critic_learning_rate(self) -> float:
        return self.lr_schedule(self._current_progress_remaining)

    def _now(self, value: float | Schedule) -> float:
        """What a number or a schedule gives at this point of the training."""
        return FloatSchedule(value)(self._current_progress_remaining)

    def _record(self, **metrics: float) -> None:
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", value)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "actor", "critic", "generator", "_collector"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "critic.optimizer"], []
