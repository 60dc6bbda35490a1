"""How to fill the vectors: how many networks share one, and whether the first layer is sparse.

The first makes no difference to any result, so it suits the count of networks. The second changes the rounding, so it
depends on the shape and the data alone. PCGrad's sums do depend on the first, so it always takes the `usual` count.
"""

import functools
import math
from dataclasses import dataclass

from simnet.engines.numba.layout import SHORT_LIST, padded
from simnet.engines.numba.vector import WIDTH
from simnet.model.shape import Shape

_CHOICES = (1, 2, 4, 8, 16)
_WORTH_COMPILING = 1.25
"""The gain for which a small run gets a kernel of its own."""


@dataclass(frozen=True)
class Arrangement:
    """A way to lay a shape out in vectors, with its cost."""

    shape: Shape
    inputs_on: float | None
    """For a sparse first layer, the inputs that a pattern makes it visit. `None` for a dense one."""
    planes: int = 2
    """The values kept for each weight."""
    batch: int = 1
    shares_on: tuple[float, ...] = ()
    """For each layer of units but the outputs, about the share that is not 0."""

    @property
    def sparse(self) -> bool:
        return self.inputs_on is not None

    @functools.cached_property
    def usual(self) -> int:
        """The networks to a vector when there are many. Fewer win a near tie, since they waste less on a remainder."""
        return min(_CHOICES, key=lambda networks: self._step(networks) / networks * (1 + 0.01 * networks))

    @functools.cached_property
    def cycles(self) -> float:
        """For one of many networks to learn from one pattern."""
        return self._step(self.usual) / self.usual

    def networks(self, count: int, workers: int) -> int:
        """The networks to a vector when there are `count` of them."""

        def wait(networks: int) -> float:
            rounds = math.ceil(count / (networks * workers))
            return rounds * self._step(networks) * (1 if networks == self.usual else _WORTH_COMPILING)

        return min(_CHOICES, key=wait)

    def skipping(self, networks: int) -> tuple[bool, ...]:
        """For each layer of units but the outputs, whether a batch's sums should skip its zeros."""
        sizes = self.shape.sizes
        widest = [sizes[1], *(max(below * (i > 0), above) for i, (below, above) in enumerate(zip(sizes, sizes[2:])))]
        layers = zip(self.shares_on, sizes, widest)  # with the longest row that a 0 would spare
        return tuple(networks == 1 and share < 0.4 and min(size, row) >= 48 for share, size, row in layers)

    def _step(self, networks: int) -> float:
        """Cycles for one step of all the lanes. The weights were fitted to timings of random shapes, with AVX-512."""
        shape, units, shuffles = self.shape, WIDTH // networks, 1 + math.log2(networks)
        inputs, *layers = (padded(size, units) // units for size in shape.sizes)
        weights = [rows * vectors for (rows, _), vectors in zip(shape.blocks, layers)]
        if self.batch > 1:
            shares = [2 * share if skips else 1 for share, skips in zip(self.shares_on, self.skipping(networks))]
            products = sum(each * share * (2 + (i > 0)) for i, (each, share) in enumerate(zip(weights, shares)))
            updates = 2.5 * self.planes * sum(weights) / self.batch
            products *= 0.55 + 0.1 * min(4 * WIDTH * sum(weights) / 100_000, 1)
            return products + updates + 9 * sum(layers) + 20 * len(layers) + shuffles * (inputs + 2 * layers[-1])
        dense = sum(weights[self.sparse :])
        chunks = padded(2 * layers[0] * units) // WIDTH * networks * self.sparse
        visited = chunks * ((self.inputs_on or 0) + (shape.controls + 1) / 2)  # fixed rows need no look-up
        mispredicted = networks * ((self.inputs_on or 0) > SHORT_LIST)
        footprint = 4 * WIDTH * (self.planes * dense + chunks * shape.blocks[0][0])
        missed = min(max(footprint - 32_000, 0) / 24_000, 1) + 2.8 * min(footprint / 1e6, 1)  # in level 1, and level 2
        return (
            (3 + 0.5 * missed) * dense
            + (3 + 0.35 * missed) * visited
            + 1.5 * sum(weights[1:])
            + 9 * sum(layers)
            + 50 * len(layers)
            + 70 * mispredicted
            + shuffles * (4.3 * chunks + 0.55 * inputs * (not self.sparse) + 1.1 * layers[-1])
        )


@functools.lru_cache(maxsize=256)
def choose(shape: Shape, inputs_on: float | None, planes: int, batch: int, shares_on: tuple[float, ...]) -> Arrangement:
    """The faster of a dense and a sparse first layer. With `inputs_on` of `None` it must be dense."""
    return min(
        (Arrangement(shape, each, planes, batch, shares_on) for each in (None, inputs_on)), key=lambda each: each.cycles
    )
