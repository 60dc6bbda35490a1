"""A study, read and checked whole before anything is trained."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from curricula import InputError, checks
from simnet.diagnostics.table import NAMES
from simnet.model.measures import MEASURES
from simnet.results.tables import measure_names
from studies.catalogue import builtin
from studies.spec import design, overrides, schema
from studies.spec.building import within
from studies.spec.conditions import Condition, build, diagnostic_names
from studies.spec.documents import changed, plain, read_toml


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A study file, expanded into its `conditions` and checked."""

    name: str
    document: dict[str, Any]
    folder: Path
    """File names are relative to this."""
    presentation: schema.Presentation
    conditions: list[Condition]
    left_out: int
    """Swept combinations of module sizes that do not fit."""

    def __repr__(self) -> str:
        return f"Study({self.presentation.title!r}, {len(self.conditions):,} conditions, factors {list(self.factors)})"

    @property
    def evolves(self) -> bool:
        return self.conditions[0].job.search is not None

    @cached_property
    def factors(self) -> pd.DataFrame:
        """One row per condition. A factor that mixes numbers and words is text."""
        table = pd.DataFrame([each.factors for each in self.conditions], index=range(len(self.conditions)))
        return table.apply(lambda column: column.map(str, na_action="ignore") if column.dtype == object else column)


def read(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    replications: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
) -> Study:
    """A built-in study's name, a study file, a results folder, or a study file's content as a mapping.

    `set` maps dotted keys, such as `"learning.rate"`, to new values.
    """
    if not isinstance(set or {}, Mapping):
        raise InputError(f'set must map keys to values, as in {{"learning.rate": 0.1}}, not {set!r}')
    if isinstance(source, Mapping):
        document, path = plain(source), Path("study")
    else:
        path = builtin().get(str(source)) or Path(source)
        path = path / "study.toml" if path.is_dir() else path
        if not path.suffix and not path.exists():
            raise checks.unknown("study", source, builtin())
        document = read_toml(path)
    with within(str(source) if str(source) in builtin() else str(path)):
        options = {"replications": replications, "seed": seed}
        for key, value in (plain(set or {}) | plain(options)).items():
            document = changed(document, key, value)
        for key in document:
            checks.one_of("key", key, [*design.SETTINGS, *design.NAMED, "factors", *schema.Presentation.model_fields])
        presentation = schema.presentation_of({"title": path.stem} | document)
        conditions, left_out = build(document, path.parent)
        overrides.check(document, conditions)
        if presentation.exclude:
            _check_exclusion(presentation.exclude, conditions)
        _check_measures(presentation, conditions)
    return Study(path.stem, {"title": presentation.title} | document, path.parent, presentation, conditions, left_out)


def _check_exclusion(rule: schema.Exclude, conditions: list[Condition]) -> None:
    for each in conditions:
        asked = diagnostic_names(each.job.diagnose.names) if each.job.diagnose else []
        measured = [*measure_names(each.env), *asked]
        checks.one_of("measure in exclude (a diagnostic must be asked for)", rule.measure, measured)
    for factor in rule.across:
        checks.one_of("factor in exclude.across", factor, {name: None for each in conditions for name in each.factors})


def _check_measures(shown: schema.Presentation, conditions: list[Condition]) -> None:
    """A misspelt measure is refused wherever it stands. A claim's diagnostic must be asked for, too."""
    known = [*MEASURES, *(f"test_{name}" for name in MEASURES), "peak_mistaken", "epochs", "presentations", "at_chance"]
    known += [*NAMES, "total_conflict", *(f"early_{name}" for name in (*NAMES, *MEASURES))]
    for env in {each.env for each in conditions if each.job.search}:
        known += ["fitness", "connections", "modularity", "rate", "momentum", "noise", "units_shared"]
        known += [*(f"units_{name}" for name in env.groups), *(f"lead_{task}" for task in env.tasks)]
        known += [f"sse_{score.name}" for score in env.scores()]
    asked = {name for each in conditions if each.job.diagnose for name in diagnostic_names(each.job.diagnose.names)}
    named = [(f"table {each.title!r}", each.measures) for each in shown.tables]
    named += [(f"figure {each.title!r}", each.measures) for each in shown.figures if each.kind != "generations"]
    named += [("prediction", [shown.prediction.target, *shown.prediction.agreement])] if shown.prediction else []
    for claim in shown.claims:
        named.append((f"claim {claim.text!r}", [*filter(None, [claim.measure, claim.rises_with, claim.falls_with])]))
        for name in set(named[-1][1]) & set(NAMES) - asked:
            raise InputError(f"{named[-1][0]}: {name} is a diagnostic, so add it to diagnostics")
    for place, measures in named:
        with within(place):
            for measure in measures:
                checks.one_of("measure", re.sub(r"^r2_layer\d+$", "r2", measure), known)
