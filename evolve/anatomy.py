"""What a wiring is like: its hidden units counted by what they feed, its connections, and its modularity."""

import functools

import numpy as np

import simnet
from curricula import Environment, checks
from simnet.diagnostics.activity import mean_of_known, ratio
from simnet.model.architecture import output_groups
from simnet.model.shape import Shape
from simnet.results.tables import Columns

_DENSITIES = np.linspace(0, 1, 51)
_RANDOM_UNITS = 4000


def anatomy(env: Environment, shape: Shape, wiring: np.ndarray) -> Columns:
    """From wirings (individual, parameter). Units are those of the last hidden layer."""
    layers, members = shape.connections(wiring), output_groups(env).astype(np.float32)
    reach = layers[-1].astype(np.float32) @ members / members.sum(0)
    served = (reach > 0).sum(2)
    return {
        **{f"units_{name}": ((reach[..., g] > 0) & (served == 1)).sum(1) for g, name in enumerate(env.groups)},
        "units_shared": (served > 1).sum(1),
        "connections": np.sum([np.count_nonzero(layer, axis=(1, 2)) for layer in layers], axis=0),
        "modularity": _beyond_chance(reach.astype(np.float64), tuple(members.sum(0).astype(int).tolist())),
    }


def modularity(env: Environment, architecture: simnet.Architecture) -> float:
    """1 if each last hidden unit of the `architecture` feeds one of `env`'s tasks, and near 0 for random wiring.

    >>> evolve.modularity(curricula.what_where(), simnet.modular(what=14, where=4))
    1.0
    """
    checks.kinds("evolve.modularity", env=(env, Environment), architecture=(architecture, simnet.Architecture))
    return float(anatomy(env, architecture.shape(env), architecture.wiring(env)[None])["modularity"][0])


def _preference(reach: np.ndarray) -> np.ndarray:
    """From the share of each group's outputs that a unit feeds (..., unit, group): 0 if all alike, 1 if just one."""
    groups = reach.shape[-1]
    return mean_of_known(ratio(ratio(reach.max(-1), reach.sum(-1)) * groups - 1, groups - 1))


@functools.cache
def _by_chance(sizes: tuple[int, ...]) -> np.ndarray:
    """The preference of randomly wired units, at each of `_DENSITIES`."""
    rng = np.random.default_rng(0)
    wired = (rng.binomial(sizes, density, (_RANDOM_UNITS, len(sizes))) / sizes for density in _DENSITIES[1:])
    return np.array([1.0, *map(_preference, wired)])


def _beyond_chance(reach: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Wiring that is sparser than whole modules is measured on their scale, or chance alone would swing it widely."""
    density = reach.mean((1, 2))
    chance, ceiling = (np.interp(at, _DENSITIES, _by_chance(sizes)) for at in (density, density.clip(1 / len(sizes))))
    return ratio(_preference(reach) - chance, 1 - ceiling)
