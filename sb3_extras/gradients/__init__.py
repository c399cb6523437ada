"""From a batch to a direction: advantages, the surrogate objective and the Fisher matrices."""
