import os
import signal
import sys

import pytest

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored


@pytest.fixture(autouse=True)
def _work_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _forget_what_a_test_registers():
    import gymnasium as gym

    from nightmare_envs import WORLDS

    before = set(gym.registry)
    yield
    for env_id in set(gym.registry) - before:
        del gym.registry[env_id]
        WORLDS.pop(env_id, None)


@pytest.fixture
def nightmare(monkeypatch, capsys):
    """Runs a command line, and returns what it printed."""
    from nightmare_envs.lab import cli

    def run(line):
        monkeypatch.setattr(sys, "argv", ["nightmare", *line.split()])
        monkeypatch.setattr(sys, "path", list(sys.path))
        cli.main()
        return capsys.readouterr().out

    return run
