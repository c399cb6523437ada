"""Whether a model was made for an env."""

import numpy as np
from gymnasium import spaces

from nightmare_base.observations import options_of


def check_fits(model: object, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse an env whose observations or actions mean something other than what the model learned."""
    seen, played = getattr(model, "observation_space", None), getattr(model, "action_space", None)
    for name, own, given in (("observation", seen, observation_space), ("action", played, action_space)):
        if own is not None and not _same_layout(own, given):
            raise ValueError(
                f"The model was made for another env: its {name} space is {_brief(own)}, not {_brief(given)}. "
                "If it was trained under wrappers, pass an env or a VecEnv that has them."
            )
    check_same_meaning(seen, observation_space)
    if (
        isinstance(played, spaces.Box)
        and isinstance(action_space, spaces.Box)
        and action_space.is_bounded()
        and not _same_bounds(played, action_space)
    ):
        raise ValueError(
            f"The model's actions are {played}, and the env's {action_space}. Pass an env with the wrapper that the "
            "model was trained under, such as RescaleAction."
        )
    if isinstance(seen, spaces.Box) and isinstance(observation_space, spaces.Box):
        _check_observation_bounds(seen, observation_space)


def check_same_meaning(own: spaces.Space | None, given: spaces.Space) -> None:
    learned, offered = options_of(own), options_of(given)
    if learned and offered and learned != offered:
        differing = ", ".join(f"{name}={value!r}" for name, value in learned.items() if offered.get(name) != value)
        raise ValueError(f"The model learned from other observations than this env's. Make the env with {differing}.")


def _check_observation_bounds(own: spaces.Box, given: spaces.Box) -> None:
    """Bounds may differ between envs that mean the same, so only two signs count."""
    if options_of(given) and not options_of(own) and not _same_bounds(own, given):
        raise ValueError(
            "The model learned from other observations than this env's: their bounds differ. Make the env with the "
            "features, in the same order, and the wrappers that the model was trained on."
        )
    if not np.isfinite([own.low, own.high]).any() and np.isfinite([given.low, given.high]).any():
        raise ValueError(
            "The model's observations have no bounds and the env's do, so it was trained under a wrapper such as "
            "Gymnasium's NormalizeObservation. Pass an env that has that wrapper, with its statistics."
        )


def _same_layout(own: spaces.Space, given: spaces.Space) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return set(own) == set(given) and all(_same_layout(part, given[key]) for key, part in own.items())
    if isinstance(own, spaces.Discrete | spaces.MultiDiscrete) or isinstance(
        given, spaces.Discrete | spaces.MultiDiscrete
    ):
        return all(np.array_equal(getattr(own, name, 0), getattr(given, name, 0)) for name in ("n", "nvec", "start"))
    if (shape := given.shape) is None:
        return type(own) is type(given)
    return own.shape in (shape, (*shape[2:], *shape[:2]))  # SB3 puts an image's channels first


def _same_bounds(own: spaces.Box, given: spaces.Box) -> bool:
    return own.shape == given.shape and np.allclose([own.low, own.high], [given.low, given.high])


def _brief(space: spaces.Space) -> str:
    return f"a Box of shape {space.shape}" if isinstance(space, spaces.Box) else str(space)
