import os
import subprocess
import sys


def test_kernels_stay_in_bounds_and_survive_a_fork(tmp_path):
    code = """
import multiprocessing
import gymnasium as gym
from nightmare_envs import WORLDS, tetris

def run(env_id, **options):
    envs = gym.make_vec(env_id, 16, restart="uniform", **options)
    envs.reset(seed=0)
    for _ in range(60):
        envs.step(envs.action_space.sample())

for env_id in WORLDS:
    run(env_id)
for size in (4, 24):
    for options in ({"features": ["max_height", "pits"]}, {"observation": "board", "rules": "steered"}):
        run("NightmareTetris-v0", width=size, height=size, **options)
    lines = tetris.play("best", 4, width=size, height=size, max_pieces=50, lookahead=2).lines
with multiprocessing.get_context("fork").Pool(1) as pool:
    forked = pool.apply(tetris.play, ("best", 4), {"width": 24, "height": 24, "max_pieces": 50, "lookahead": 2})
print((forked.lines == lines).all())
"""
    checking = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=checking, capture_output=True, text=True, timeout=300)
    assert (result.stdout, result.stderr) == ("True\n", "")
