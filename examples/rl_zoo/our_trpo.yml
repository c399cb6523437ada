CartPole-v1: &small
  n_timesteps: 40000
  policy: MlpPolicy
  n_envs: 8
  n_steps: 64
  target_kl: 0.03
  batch_size: 256
  n_critic_updates: 2
  cg_max_steps: 8
  cg_damping: 0.01

Acrobot-v1: &normalized
  <<: *small
  n_timesteps: 200000
  normalize: true
  n_steps: 128
  cg_damping: 0.1

MountainCar-v0:
  <<: *normalized
  n_timesteps: 400000
  target_kl: 0.02
  gae_lambda: 0.98
  learning_rate: 0.01

Pendulum-v1:
  <<: *normalized
  gamma: 0.9
  target_kl: 0.02
  learning_rate: 0.003
