"""Tasks for testing the runner. Each start is noted in a file, so that work done twice shows."""

import os
import time
from pathlib import Path

import torch


def chore(log, number, seconds=0.0):
    with Path(log).open("a") as file:
        file.write(f"{number}\n")
    Path(log).with_name(f"worker-{os.getpid()}").touch()
    torch.manual_seed(number)
    time.sleep(seconds)
    if number < 0:
        raise ArithmeticError("planted")
    return {"drawn": torch.rand(1).item(), "note.txt": str(number).encode()}


def fail_after_a_checkpoint(checkpoints):
    if (earlier := checkpoints.load()) is None:
        checkpoints.save(b"\x00half way")
        raise ArithmeticError("planted")
    return {"earlier.bin": earlier}
