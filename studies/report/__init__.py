"""A results folder's report: one self-contained page, its figures as files, and the tables behind its verdicts."""

import contextlib
import re
from pathlib import Path

from simnet import files
from studies import prediction
from studies.report import figures, sections
from studies.results import NotRun, Results, write_csv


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
    specs = results.presentation.figures or figures.defaults(results)
    template = jinja2.Template((Path(__file__).parent / "page.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        study=results.presentation,
        census=sections.census(results),
        judged=(results.claims["kind"] != "claim").any(),
        findings=sections.findings(results),
        figures=[figures.draw(results, spec, number) for number, spec in enumerate(specs, 1)],
        appendix=list(sections.appendix(results)),
        provenance=results.provenance,
        source=(results.folder / "study.toml").read_text(encoding="utf-8"),
    )
    files.write_text(results.folder / "report.html", page)
