"""A Hebbian step after each supervised one (Flesch and colleagues 2023)."""

from simnet.formulas import Ops
from simnet.learning.remedy import regulariser
from simnet.learning.weight import Weight


@regulariser(name="hebbian")
class Hebbian:
    """Oja's rule in the first layer. It draws each unit towards the inputs' largest variation, such as a strong cue."""

    def hebbian(self, w: Weight, ops: Ops) -> None:
        """The strength is its rate."""
        w.value += ops.where(w.layer > 1, 0, w.strength) * w.drive * (w.pre - w.drive * w.value)
