"""Synaptic intelligence (Zenke, Poole and Ganguli 2017)."""

from typing import Any

from simnet.formulas import Ops, Symbol
from simnet.learning.remedy import regulariser
from simnet.learning.weight import Weight


@regulariser(name="si")
class SynapticIntelligence:
    """A weight is held in proportion to the fall in loss that its own movement brought in earlier phases."""

    state = ("path", "importance", "anchor")

    def start(self, w: Weight, ops: Ops) -> None:
        """The first phase's movement counts from here."""
        w.anchor = w.value

    def penalty(self, w: Weight, ops: Ops) -> Symbol:
        """That of all earlier phases."""
        return w.importance * ops.square(w.value - w.anchor)

    def after_step(self, w: Weight, ops: Ops) -> None:
        """The gradient includes the penalty's."""
        w.path -= w.gradient * w.change

    def end_of_phase(self, w: Weight, ops: Ops, damping: Any = 0.1) -> None:
        """`damping` bounds the importance of a weight that hardly moved."""
        w.importance += w.path / (ops.square(w.value - w.anchor) + damping)
        w.anchor, w.path = w.value, 0
