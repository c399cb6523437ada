"""The RL Zoo's `train`, with this package's algorithms and envs. It needs `pip install rl_zoo3`.

python examples/rl_zoo/train.py --algo npg --env CartPole-v1 --conf-file examples/rl_zoo/npg.yml
"""

import rl_zoo3
from rl_zoo3.train import train

import nightmare_envs  # noqa: F401
from sb3_extras import NPG, REINFORCE, TRPO, EpisodicNAC

rl_zoo3.ALGOS.update(reinforce=REINFORCE, npg=NPG, our_trpo=TRPO, enac=EpisodicNAC)

if __name__ == "__main__":
    train()
