# Tuned to reach the reward threshold soon. For the best final score, the Zoo's own trpo.yml works with our TRPO too.
CartPole-v1: &small
  n_timesteps: 60000
  policy: MlpPolicy
  n_envs: 4
  n_steps: 128
  target_kl: 0.02
  gae_lambda: 0.98
  batch_size: 256
  n_critic_updates: 2
  cg_max_steps: 8
  cg_damping: 0.03

Acrobot-v1:
  <<: *small
  n_timesteps: 100000
  policy: LinearPolicy
  n_envs: 1
  n_steps: 1024
  target_kl: 0.1
  cg_damping: 0.1

MountainCar-v0:
  <<: *small
  n_timesteps: 400000
  normalize: true
  n_envs: 16
  target_kl: 0.05
  gamma: 0.995
  learning_rate: 0.01
  cg_damping: 0.01

Pendulum-v1:
  <<: *small
  n_timesteps: 150000
  n_envs: 8
  gamma: 0.9
  gae_lambda: 0.9
  learning_rate: 0.005
  n_critic_updates: 5
  cg_damping: 0.1
  use_sde: true
  sde_sample_freq: 4
