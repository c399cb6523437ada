"""Finding what is wrong with an algorithm."""

from nightmare_envs.lab.diagnosis.scorecard import Scorecard, diagnose

__all__ = ["Scorecard", "diagnose"]
