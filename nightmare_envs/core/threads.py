"""How many threads compiled code may use when the caller does not say."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)


def default_threads() -> int:
    """One for each core that this process may use, or fewer under `OMP_NUM_THREADS` or `limited_to`."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(limit for limit in (cpu_count(), _limit.get(), int(asked) if asked.isdigit() else None) if limit)


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    token = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(token)
