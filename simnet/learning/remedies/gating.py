"""Context-dependent gating (Masse, Grant and Freedman 2018)."""

import numpy as np

from curricula import InputError, checks
from simnet.learning.remedy import Cued, regulariser

_INHIBITION = -1e4


@regulariser(name="gating")
class Gating:
    """Each task's cue silences its own random share of every hidden layer. The strength is that share."""

    def cue_weights(self, layer: Cued) -> np.ndarray:
        """An inhibition that nothing can overcome."""
        if abs(layer.activation(np.full(1, _INHIBITION, np.float32))) > 1e-9:
            raise InputError("gating needs hidden units that inhibition silences, such as logistic or relu")
        silenced = min(round(checks.number("gating", layer.strength, below=1) * layer.units), layer.units - 1)
        return _INHIBITION * (layer.rng.random((layer.tasks, layer.units)).argsort() < silenced)
