"""Which figures a report has, and drawing each."""

import base64
import io
import re
import warnings
from typing import Any, NamedTuple

from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun
from studies.spec import schema


class Drawn(NamedTuple):
    title: str
    caption: str
    stem: str
    images: dict[str, bytes]
    """By suffix. Empty if the figure could not be drawn."""
    shown: str = "png"
    """The page takes the SVG where fonts lack some characters, since a browser has its own."""
    used: frozenset[str] = frozenset()
    """The style's keys that named something in it."""

    @property
    def inline(self) -> str:
        """The image as a data address."""
        kind = {"png": "png", "svg": "svg+xml"}[self.shown]
        return f"data:image/{kind};base64,{base64.b64encode(self.images[self.shown]).decode()}"


class Painted(NamedTuple):
    """A Matplotlib figure, with what its caption must say, the characters that no font has, and the keys it used."""

    figure: Any
    notes: list[str]
    lacking: str
    used: frozenset[str]


def listed(results: Analysed) -> list[schema.Figure]:
    """The report's figures. The one that is marked `lead` comes first."""
    return sorted(results.presentation.figures or defaults(results), key=lambda each: not each.lead)


def defaults(results: Analysed) -> list[schema.Figure]:
    factors = results.factors.loc[:, results.factors.nunique() > 1]
    figures: list[dict[str, object]] = []
    if "generations" in results.names:
        figures.append({"kind": "generations", "title": "Fitness and hidden units", "measures": ["fitness", "units"]})
        figures += [
            {"kind": "wiring", "title": "The first run's champion"},
            {"kind": "front", "title": "Error against connections"},
        ]
        return [schema.parse(schema.Figure, each) for each in figures]
    swept = [name for name in factors if factors[name].dtype.kind in "iuf"]
    named = [name for name in factors if name not in swept]
    for measure in (each for each in ("sse", "test_sse") if each in results.networks):
        held = "Held-out error" if measure == "test_sse" else "Learning curves"
        panels = list(factors) if len(factors) <= 12 else named
        shown = {"lines": "task", "panels": panels} if len(factors) <= 12 else {"panels": named}
        figures.append({"kind": "curves", "title": held, "measures": measure, **shown})
    figures.append({"kind": "spread", "title": "The spread of final errors", "lead": not swept and len(factors) > 1})
    if (
        "chance" in results.names
        and results.raw("phases")["phase"].max() > 2
        and results.raw("chance")["chance"].notna().all()
    ):
        figures.append({"kind": "accuracies", "title": "Each task's accuracy after each phase"})
    if "distances" in results.names:
        figures += [
            {"kind": kind, "title": "Hidden representations"} for kind in ("distances", "scaling", "dendrogram")
        ]
    if swept and len(factors.columns) > 1:
        y = [*swept[1:], *named[::-1]][0]
        rest = [name for name in factors if name not in (swept[0], y)]
        figures.append({"kind": "heatmap", "title": "The sweep", "x": swept[0], "y": y, "panels": rest, "lead": True})
    elif swept:
        figures.append({"kind": "line", "title": "The sweep", "x": swept[0], "lead": True})
    return [schema.parse(schema.Figure, each) for each in figures]


_CAPTIONS = {
    "curves": "Means with 95% intervals. Dotted vertical lines, if any, mark the ends of phases.",
    "spread": "Dots are networks, the bar is the middle half, and the diamond is the mean with its 95% interval.",
    "examples": "Over all tasks: SSE and mistaken outputs are summed, an MAE is the largest, and the rest are means.",
    "line": "Means with 95% intervals.",
    "accuracies": "Means. Phase 0 is before learning, and the top row is the accuracy of random answers.",
    "distances": "Euclidean distances in the hidden layer, averaged over the first ten networks.",
    "scaling": "Classical multidimensional scaling of hidden distances, averaged over the first ten networks.",
    "dendrogram": "Average linkage of hidden distances, averaged over the first ten networks.",
    "generations": "Population values, averaged over runs. Bands span the runs.",
    "front": "Each run's last generation on fresh lives, in a look of its own, with its Pareto front joined up.",
}


def painted(results: Analysed, spec: schema.Figure) -> Painted:
    """One figure, in the study's style. Raises `NotRun` if the study does not hold what it needs."""
    import matplotlib

    from simnet.runtime.figures import STYLE
    from studies.report import anatomy, canvas, learning, looks, maps, outcomes, representations

    painters = {
        "curves": learning.curves,
        "examples": learning.examples,
        "error-signal": learning.error_signal,
        "generations": learning.generations,
        "spread": outcomes.spread,
        "line": outcomes.line,
        "heatmap": maps.heatmap,
        "accuracies": maps.accuracies,
        "agreement": maps.agreement,
        "prediction": outcomes.predictors,
        "front": outcomes.front,
        "wiring": anatomy.wiring,
        "projections": anatomy.projections,
        "distances": representations.distances,
        "scaling": representations.scaling,
        "dendrogram": representations.dendrogram,
    }
    with (
        matplotlib.rc_context(STYLE),
        warnings.catch_warnings(record=True) as caught,
        looks.using(spec.over_style(results.presentation.style)) as look,
    ):
        warnings.simplefilter("always", canvas.Thinned)
        look.finish(figure := painters[spec.kind](results, spec))
        canvas.fit_labels(figure)
        lacking = canvas.lend_fonts(figure)
    notes = dict.fromkeys(str(each.message) for each in caught if each.category is canvas.Thinned)
    return Painted(figure, list(notes), lacking, frozenset(look.used))


def draw(results: Analysed, spec: schema.Figure, number: int) -> Drawn:
    """One figure as files."""
    import matplotlib

    from simnet.runtime.figures import STYLE

    stem = f"figures/{number:02}-" + "-".join(re.findall(r"[a-z0-9]+", spec.title.lower())[:6])[:60]
    try:
        figure, notes, lacking, used = painted(results, spec)
    except NotRun as error:
        return Drawn(spec.title, f"Not drawn: {error}.", stem, {})
    formats: dict[str, dict[str, Any]] = {
        "png": {"pil_kwargs": {"compress_level": 3}},
        "svg": {"metadata": {"Date": None}},
    }
    if spec.over_style(results.presentation.style).pdf:
        formats["pdf"] = {"metadata": {"CreationDate": None}}
    images = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)  # or each format would lay it out again
        for suffix, options in formats.items():
            figure.savefig(image := io.BytesIO(), format=suffix, **options)
            images[suffix] = image.getvalue()
    caption = " ".join(filter(None, [spec.caption, _CAPTIONS.get(spec.kind), *notes]))
    caption += f" No installed font has {lacking}, so the PNG file lacks that." * bool(lacking)
    return Drawn(spec.title, caption, stem, images, "svg" if lacking else "png", used)
