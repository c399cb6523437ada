import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture
def mine(monkeypatch):
    """A user's module, `mine.py`, in the current folder. Returns a function that edits it."""
    shutil.copy(Path(__file__).parents[1] / "support" / "users_module.py", "mine.py")
    monkeypatch.syspath_prepend(Path.cwd())

    def edit(old, new):
        text = Path("mine.py").read_text()
        assert old in text
        Path("mine.py").write_text(text.replace(old, new))

    yield edit
    sys.modules.pop("mine", None)


@pytest.fixture
def small():
    """Settings on which a run takes a tenth of a second."""
    return {"steps": 256, "n_envs": 4, "episodes": 5, "options": {"n_steps": 16}}
