"""The `VecNormalize` statistics that a model needs: finding them, and putting them to work."""

import pickle
import re
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize, unwrap_vec_normalize

from nightmare_base.observations import Observations, Statistics
from sb3_extras.policies.softmax import SoftmaxPolicy

SAVED = "vecnormalize_pickle"
"""The attribute, and so the entry of a model file, that holds a model's own pickled `VecNormalize`."""
_STAMP = "vecnormalize_start_time"
"""The call of `learn` that they belong to. PPO copies both from our file, and then learns on without renewing them."""
_OBSERVATION_SETTINGS = ("clip_obs", "epsilon")
_FILE_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")


def normalizer_of(model: object) -> VecNormalize | None:
    """The `VecNormalize` that a model is trained under, or was. Refuses if it is known to be lost."""
    if live := getattr(model, "get_vec_normalize_env", lambda: None)():
        return live
    if saved := saved_statistics(model):
        return pickle.loads(saved)
    if getattr(model, "is_normalized", False):
        raise ValueError("This policy was trained under VecNormalize. Pass its model, which has the statistics.")
    if _was_normalized(model):
        raise ValueError(
            "This model was trained under VecNormalize, and its statistics are not with it. Give the model as the path "
            "of its file, with vecnormalize.pkl beside it, or name that file with vecnormalize=. If the model's "
            "observations were not normalised, or you do that yourself, pass vecnormalize=False."
        )
    return None


def saved_statistics(model: object) -> bytes | None:
    is_current = getattr(model, _STAMP, None) in (None, getattr(model, "start_time", None))
    return getattr(model, SAVED, None) if is_current else None


def keep_statistics(model: object, statistics: bytes) -> None:
    """Make a pickled `VecNormalize` part of any SB3 model, so that `save` writes it into the file."""
    vars(model).update({SAVED: statistics, _STAMP: getattr(model, "start_time", None)})


def chosen_normalizer(model: object, vecnormalize: Statistics) -> VecNormalize | None:
    """The model's own by default; none for False; or the one in a file."""
    if vecnormalize is None:
        return normalizer_of(model)
    return None if vecnormalize is False else pickle.loads(_read(Path(vecnormalize)))


def attach_statistics(model: object, path: Path | None, vecnormalize: Statistics) -> None:
    """Give a model that has just been loaded from `path` the statistics that are asked for, or that lie near it."""
    if vecnormalize is False:
        vars(model).update({SAVED: None, "_last_original_obs": None})
    elif vecnormalize is not None:
        keep_statistics(model, _read(Path(vecnormalize)))
    elif path and not saved_statistics(model) and _was_normalized(model) is not False:
        found = next((_read(place) for place in _places(path) if place.is_file()), None)
        if found and (_was_normalized(model) or _explains_last_observation(pickle.loads(found), model)):
            keep_statistics(model, found)


def pickled(normalizer: VecNormalize) -> bytes:
    return cloudpickle.dumps(normalizer)


def under_normalizer(env: gym.Env | VecEnv, saved: bytes) -> VecEnv:
    """The env under these statistics. A `VecNormalize` of its own is kept, and gets them unless it has seen more."""
    normalizer: VecNormalize = pickle.loads(saved)
    if not isinstance(env, VecEnv):
        env = DummyVecEnv([lambda: Monitor(env)])  # type: ignore[arg-type]
    if (own := unwrap_vec_normalize(env)) is not None:
        if (own.norm_obs, own.norm_obs_keys) != (normalizer.norm_obs, normalizer.norm_obs_keys):
            raise ValueError(
                f"The model was trained under VecNormalize(norm_obs={normalizer.norm_obs}, norm_obs_keys="
                f"{normalizer.norm_obs_keys}). Make the env so, or load the model with vecnormalize=False."
            )
        vars(own).update({name: getattr(normalizer, name) for name in _OBSERVATION_SETTINGS})
        if samples_seen(own) < samples_seen(normalizer):
            vars(own).update({name: value for name, value in vars(normalizer).items() if name.endswith("_rms")})
        return env
    if not fits(normalizer, env.observation_space):
        env = BaseAlgorithm._wrap_env(env)  # which transposes images
    check_statistics_fit(normalizer, env.observation_space)
    normalizer.set_venv(env)
    normalizer.action_space = env.action_space
    return normalizer


def samples_seen(normalizer: VecNormalize) -> float:
    seen = normalizer.obs_rms if normalizer.norm_obs else normalizer.ret_rms
    return max(part.count for part in (seen.values() if isinstance(seen, dict) else [seen]))


def fits(normalizer: VecNormalize, space: spaces.Space) -> bool:
    return _shapes(normalizer.observation_space) == _shapes(space)


def check_statistics_fit(normalizer: VecNormalize, space: spaces.Space) -> None:
    if not fits(normalizer, space):
        raise ValueError(
            f"The model's VecNormalize is for observations of shape {_shapes(normalizer.observation_space)}, not "
            f"{_shapes(space)}. Pass a VecEnv with the wrappers that it was trained under, with a new VecNormalize in "
            "the same place, which is then given the model's statistics."
        )


def learn_statistics(normalizer: VecNormalize, observations: Observations) -> None:
    if isinstance(normalizer.obs_rms, dict) and isinstance(observations, dict):
        for key, part in normalizer.obs_rms.items():
            part.update(np.asarray(observations[key]))
    elif not isinstance(normalizer.obs_rms, dict):
        normalizer.obs_rms.update(np.asarray(observations))


def _shapes(space: spaces.Space) -> object:
    return {key: part.shape for key, part in space.items()} if isinstance(space, spaces.Dict) else space.shape


def _read(path: Path) -> bytes:
    content = path.expanduser().read_bytes()
    try:
        is_sound = isinstance(pickle.loads(content), VecNormalize)
    except Exception:  # a damaged pickle can raise anything
        is_sound = False
    if not is_sound:
        raise ValueError(f"{path} is not a whole file from VecNormalize.save.")
    return content


def _places(model: Path) -> list[Path]:
    """Where `CheckpointCallback`, people and the RL Zoo put the statistics, with the most specific first."""
    checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", model.stem)
    own = [model.with_name(f"{stem}.pkl") for stem in {checkpoint, f"{model.stem}_vecnormalize"} - {model.stem}]
    zoo = [config.with_name(_FILE_NAMES[0]) for config in model.parent.glob("*/config.yml")]
    beside = [model.with_name(name) for name in _FILE_NAMES]
    return [*own, model.parent / model.stem / _FILE_NAMES[0], *beside, *(zoo if len(zoo) == 1 else [])]


def _was_normalized(model: object) -> bool | None:
    """SB3 keeps `_last_original_obs` only under `VecNormalize`, except that off-policy algorithms always do.

    For those, None says that the last observation shows no sign either way.
    """
    original, last = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    space = getattr(model, "observation_space", None)
    if original is None or not isinstance(space, spaces.Box | spaces.Dict):
        return False
    if isinstance(getattr(model, "policy", None), SoftmaxPolicy):  # which cannot take normalised observations
        return False
    if not hasattr(model, "buffer_size"):
        return True
    if isinstance(space, spaces.Box) and last is not None:
        inside = [bool(((space.low <= one) & (one <= space.high)).all()) for one in (original, last)]
        return True if original.dtype != last.dtype or inside == [True, False] else None
    return None


def _explains_last_observation(normalizer: VecNormalize, model: object) -> bool:
    """Whether the last observation is nearer to its original when that is normalised than when it is not."""
    original, last = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if original is None or last is None or not fits(normalizer, model.observation_space):  # type: ignore[attr-defined]
        return False

    def distance(one: Observations) -> float:
        pairs = [(one[key], last[key]) for key in one] if isinstance(one, dict) else [(one, last)]
        return sum(float(np.abs(np.asarray(a, float) - b).sum()) for a, b in pairs)

    return distance(normalizer.normalize_obs(original)) < distance(original)
