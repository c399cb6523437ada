"""What can happen at all, whatever its probability."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def distances(graph: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """The fewest steps from each state to a target, or inf."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    return csgraph.dijkstra(graph.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def reaching(graph: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Which states have a path to a target."""
    return np.isfinite(distances(graph, targets))


def closed_classes(chain: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each state's class, which it shares with those it can go to and return from; and whether that is never left."""
    _, classes = csgraph.connected_components(chain, connection="strong")
    sources, sinks = (classes[ends] for ends in chain.nonzero())
    return classes, ~np.isin(classes, sources[sources != sinks])


def mixture(transitions: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """The transitions between states when each action has this weight, of shape (S, A), in its state."""
    moves = np.arange(weights.size + 1)
    chain = sparse.csr_array((weights.ravel().astype(float), moves[:-1], moves[:: weights.shape[1]])) @ transitions
    chain.eliminate_zeros()
    return chain
