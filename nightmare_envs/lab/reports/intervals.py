"""Uncertainty over seeds."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

_RESAMPLES = 4000


class Interval(NamedTuple):
    mean: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        return number(self.mean) + (f" [{number(self.low)}, {number(self.high)}]" if self.low < self.high else "")


def bootstrap(by_seed: Any) -> Interval:
    """The mean over the first axis, and its 95% interval by the expanded percentile bootstrap.

    The plain percentiles cover only about 84% with five seeds, so they are widened as Student's t widens z.
    """
    values = np.asarray(by_seed, float)
    counts = np.random.default_rng(0).multinomial(len(values), np.full(len(values), 1 / len(values)), _RESAMPLES)
    means = values[0] + np.tensordot(counts / len(values), values - values[0], 1)
    freedom = max(len(values) - 1, 1)
    tail = special.ndtr(special.stdtrit(freedom, 0.025) * np.sqrt(len(values) / freedom))
    return Interval(values.mean(axis=0), *np.quantile(means, [tail, 1 - tail], axis=0))


def number(value: float) -> str:
    """Three or four digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.{4 if abs(value) >= 10 else 3}g}"
