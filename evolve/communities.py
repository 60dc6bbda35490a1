"""Newman's Q: how well a network's units fall into groups, whatever its tasks."""

import functools

import numpy as np

import simnet
from curricula import Drawn, Environment, InputError, checks
from curricula.environments.drawn import as_environment
from simnet.model.shape import Shape

MOST_CONNECTIONS = 200_000
_RANDOM_NETWORKS = 10


def newman_q(env: Environment | Drawn, architecture: simnet.Architecture, corrected: bool = True) -> float:
    """The Q of the best split that NetworkX's Louvain method finds in the undirected graph of `architecture`'s units.

    If `corrected`, that of random networks with as many connections in each layer is taken away, so chance gives 0.
    `env` gives the inputs and outputs. Biases and control units are left out.

    >>> pairs = simnet.masked([np.eye(2), np.eye(2)])
    >>> newman_q(curricula.Environment(np.eye(2), {"copy": np.eye(2)}), pairs, corrected=False)
    0.5
    """
    env = as_environment(env)
    checks.kinds("evolve.newman_q", env=(env, Environment), architecture=(architecture, simnet.Architecture))
    shape = architecture.shape(env)
    wired = [matrix[: -1 - shape.controls] for matrix in shape.split(architecture.wiring(env))]
    counts = tuple(int(each.sum()) for each in wired)
    if sum(counts) > MOST_CONNECTIONS:
        raise InputError(f"Q is found for at most {MOST_CONNECTIONS:,} connections, not {sum(counts):,}")
    if corrected and counts == tuple(int(each.sum()) for each in _possible(shape)):
        return 0.0  # there is one such network
    return _q(shape, wired) - (_by_chance(shape, counts) if corrected else 0)


def _possible(shape: Shape) -> list[np.ndarray]:
    """Each layer's (from, to), where late inputs follow the units below."""
    layers = [np.ones((rows - 1 - shape.controls, columns), bool) for rows, columns in shape.blocks]
    layers[0][[each for late in shape.late for each in late]] = False
    return layers


def _q(shape: Shape, wired: list[np.ndarray]) -> float:
    import networkx

    graph, firsts = networkx.Graph(), np.cumsum([0, *shape.sizes])
    for index, matrix in enumerate(wired):
        sources = np.array([*range(firsts[index], firsts[index + 1]), *shape.entering(index)])
        rows, columns = np.nonzero(matrix)
        graph.add_edges_from(zip(sources[rows].tolist(), (firsts[index + 1] + columns).tolist()))
    if not graph:
        return np.nan
    return float(networkx.community.modularity(graph, networkx.community.louvain_communities(graph, seed=0)))


@functools.lru_cache(maxsize=1024)
def _by_chance(shape: Shape, counts: tuple[int, ...]) -> float:
    rng, found = np.random.default_rng(0), []
    for _ in range(_RANDOM_NETWORKS):
        wired = _possible(shape)
        for matrix, count in zip(wired, counts):
            matrix[matrix.copy()] = rng.permutation(int(matrix.sum())) < count
        found.append(_q(shape, wired))
    return float(np.mean(found))
