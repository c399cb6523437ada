"""What the user is told while work goes on. It all goes to stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from tqdm import tqdm

PATIENCE = 5.0
"""Seconds of waiting after which the user is told why."""


def notify(text: str) -> None:
    tqdm.write(text, sys.stderr)


@cache
def _notify_once(text: str) -> None:
    notify(text)


@contextmanager
def if_slow(text: str) -> Iterator[None]:
    """Say this, if it is not empty, once the block has taken a while."""
    timer = threading.Timer(PATIENCE, _notify_once, [text])
    if text:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with the amount done."""
    layout = "{desc} {bar:30} {n:,}/{total:,} [{elapsed}]"
    with tqdm(desc=label, total=total, initial=done, bar_format=layout, mininterval=1, miniters=0) as bar:
        yield lambda completed: bar.update(min(completed, total) - bar.n)


def no_limit_warning(env: str, max_steps: int) -> str:
    return (
        f"{env} has no time limit, so scoring plays each episode for up to {max_steps:,} steps. "
        "Change that with --max-steps, or give the env a limit: --with max_episode_steps=N."
    )
