"""What `nightmare_envs` and `sb3_extras` both stand on. It imports neither, and none of it is public."""
