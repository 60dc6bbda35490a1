"""The Matplotlib figure that every plot is drawn on. Importing this imports Matplotlib."""

import io
from typing import Any

import matplotlib.figure

STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,  # a fixed height spares matplotlib a search at every draw
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "simnet",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


class Figure(matplotlib.figure.Figure):
    """One that a notebook shows without pyplot, and whose text an editor can still change in an SVG or a PDF."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=130)
        return image.getvalue()
