"""Elastic weight consolidation (Kirkpatrick and colleagues 2017)."""

from simnet.formulas import Ops, Symbol
from simnet.learning.remedy import regulariser
from simnet.learning.weight import Weight

_NEGLIGIBLE = 1e-20
"""Less information would hold nothing, and would breed denormals."""


@regulariser(name="ewc")
class ElasticWeightConsolidation:
    """Each earlier phase adds ½F(w − w*)². Their sum is one such penalty, about the F-weighted mean of the w*."""

    state = ("information", "anchor")

    def penalty(self, w: Weight, ops: Ops) -> Symbol:
        """That of all earlier phases."""
        return 0.5 * w.information * ops.square(w.value - w.anchor)

    def end_of_phase(self, w: Weight, ops: Ops) -> None:
        """Add this phase's."""
        counts, total = w.fisher > _NEGLIGIBLE, w.information + w.fisher
        w.anchor = ops.where(counts, (w.information * w.anchor + w.fisher * w.value) / total, w.anchor)
        w.information = ops.where(counts, total, w.information)
