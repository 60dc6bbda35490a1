"""Diagnostics of interference: `diagnose` for a run, and plain functions for any model or recording."""

from simnet.diagnostics.activity import (
    Encoding,
    crossed_fit,
    crosstalk,
    effects,
    encoding,
    hidden_variance,
    interaction_magnitude,
    signal_degradation,
)
from simnet.diagnostics.capacity import predicted_capacity, shared_representations
from simnet.diagnostics.case import Case
from simnet.diagnostics.catalogue import NAMES
from simnet.diagnostics.table import Diagnostics, diagnose
from simnet.diagnostics.transfer import backward_transfer, forgetting, forward_transfer, savings

__all__ = [
    "NAMES",
    "Case",
    "Diagnostics",
    "Encoding",
    "backward_transfer",
    "crossed_fit",
    "crosstalk",
    "diagnose",
    "effects",
    "encoding",
    "forgetting",
    "forward_transfer",
    "hidden_variance",
    "interaction_magnitude",
    "predicted_capacity",
    "savings",
    "shared_representations",
    "signal_degradation",
]
