"""A world of your own: walk to the far corner without stepping in the puddle.

python puddle_world.py
nightmare compare puddle_world:Puddle-v0 --n-envs 4 --steps 50000 --restart uniform
"""

import numpy as np
from gymnasium import spaces

from nightmare_envs import World, register_world


class Puddle(World):
    """The state is a point of the unit square. A step costs 1, and 5 more in the puddle in the middle."""

    def __init__(self, radius=0.25, **options):
        self.radius = radius
        super().__init__(spaces.Box(0, 1, (2,)), spaces.Box(-1, 1, (2,)), **options)

    def nominal(self, rng):
        return 0.1 * rng.random(2)

    def advance(self, states, actions):
        states[:] = np.clip(states + 0.1 * actions.clip(-1, 1), 0, 1)
        wet = np.linalg.norm(states - 0.5, axis=1) < self.radius
        return self.observe(states), -1.0 - 5 * wet, ~self.playable(states)

    def playable(self, states):
        return states.min(axis=1) < 0.9

    def controllers(self):
        return {"expert": lambda states: np.column_stack([np.ones(len(states)), states[:, 0] > 0.6])}


register_world("Puddle-v0", Puddle, summary="Around a puddle", max_episode_steps=50)

if __name__ == "__main__":
    from nightmare_envs import evaluate
    from sb3_extras import NPG, make_batched_env

    envs = make_batched_env("Puddle-v0", 16, restart="uniform", nominal_share=0.5)
    model = NPG("MlpPolicy", envs, target_kl=0.05, seed=0).learn(60_000)
    for name, policy in {"random": "random", "expert": "expert", "NPG": model}.items():
        print(name, evaluate("Puddle-v0", policy))
