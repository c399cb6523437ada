"""Trust region policy optimisation (Schulman et al. 2015)."""

from sb3_extras.algorithms.npg import NPG


class TRPO(NPG):
    """`NPG`, with a line search that also wants the surrogate objective to rise. It takes the same options."""

    def _accepts(self, improvement: float) -> bool:
        return improvement > 0
