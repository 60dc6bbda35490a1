"""How every figure tells its lines apart."""

from typing import Any

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
"""After Okabe and Ito, for readers with any colour vision."""
_DASHES = ("-", "--", "-.", ":", (0, (8, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (2, 2)), (0, (1, 3)))
_MARKERS = "os^Dv<>P"
COUNT = len(_COLOURS)


def line_style(i: int, **changes: Any) -> dict[str, Any]:
    """Options for matplotlib's `plot`. Colour, dashes and marker all change, so a line can be told in grey too."""
    return {"color": _COLOURS[i % COUNT], "linestyle": _DASHES[i % COUNT], "marker": _MARKERS[i % COUNT]} | changes
