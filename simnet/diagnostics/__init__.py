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
from simnet.diagnostics.geometry import (
    cka,
    dimensionality,
    distances,
    fractional_task_variance,
    model_fit,
    model_matrix,
    principal_angles,
    scaling,
    task_variance,
)
from simnet.diagnostics.plots import plot_dendrogram, plot_distances, plot_scaling
from simnet.diagnostics.table import Diagnostics, diagnose
from simnet.diagnostics.transfer import backward_transfer, forgetting, forward_transfer, savings

__all__ = [
    "NAMES",
    "Case",
    "Diagnostics",
    "Encoding",
    "backward_transfer",
    "cka",
    "crossed_fit",
    "crosstalk",
    "diagnose",
    "dimensionality",
    "distances",
    "effects",
    "encoding",
    "forgetting",
    "forward_transfer",
    "fractional_task_variance",
    "hidden_variance",
    "interaction_magnitude",
    "model_fit",
    "model_matrix",
    "plot_dendrogram",
    "plot_distances",
    "plot_scaling",
    "predicted_capacity",
    "principal_angles",
    "savings",
    "scaling",
    "shared_representations",
    "signal_degradation",
    "task_variance",
]
