CartPole-v1:
  n_timesteps: 40000
  policy: MlpPolicy
  n_envs: 8
  n_steps: 64
  target_kl: 0.03
  batch_size: 256
  n_critic_updates: 2
  cg_max_steps: 8
  cg_damping: 0.01

NightmareTetrisSmall-v0:
  n_timesteps: 300000
  policy: ActionFeaturePolicy
  n_envs: 16
  n_steps: 256
  gae_lambda: 0.9
  target_kl: 0.05
  cg_damping: 0.01
  average_last: 0.5
