"""A results folder's report: one self-contained page, its figures as files, and the tables behind its verdicts."""

import contextlib
import re
from pathlib import Path

from curricula import InputError
from simnet.runtime import files
from studies.analysis import prediction
from studies.analysis.analysed import Analysed
from studies.analysis.exports import Exports
from studies.analysis.folder import NotRun, write_csv
from studies.spec import documents

_TABLES = ("summary", "claims", "comparisons", "prediction", "agreement", "readings", "choices")
_FIGURE_LIST = ".simnet-figures"


def write_report(results: Analysed, exports: Exports) -> list[str]:
    """Returns a line about each figure that could not be drawn, and each name in a style that nothing has."""
    import jinja2

    from studies.report import figures, findings, sections  # SciPy takes half a second, and a run may not need it

    folder, source = results.folder, results.folder / "study.toml"
    settings = documents.settings_hash(documents.read_toml(source))
    if results.provenance.get("settings", settings) != settings:
        raise InputError(f"{source} no longer has the settings that were run: undo that edit, or run the study")
    tables = {"summary": results.summary(), "claims": results.claims, "comparisons": results.comparisons}
    with contextlib.suppress(NotRun):
        tables["prediction"] = prediction.prediction(results)
        tables["agreement"] = prediction.agreement(results)
    if results.presentation.readings:
        tables |= {"readings": results.readings, "choices": results.choices}
    specs = figures.listed(results)
    drawn = [figures.draw(results, spec, number) for number, spec in enumerate(specs, 1)]
    template = jinja2.Template((Path(__file__).parent / "page.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        study=results.presentation,
        census=sections.census(results),
        judged=(results.claims["kind"] != "claim").any(),
        findings=findings.findings(results),
        mark=findings.mark,
        tables=sections.main_tables(results),
        figures=drawn,
        appendix=list(sections.appendix(results)),
        provenance=results.provenance,
        source=source.read_text(encoding="utf-8"),
    )
    remove_report(folder, exports)  # only now, so that a failure above leaves the earlier report whole
    images = {f"{each.stem}.{suffix}": image for each in drawn for suffix, image in each.images.items()}
    files.write_text(folder / _FIGURE_LIST, "\n".join(images))
    for name, image in images.items():
        with exports.changing(folder / name) as path, files.replacing(path) as partial:
            partial.write_bytes(image)
    for name, table in tables.items():
        if len(table):
            with exports.changing(folder / f"{name}.csv") as path:
                write_csv(path, table)
    with exports.changing(folder / "report.html") as path:
        files.write_text(path, page)
    styles, used = [results.presentation.style, *specs], frozenset().union(*(each.used for each in drawn))
    keys = (
        f"{table}.{key}" for each in styles for table in ("labels", "levels", "colours") for key in getattr(each, table)
    )
    return [
        *(f"Figure {each.title!r}. {each.caption}" for each in drawn if not each.images),
        *(f"No figure has anything that {key} names." for key in dict.fromkeys(keys) if key not in used),
    ]


def remove_report(folder: Path, exports: Exports) -> None:
    """The page, its tables and its own figures, but no others."""
    names = [f"{name}.csv" for name in _TABLES]
    with contextlib.suppress(FileNotFoundError):
        names += re.findall(r"^figures/[\w-]+\.(?:png|svg|pdf)$", (folder / _FIGURE_LIST).read_text("utf-8"), re.M)
    for name in ("report.html", *names, _FIGURE_LIST):
        with exports.changing(folder / name) as path:
            path.unlink(missing_ok=True)
