"""How every figure looks: its type, its lines, and the names on its axes."""

from typing import Any

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
"""After Okabe and Ito, for readers with any colour vision."""
_DASHES = ("-", "--", "-.", ":", (0, (8, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (2, 2)), (0, (1, 3)))
_MARKERS = "os^Dv<>P"
COUNT = len(_COLOURS)
_WORDS = {
    "sse": "summed squared error",
    "aae": "average error",
    "mae": "maximum error",
    "mistaken": "mistaken outputs",
    "mie": "interaction magnitude (MIE)",
    "sd": "signal degradation",
    "ct1": "1-task crosstalk",
    "ct2": "2-task crosstalk",
    "vh": "hidden variance",
    "r2": "multiaffine fit (R²)",
    "rsa": "RSA",
    "cka": "CKA",
    "l2": "L2",
}
_WHOLE_NAMES = {
    "loss_2task": "2-task loss",
    "units_shared": "shared hidden units",
    "newman_q": "Newman's Q beyond chance",
}
_PREFIXES = {"test_": "held-out {}", "early_": "early {}", "units_": "hidden units for {}", "module_": "units for {}"}


def line_style(i: int, **changes: Any) -> dict[str, Any]:
    """Options for matplotlib's `plot`. Colour, dashes and marker all change, so a line can be told in grey too."""
    return {"color": _COLOURS[i % COUNT], "linestyle": _DASHES[i % COUNT], "marker": _MARKERS[i % COUNT]} | changes


def in_words(name: str) -> str:
    """What a measure or a factor is called on an axis."""
    if name in _WHOLE_NAMES:
        return _WHOLE_NAMES[name]
    for prefix, words in _PREFIXES.items():
        if name.startswith(prefix):
            return words.format(in_words(name.removeprefix(prefix)))
    return " ".join(_WORDS.get(word, word) for word in name.split("_"))
