"""A video through Gymnasium's `RecordVideo`, which needs moviepy. `nightmare_envs.record_video` does not."""

import gymnasium as gym

env = gym.wrappers.RecordVideo(gym.make("nightmare_envs:NightmareMountainCar-v0", render_mode="rgb_array"), "videos")
observation, _ = env.reset(seed=0)
done = False
while not done:
    observation, _, terminated, truncated, _ = env.step(2 if observation[1] >= 0 else 0)
    done = terminated or truncated
env.close()
