"""Policies that also work in stock `PPO` and `A2C`. Saved models refer to them by their modules' names."""

from sb3_extras.policies.action_feature import ActionFeaturePolicy
from sb3_extras.policies.linear import LinearPolicy
from sb3_extras.policies.mixture import GaussianMixturePolicy
from sb3_extras.policies.tabular import TabularPolicy

__all__ = ["ActionFeaturePolicy", "GaussianMixturePolicy", "LinearPolicy", "TabularPolicy"]
