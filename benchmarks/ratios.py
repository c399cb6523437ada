"""Every ratio to a peer that the docs quote: `python benchmarks/ratios.py`, on a quiet machine."""

import tetris_speed
import torch
import trpo_speed
import world_speed

torch.set_num_threads(1)
for benchmark in (tetris_speed, world_speed, trpo_speed):
    benchmark.main()
