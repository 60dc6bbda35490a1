"""Averaged gradient episodic memory (Chaudhry and colleagues 2019)."""

from simnet.formulas import Ops, Symbol
from simnet.learning.memory import Memory, Past
from simnet.learning.remedies.replay import buffer
from simnet.learning.remedy import regulariser


@regulariser(name="agem")
class AveragedGem:
    """A step may not raise the loss on a batch from a buffer, whose size is the strength."""

    def rehearse(self, past: Past) -> Memory:
        """The same buffer as replay has."""
        return Memory(buffer(past))

    def project(self, dot: Symbol, norm: Symbol, ops: Ops) -> Symbol:
        """Take away the part of the gradient that opposes the buffer's."""
        return ops.maximum(-dot, 0) / (norm + 1e-7)
