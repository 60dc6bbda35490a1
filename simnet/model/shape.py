"""How a dense network's parameters lie in one flat vector."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Shape:
    """Each layer is a matrix (from, to). Its rows are the units below, its late inputs, the controls and the bias."""

    sizes: tuple[int, ...]
    controls: int
    late: tuple[tuple[int, ...], ...] = ()
    """For each layer of weights, the inputs that enter there instead of at the first. Empty if none does anywhere."""

    def entering(self, index: int) -> tuple[int, ...]:
        """The late inputs of one layer of weights, counting from 0."""
        return self.late[index] if self.late else ()

    @cached_property
    def blocks(self) -> tuple[tuple[int, int], ...]:
        """Each matrix's shape."""
        pairs = enumerate(itertools.pairwise(self.sizes))
        return tuple((below + len(self.entering(i)) + self.controls + 1, above) for i, (below, above) in pairs)

    @cached_property
    def size(self) -> int:
        """The count of parameters."""
        return sum(rows * columns for rows, columns in self.blocks)

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of the layers' matrices, for parameters on the last axis."""
        ends = itertools.accumulate(rows * columns for rows, columns in self.blocks)
        return [
            flat[..., end - math.prod(block) : end].reshape(*flat.shape[:-1], *block)
            for end, block in zip(ends, self.blocks)
        ]

    def connections(self, flat: np.ndarray) -> list[np.ndarray]:
        """The same, with the rows of the units below alone."""
        return [matrix[..., :below, :] for matrix, below in zip(self.split(flat), self.sizes)]

    def cue_rows(self, flat: np.ndarray) -> list[np.ndarray]:
        """The same, with the rows of the control units alone."""
        return [matrix[..., -1 - self.controls : -1, :] for matrix in self.split(flat)]
