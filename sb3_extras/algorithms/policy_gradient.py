"""What every algorithm here shares: collection, advantages, the critic and logging."""

import warnings
from abc import abstractmethod
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule, explained_variance, update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from nightmare_base.arguments import one_of, real_number, whole_number
from nightmare_base.overrides import overridden
from sb3_extras import policies
from sb3_extras.algorithms.averaging import WeightAverage
from sb3_extras.algorithms.options import check_policy_class, check_schedule, check_trainable, refuse_unknown
from sb3_extras.algorithms.persistence import FORMAT_VERSION, PersistentModel
from sb3_extras.gradients.advantages import Estimator
from sb3_extras.gradients.surrogate import Surrogate
from sb3_extras.models.normalization import normalizer_of
from sb3_extras.models.playing import has_normalize_wrapper
from sb3_extras.models.prediction import within_masks
from sb3_extras.networks.backend import Backend
from sb3_extras.networks.critic import Critic
from sb3_extras.rollouts.behaviour import first_value
from sb3_extras.rollouts.callback_locals import LazyLocals
from sb3_extras.rollouts.collector import BatchSize, Collector, steps_that_fit
from sb3_extras.rollouts.masks import MaskReader
from sb3_extras.rollouts.storage import Batch


class Lesson(NamedTuple):
    """What a batch teaches the actor, and the critic's values and targets there."""

    surrogate: Surrogate
    backend: Backend
    values: np.ndarray
    targets: np.ndarray


class PolicyGradient(PersistentModel):
    """An algorithm is a choice of direction and step: a subclass gives `_update_actor`.

    :param n_episodes: Whole episodes in each batch, over all envs. By default 4 for each env, and at least 8.
    :param n_steps: Steps from each env in each batch instead. By default 2,048 over all envs, and at least 128 each,
        as far as they fit in 512 MiB.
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
    :param use_masks: By default the env's `action_masks()` is obeyed, if it has one. True insists on masks, and also
        reads `info["action_mask"]`. False ignores both.
    :param fast: False has torch run every policy.

    The rest are as in SB3's `PPO`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
        **{name: getattr(policies, name) for name in policies.__all__},
    }
    default_returns: ClassVar[str]
    needs_masks = False
    """Whether it has been trained under masks that its observations do not carry."""
    needs_normalize_wrapper = False
    """Whether it has been trained under Gymnasium's `NormalizeObservation`."""
    _batch: Batch | None = None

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
        use_masks: bool | None = None,
        fast: bool = True,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: type[RolloutBuffer] | None = None,
        rollout_buffer_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        **unknown: object,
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
            rollout_buffer_class=rollout_buffer_class,
            rollout_buffer_kwargs=rollout_buffer_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
            supported_action_spaces=(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
        )
        self.average_last, self.use_masks, self.fast = average_last, use_masks, fast
        self.n_episodes, self.returns, self.baseline = n_episodes, returns, baseline
        self.discount_weighting, self.normalize_advantage = discount_weighting, normalize_advantage
        self.batch_size, self.n_critic_updates, self.max_batch_steps = batch_size, n_critic_updates, max_batch_steps
        if _init_setup_model or env is not None:
            self.format_version = FORMAT_VERSION
        if _init_setup_model:
            self._setup_model()
            check_trainable(self.policy, self.env)

    @abstractmethod
    def _update_actor(self, surrogate: Surrogate) -> tuple[float, float]:
        """Take the step. Return `surrogate.measure()` where it ends."""

    @property
    def estimator(self) -> Estimator:
        return Estimator(**{field.name: getattr(self, field.name) for field in fields(Estimator)})

    @property
    def rollout_buffer(self) -> RolloutBuffer:
        """The latest rollout, as PPO's buffer. Changes to its advantages and returns are obeyed."""
        return self._collector.mirror.get(self._new_buffer)

    @rollout_buffer.setter
    def rollout_buffer(self, buffer: RolloutBuffer) -> None:
        self._collector.mirror.adopt(buffer)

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
        tb_log_name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        iteration, mean = 0, WeightAverage()
        averaging_from = total_timesteps - self.average_last * (total_timesteps - self.num_timesteps)
        callback.on_training_start(LazyLocals(locals()), globals())
        while self.num_timesteps < total_timesteps and self._roll_out(callback):
            iteration += 1
            self._update_current_progress_remaining(min(self.num_timesteps, total_timesteps), total_timesteps)
            self.train()
            if self.average_last and self.num_timesteps >= averaging_from:
                mean.add(self.actor.parameters)
            if log_interval and iteration % log_interval == 0:
                self.dump_logs(iteration)
        mean.assign()
        if log_interval and iteration % log_interval:
            self.dump_logs(iteration)
        callback.on_training_end()
        return self

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer | None, n_rollout_steps: int | None
    ) -> bool:
        """Collect the batch that `train` learns from. Returns False if the callback stops the training."""
        self._batch = None
        callback.update_locals({"env": env, "n_rollout_steps": n_rollout_steps})
        callback.on_rollout_start()
        self.policy.set_training_mode(False)
        backend, reader = self.backend, MaskReader(env, self.use_masks)
        self.needs_masks |= reader.is_active and not isinstance(self.policy, policies.ActionFeaturePolicy)
        size = BatchSize(n_rollout_steps, self.n_episodes, self.max_batch_steps)
        if (batch := self._collector.collect(self, backend, self.generator, size, reader, callback)) is None:
            return False
        self._batch = batch
        self._collector.mirror.finish(
            batch,
            np.array(self._last_episode_starts),
            lambda: self.estimator.estimates(batch, backend),
            lambda: np.concatenate([backend.log_probs(batch.steps(rows)) for rows in batch.chunks()]),
        )
        callback.update_locals({"batch": batch})
        callback.on_rollout_end()
        callback.locals.pop("batch", None)  # or it would stay in memory beside the next
        return True

    def train(self) -> None:
        """One update, from the latest batch."""
        if self._batch is None:
            raise RuntimeError("There is no batch to learn from: call collect() first, or learn().")
        self._train_on(self._batch)

    def estimate_gradient(self) -> np.ndarray:
        """Collect one batch and return its gradient estimate, in the order of `model.actor.parameters`.

        Nothing is updated, but the steps are counted. With whole episodes, Monte Carlo returns, no normalisation
        or entropy bonus, and gamma 1 or discount weighting, its mean is the gradient of the expected return.
        """
        return self._estimate(self.collect()).surrogate.gradient.double().cpu().numpy()

    def collect(self) -> Batch:
        """One batch under the present policy, outside of `learn`."""
        if self._last_obs is None or self.ep_info_buffer is None:
            self._setup_learn(0, reset_num_timesteps=False)
        self._roll_out(self._init_callback(None))
        assert self._batch is not None
        return self._batch

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As in SB3. With `action_masks`, the action is chosen among those that are true."""
        actions, state = super().predict(observation, state, episode_start, deterministic)
        if action_masks is not None:
            actions = within_masks(self.policy, observation, actions, action_masks, deterministic)
        elif self.needs_masks:
            warnings.warn(
                "This model was trained under action masks, and without action_masks= it may play illegal actions. "
                "nightmare_envs.evaluate and sb3-contrib's MaskableEvalCallback pass them.",
                stacklevel=2,
            )
        start = first_value(self.action_space)
        return np.asarray(actions + start) if start.any() else actions, state

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None and self.num_timesteps:  # a loaded model goes on with fresh episodes
            seed = int(np.random.SeedSequence([seed, self.num_timesteps]).generate_state(1)[0] >> 1)
        super().set_random_seed(seed)
        # Training draws from this alone, so that evaluating a model does not change what it learns.
        self.generator = np.random.default_rng([np.random.randint(2**31) if seed is None else seed, 1])

    def _setup_model(self) -> None:
        if self.format_version is None:  # a file of PPO or A2C
            self.returns, self.n_episodes = "gae", None
        elif self.format_version > FORMAT_VERSION:
            raise ValueError(f"This model has format {self.format_version}: upgrade nightmare-envs to open it.")
        self.format_version = FORMAT_VERSION
        self._choose_batch_size()
        self._check_options()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self.policy = check_policy_class(self.policy_class)(
            self.observation_space, self.action_space, self.lr_schedule, use_sde=self.use_sde, **self.policy_kwargs
        ).to(self.device)
        self._maybe_recommend_cpu()
        self._collector = Collector()

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise ValueError("The model has no env to learn in: pass one to load(), or call set_env().")
        check_trainable(self.policy, self.env)
        normalizer_of(self)  # which refuses to go on without the statistics that the model was trained under
        self.needs_normalize_wrapper = has_normalize_wrapper(self.env)
        self._release_backend()
        backend = self.backend
        if self.verbose:
            print(f"Using the backend: {backend}")
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)

    def _choose_batch_size(self) -> None:
        if self.n_steps is None and self.n_episodes is None:
            if self.returns == self.default_returns == "gae":
                fitting = max(steps_that_fit(self.observation_space) // self.n_envs, 1)
                self.n_steps = min(max(2048 // self.n_envs, 128), fitting)
            else:
                self.n_episodes = max(4 * self.n_envs, 8)

    def _check_options(self) -> None:
        _ = self.estimator
        one_of("use_masks", self.use_masks, (None, True, False))
        one_of("fast", self.fast, (True, False))
        if self.rollout_buffer_class and not self.n_steps:
            raise ValueError("A rollout_buffer_class holds a grid of steps and envs: give n_steps, not n_episodes.")
        check_schedule("learning_rate", self.learning_rate)
        real_number("ent_coef", self.ent_coef, -np.inf)
        real_number("average_last", self.average_last, 0, 1)
        whole_number("batch_size", self.batch_size, 1)
        whole_number("n_critic_updates", self.n_critic_updates, 0)
        if self.max_batch_steps is not None:
            whole_number("max_batch_steps", self.max_batch_steps, 1)

    def _roll_out(self, callback: BaseCallback) -> bool:
        """SB3's buffer costs time, so it is handed over only where there is code of the user's to use it."""
        assert self.env is not None
        is_used = self.rollout_buffer_class or overridden(self, PolicyGradient, ["collect_rollouts"])
        return self.collect_rollouts(self.env, callback, self.rollout_buffer if is_used else None, self.n_steps)

    def _new_buffer(self) -> RolloutBuffer:
        stock = DictRolloutBuffer if isinstance(self.observation_space, spaces.Dict) else RolloutBuffer
        return (self.rollout_buffer_class or stock)(
            self.n_steps or 0,
            self.observation_space,
            self.action_space,
            device=self.device,
            gamma=self.gamma,
            gae_lambda=1.0 if self.gae_lambda is None else self.gae_lambda,
            n_envs=self.n_envs,
            **self.rollout_buffer_kwargs,
        )

    def _estimate(self, batch: Batch) -> Lesson:
        self.policy.set_training_mode(False)
        estimator, backend, mirror = self.estimator, self.backend, self._collector.mirror
        estimates = estimator.estimates(batch, backend)
        advantages, targets = mirror.edited(batch, estimates.advantages, estimates.values + estimates.advantages)
        weights, advantages = estimator.weights(batch), estimator.normalized(advantages)
        surrogate = Surrogate(backend.actor, batch, weights, advantages, self.ent_coef)
        mirror.freeze(estimates, surrogate.old_log_probs())
        return Lesson(surrogate, backend, estimates.values, targets)

    def _train_on(self, batch: Batch) -> None:
        surrogate, backend, values, targets = self._estimate(batch)
        objective, kl = self._update_actor(surrogate) if surrogate.actor.size else (surrogate.objective, 0.0)
        if self.baseline == "value":  # only now: a critic that had seen this batch would bias its own baseline
            self._fit_critic(backend.critic, batch, values, targets)
        self._n_updates += 1
        self._record(
            policy_objective=objective,
            kl=kl,
            entropy=-float(surrogate.old_log_probs().mean(dtype=float)),
            gradient_norm=float(surrogate.gradient.norm()),
            gradient_variance=surrogate.variance,
            n_updates=self._n_updates,
        )
        self.logger.record("train/backend", backend.name, exclude="tensorboard")
        if hasattr(self.policy, "log_std"):
            self._record(std=float(self.policy.log_std.detach().exp().mean()))
        if self.n_episodes:
            self.logger.record("rollout/discarded_steps", self._collector.discarded_steps)
            self.logger.record("rollout/cut_episodes", self._collector.cut_episodes)

    def _fit_critic(self, critic: Critic, batch: Batch, values: np.ndarray, targets: np.ndarray) -> None:
        rate = self._critic_learning_rate()
        update_learning_rate(critic.optimizer, rate)
        critic.fit(batch, targets, self.n_critic_updates, self.batch_size, self.generator)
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
