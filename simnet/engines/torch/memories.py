"""The memories of a stack's networks, on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from simnet.learning.memory import Recall
from simnet.model.stacks.base import tensor
from simnet.runtime import streams


class Memories:
    """One table of all their patterns. A network with none is given the last, which teaches nothing."""

    def __init__(self, recalls: Sequence[Recall], device: torch.device) -> None:
        self.recalls, memories = recalls, [each.memory for each in recalls]
        self.starts = np.cumsum([0, *(len(each.patterns.stimuli) for each in memories)])
        columns = zip(zip(*(each.patterns for each in memories)), (0, 0, -np.inf, np.inf))
        tables = (
            np.concatenate([*parts, np.full((1, parts[0].shape[1]), blank)], dtype="f4") for parts, blank in columns
        )
        self.tables = [tensor(each, device) for each in tables]
        self.own_weight, self.weight, self.temperature = (
            tensor(np.array([getattr(each, name) for each in memories], np.float32), device)
            for name in ("own_weight", "weight", "temperature")
        )

    def drawn(self, keys: np.ndarray, trials: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        """The pattern that is rehearsed beside each of some lessons (network, trial), from each network's trial on."""
        out = np.zeros(lessons.shape, np.int32)
        for n, (_, choices, firsts) in enumerate(self.recalls):
            streams.fill_recalled(keys[n], trials[n], lessons[n], choices, firsts, out[n])
            out[n] = out[n] + self.starts[n] if choices else self.starts[-1]
        return out.astype(np.int64)

    def patterns(self, drawn: Tensor) -> tuple[Tensor, ...]:
        """Their stimuli, control units and bounds. With control units, each pattern is a context of its own."""
        stimuli, controls, low, high = (
            table[drawn[:, :, None] if self.tables[1].shape[1] else drawn[:, None]] for table in self.tables
        )
        return stimuli, controls[:, :, 0], low, high
