"""`compare` and `reproduce` as functions."""

import csv
import json
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C

from nightmare_envs import evaluate, record_video
from nightmare_envs.lab import RunsFailed, compare, reproduce, train
from nightmare_envs.lab.runs.code import Code


def cell(pay):
    """Classes that no other process can import, as a notebook's are."""

    class Paid(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), pay, True, False, {}

    class Homemade(A2C):
        pass

    return Paid, Homemade


def test_classes_from_a_cell_reach_the_workers_and_are_known_by_what_they_do(small):
    env, algorithm = cell(3.0)
    found = compare(env, [algorithm], seeds=2, jobs=2, **small)
    assert [(row["learner"], row["seed"], row["score"]) for row in found.rows] == [("Homemade", n, 3) for n in (0, 1)]
    assert compare(cell(4.0)[0], [algorithm], seeds=2, jobs=1, **small).rows[0]["score"] == 4
    assert Code.of(cell(3.0)).digest == Code.of(cell(3.0)).digest


def test_code_that_holds_what_cannot_be_pickled_still_has_a_digest():
    def holding(lock, number):
        return lambda: (lock, number)

    digests = [Code.of(holding(threading.Lock(), number)).digest for number in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_a_cells_digest_follows_a_module_that_it_imports_when_called(mine):
    def pay():
        from mine import PAY

        return PAY

    before = Code.of(pay).digest
    mine("PAY = 1.0", "PAY = 2.0")
    assert Code.of(pay).digest != before


def test_a_failed_run_loses_no_other_and_the_opening_says_so(mine, small):
    mine("(A2C):", "(A2C):\n    def train(self): raise ArithmeticError('planted')")
    with pytest.raises(RunsFailed, match="Mine-seed0: ArithmeticError: planted"):
        compare("mine:Guess-v0", "mine:Mine,npg", seeds=1, jobs=1, out="out", **small)
    assert "NPG scores" in (page := Path("out/report.html").read_text())
    assert "This leaves out the runs that failed: Mine-seed0." in page


def test_a_sweep_has_a_row_and_a_curve_for_each_value_and_a_figure(mine, nightmare):
    line = "compare mine:Guess-v0 --algos reinforce,mine:Mine --sweep boost=0,1 --set mine.n_steps=8 --normalize"
    nightmare(f"{line} --steps 400 --episodes 20 --seeds 2 --jobs 1 --out out")
    runs = json.loads(Path("out/results.json").read_text())
    assert {run["learner"]: run["options"] for run in runs} == {
        "REINFORCE": {},
        "Mine boost=0": {"n_steps": 8, "boost": 0},
        "Mine boost=1": {"n_steps": 8, "boost": 1},
    }
    assert [run["score"] for run in runs if run["learner"] == "Mine boost=1"] == [1, 1]
    rows = list(csv.DictReader(Path("out/curves.csv").read_text().splitlines()))
    assert [row["boost"] for row in rows[::24]] == ["", "0", "1"]
    assert Path("out/media/sweep-boost.png").stat().st_size > 10_000


@pytest.mark.parametrize(("screen", "reason"), [("raises", "no display"), ("aborts", "crashed")])
def test_a_video_that_cannot_be_made_costs_only_the_video(mine, small, screen, reason):
    found = compare("mine:Guess-v0", "npg", seeds=1, jobs=1, env_options={"screen": screen}, **small)
    assert evaluate("mine:Guess-v0", found.models["NPG", 0], 2).lengths.tolist() == [1, 1]
    assert "There is no video of NPG-seed0" in found.page.read_text()
    assert reason in found.page.read_text()


def test_results_show_inline_and_give_plain_rows(small):
    trained, reproduced = train("NightmareTwoHalves-v0", **small), reproduce("Value_Shift", quick=True, jobs=1)
    compared = compare("NightmareTwoHalves-v0", {"=<b>$x_": "npg"}, seeds=1, jobs=1, **small)
    scored = evaluate("NightmareTwoHalves-v0", trained.model_file, 3)
    for result in (trained, reproduced, compared, scored):
        assert '<img src="data:image/png' in result._repr_html_()
        assert "<html" not in result._repr_html_()
        assert json.loads(json.dumps(result.rows)) == result.rows != []
    assert [row["return"] for row in scored.rows] == scored.returns.tolist()
    assert "<b>" not in compared._repr_html_()
    assert ",'=<b>$x_" in compared.page.with_name("curves.csv").read_text()
    for name, tag in (("video.mp4", "<video poster="), ("video.gif", "<img")):
        video = record_video("NightmareTwoHalves-v0", "random", name, max_steps=2)
        assert video == Path(name)
        assert video._repr_html_().startswith(tag)
