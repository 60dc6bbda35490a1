"""A results folder's report: one self-contained page, its figures as files, and the tables behind its verdicts."""

import base64
import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

from simnet import files
from studies import prediction, schema
from studies.report import sections
from studies.results import NotRun, Results, write_csv


class Drawn(NamedTuple):
    title: str
    caption: str
    image: str = ""
    """A PNG in base 64. Empty if the figure could not be drawn."""
    file: str = ""


def write_report(results: Results) -> None:
    import jinja2

    tables = {
        "summary": results.summary(),
        "claims": results.claims,
        "comparisons": results.comparisons,
        "prediction": (),
        "agreement": (),
    }
    with contextlib.suppress(NotRun):
        tables["prediction"] = prediction.prediction(results)
        tables["agreement"] = prediction.agreement(results)
    for name, table in tables.items():
        if len(table):
            write_csv(results.folder / f"{name}.csv", table)
        else:
            (results.folder / f"{name}.csv").unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):  # the figures of an earlier report, and no others
        for stem in re.findall(r"Saved as (figures/[\w-]+)\.png", (results.folder / "report.html").read_text("utf-8")):
            for suffix in ("png", "svg"):
                (results.folder / f"{stem}.{suffix}").unlink(missing_ok=True)
    specs = results.presentation.figures or default_figures(results)
    template = jinja2.Template((Path(__file__).parent / "page.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        study=results.presentation,
        census=sections.census(results),
        judged=(results.claims["kind"] != "claim").any(),
        findings=sections.findings(results),
        figures=[_draw(results, spec, number) for number, spec in enumerate(specs, 1)],
        appendix=list(sections.appendix(results)),
        provenance=results.provenance,
        source=(results.folder / "study.toml").read_text(encoding="utf-8"),
    )
    files.write_text(results.folder / "report.html", page)


def default_figures(results: Results) -> list[schema.Figure]:
    factors = results.factors.loc[:, results.factors.nunique() > 1]
    figures: list[dict[str, object]] = []
    if "generations" in results.names:
        figures.append({"kind": "generations", "title": "Error and hidden units", "measures": ["sse", "units"]})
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
    figures.append({"kind": "spread", "title": "The spread of final errors"})
    if swept and len(factors.columns) > 1:
        y = [*swept[1:], *named[::-1]][0]
        rest = [name for name in factors if name not in (swept[0], y)]
        figures.append({"kind": "heatmap", "title": "The sweep", "x": swept[0], "y": y, "panels": rest})
    elif swept:
        figures.append({"kind": "line", "title": "The sweep", "x": swept[0]})
    return [schema.parse(schema.Figure, each) for each in figures]


_CAPTIONS = {
    "curves": "Means with 95% intervals. Dotted vertical lines, if any, mark the ends of phases.",
    "spread": "Dots are networks, the bar is the middle half, and the diamond is the mean with its 95% interval.",
    "line": "Means with 95% intervals.",
    "generations": "Population values, averaged over runs. Bands span the runs.",
    "front": "Each run's last generation on fresh lives, with its Pareto front joined up.",
}


def _draw(results: Results, spec: schema.Figure, number: int) -> Drawn:
    import matplotlib

    from studies.report import anatomy, canvas, learning, outcomes

    painters = {
        "curves": learning.curves,
        "examples": learning.examples,
        "error-signal": learning.error_signal,
        "generations": learning.generations,
        "spread": outcomes.spread,
        "line": outcomes.line,
        "heatmap": outcomes.heatmap,
        "agreement": outcomes.agreement,
        "prediction": outcomes.predictors,
        "front": outcomes.front,
        "wiring": anatomy.wiring,
        "projections": anatomy.projections,
    }
    stem = f"figures/{number:02}-" + "-".join(re.findall(r"[a-z0-9]+", spec.title.lower())[:6])[:60]
    images = {"png": io.BytesIO(), "svg": io.BytesIO()}
    with matplotlib.rc_context(canvas.STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", canvas.Thinned)
        try:
            figure = painters[spec.kind](results, spec)
        except NotRun as error:
            return Drawn(spec.title, f"Not drawn: {error}.")
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # or each format would lay it out again
        figure.savefig(images["png"], format="png", pil_kwargs={"compress_level": 3})
        figure.savefig(images["svg"], format="svg", metadata={"Date": None})
    for suffix, image in images.items():
        with files.replacing(results.folder / f"{stem}.{suffix}") as partial:
            partial.write_bytes(image.getvalue())
    thinned = dict.fromkeys(str(each.message) for each in caught if each.category is canvas.Thinned)
    caption = " ".join(filter(None, [spec.caption, _CAPTIONS.get(spec.kind), *thinned]))
    return Drawn(spec.title, caption, base64.b64encode(images["png"].getvalue()).decode(), stem)
