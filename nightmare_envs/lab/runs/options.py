"""An algorithm's options, from the plain data in which runs store them."""

from collections.abc import Mapping
from pkgutil import resolve_name

from stable_baselines3.common.utils import LinearSchedule

import sb3_extras

_SCHEDULES = {"geometric": sb3_extras.GeometricSchedule, "linear": lambda start, end: LinearSchedule(start, end, 1.0)}


def decoded(options: Mapping[str, object]) -> dict[str, object]:
    """Plain data as arguments: `"geometric:0.1:0.01"` is a schedule, and a class is named `"module:Name"`."""

    def decode(name: str, value: object) -> object:
        if isinstance(value, dict):
            return decoded(value)
        kind, *ends = value.split(":") if isinstance(value, str) else [""]
        if kind in _SCHEDULES and len(ends) == 2:
            return _SCHEDULES[kind](*map(float, ends))
        return resolve_name(str(value)) if kind and name.endswith(("_class", "_fn")) else value

    return {name: decode(name, value) for name, value in options.items()}
