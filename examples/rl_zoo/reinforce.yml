CartPole-v1:
  n_timesteps: 100000
  policy: MlpPolicy
  n_envs: 2
  n_episodes: 8

NightmareTetrisSmall-v0:
  n_timesteps: 300000
  policy: ActionFeaturePolicy
  n_envs: 4
  n_episodes: 16
  learning_rate: 0.1
  gamma: 0.98
