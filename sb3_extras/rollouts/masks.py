"""Reading action masks from any `VecEnv`."""

from collections.abc import Mapping, Sequence

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from nightmare_base.masks import METHOD, checked_masks, mask_in, reads_method
from sb3_extras.rollouts.vec_envs import envs_have


class MaskReader:
    """Gives the masks for each env's next action. `use_masks` is as in `nightmare_base.masks`."""

    def __init__(self, env: VecEnv, use_masks: bool | None) -> None:
        self.env = env
        self._from_method = use_masks is not False and reads_method(envs_have(env, METHOD), env.action_space, use_masks)
        self.reads_infos = bool(use_masks) and not self._from_method
        self.is_active = self._from_method or self.reads_infos

    def read(self, starts: np.ndarray, infos: Sequence[Mapping[str, object]] = ()) -> np.ndarray | None:
        """`starts` marks the envs that have just been reset, and `infos` are those of the latest step."""
        if not self.is_active:
            return None
        env = self.env
        if self._from_method:
            masks = env.env_method(METHOD)
            masks = list(map(np.hstack, masks)) if isinstance(masks[0], tuple) else masks
        else:  # after an autoreset, the step's info is of the episode that ended
            resets = env.unwrapped.reset_infos
            masks = [mask_in(resets[i] if start else infos[i]) for i, start in enumerate(starts.tolist())]
        return checked_masks(masks, env.action_space, env.num_envs)
