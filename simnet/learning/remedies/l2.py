"""The L2 penalty."""

from simnet.formulas import Ops, Symbol
from simnet.learning.remedy import regulariser
from simnet.learning.weight import Weight


@regulariser
def l2(w: Weight, ops: Ops) -> Symbol:
    """½w², so that the strength is PyTorch's `weight_decay`."""
    return 0.5 * ops.square(w.value)
