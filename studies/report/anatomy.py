"""Figures of single networks."""

import math

import numpy as np
from matplotlib.figure import Figure

from simnet.model import wiring as wires
from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun, matching
from studies.report import canvas
from studies.spec import schema


def wiring(results: Analysed, spec: schema.Figure) -> Figure:
    """Each panel's first network. In evolution, that is the first run's champion."""
    table = results.table("wiring")
    parts = canvas.split(table[matching(table, spec.where)], spec.panels or list(results.factors), 6)
    figure, panels = canvas.panels(len(parts), across=min(len(parts), 2))
    for axes, (title, part) in zip(panels, parts):
        first = part.iloc[0]
        wires.draw(
            axes, part[(part["condition"] == first["condition"]) & (part["replication"] == first["replication"])]
        )
        canvas.entitle(axes, title)
    return figure


def projections(results: Analysed, spec: schema.Figure) -> Figure:
    """What the last hidden layer sends to the outputs, for one stimulus, in the contexts that `lines` names.

    As in the paper, each image has its own scale, and its lowest values are raised to a floor.
    """
    table = results.table("projections")
    parts = canvas.split(table[matching(table, spec.where)], spec.panels or list(results.factors), 8)
    contexts = ["input", *(spec.lines or table["context"].unique()[1:7])]
    figure, panels = canvas.panels(len(parts) * len(contexts), across=len(contexts), height=1.0)
    for at, axes in enumerate(panels):
        (title, part), context = parts[at // len(contexts)], contexts[at % len(contexts)]
        values = part.loc[
            (part["context"] == context) & (part["condition"] == part["condition"].iloc[0]), "value"
        ].to_numpy()
        images = part["images"].iloc[0]
        side = math.isqrt(len(values) // images)
        if not side or images * side**2 != len(values):
            raise NotRun(f"the study has no square images for the context {context!r}")
        pixels = values.reshape(images, -1)
        pixels = (pixels - np.quantile(pixels, 0.6, axis=1, keepdims=True)).clip(min=0)
        pixels /= np.maximum(pixels.max(1, keepdims=True), 1e-9)
        axes.imshow(np.hstack(list(pixels.reshape(images, side, side))), cmap="gray", interpolation="nearest")
        axes.set(
            xticks=[],
            yticks=[],
            ylabel=title * (context == "input"),
            title=context.replace("+", " +\n") * (at < len(contexts)),
        )
    return figure
