"""Where a Markov chain spends its time in the long run, and what it earns there."""

from functools import cached_property

import numpy as np
from scipy import sparse

from nightmare_envs.exact.graphs import closed_classes
from nightmare_envs.exact.linear import Resolvent


class Limit:
    """Each closed class has one anchor state, and time in the class is cut into rounds from the anchor back to it."""

    def __init__(self, chain: sparse.csr_array) -> None:
        self._chain, (self._classes, self._closed) = chain, closed_classes(chain)
        # A state that much flows into is returned to soon, which keeps the solves well conditioned.
        by_inflow = np.argsort(-chain.sum(axis=0), kind="stable")
        self._anchors = np.zeros(len(by_inflow), bool)
        self._anchors[by_inflow[np.unique(self._classes[by_inflow], return_index=True)[1]]] = True
        self._anchors &= self._closed
        self._entering = Resolvent(chain, 1.0, self._closed)
        self._returning = Resolvent(chain, 1.0, self._anchors | ~self._closed)

    def shares(self, start: np.ndarray) -> np.ndarray:
        """The share of time in each state, from a start distribution."""
        arrivals = self._closed * (start + self._entering.onward(start) @ self._chain)
        return self.within * np.bincount(self._classes, arrivals)[self._classes]

    def gains(self, rewards: np.ndarray) -> np.ndarray:
        """The average reward from each state."""
        closed_gains = np.bincount(self._classes, self.within * rewards)[self._classes]
        return closed_gains + self._entering.ahead(self._chain @ closed_gains)

    @cached_property
    def within(self) -> np.ndarray:
        """Each state's share of the time in its class: its visits in one round, over the round's length."""
        visits = self._anchors + self._returning.onward(self._anchors.astype(float) @ self._chain)
        totals = np.bincount(self._classes, visits)
        return visits / np.where(totals > 0, totals, 1)[self._classes]
