"""Write gallery.md and the pictures from the registry: `python docs/make_gallery.py`."""

import inspect
from pathlib import Path

import gymnasium as gym
from PIL import Image

from nightmare_envs import WORLDS, evaluate, record_video

DOCS = Path(__file__).parent
lines = [
    "# Gallery",
    "",
    "Each picture is partway through an episode of the world's expert. `make_gallery.py` writes this page.",
    "",
]
described = {}
for env_id, entry in WORLDS.items():
    env = gym.make(env_id, render_mode="rgb_array")
    world, expert = env.unwrapped, env.unwrapped.controller("expert")
    env.reset(seed=4)
    length = evaluate(env, "expert", 1, max_steps=130).lengths[0]
    for _ in range(length + 5 if "TeeBall" in env_id else 2 * length // 3):
        if any(env.step(expert(world.states)[0])[2:4]):
            break
    Image.fromarray(env.render()).quantize(128, Image.Quantize.MAXCOVERAGE).save(
        DOCS / f"pictures/{env_id}.png", optimize=True
    )
    limit = f"Truncated at {entry.max_episode_steps:,} steps" if entry.max_episode_steps else "No time limit"
    first = described.setdefault(type(world), env_id)
    lines += [f"## {env_id}", "", f'<img src="pictures/{env_id}.png" height="280" alt="{entry.summary}">', ""]
    lines += [inspect.getdoc(world) if first == env_id else f"As `{first}`, with `{entry.kwargs}`.", ""]
    keys = world.view.keys_help.replace("    ", "; ")
    lines += [
        f"{limit}. Scored by {'greedy play' if entry.greedy else 'sampling'}. Keys: {keys}.",
        "",
    ]
(DOCS / "gallery.md").write_text("\n".join(lines))
cliff = {"layout": ["." * 12] * 3 + ["S" + "C" * 10 + "G"], "legend": {"C": (-100, "cliff"), "G": "end"}}
env = gym.make("NightmareRingOfFire-v0", render_mode="rgb_array", step_reward=-1, **cliff)
env.reset()
for action in 0, 1, 1, 1, 1:
    env.step(action)
Image.fromarray(env.render()).save(DOCS / "pictures/cliff.png", optimize=True)
record_video("NightmareTetris-v0", "best", DOCS / "pictures/tetris.gif", max_steps=50)
