"""A study, read and checked whole before anything is trained."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from curricula import InputError, checks
from simnet.diagnostics.catalogue import DIAGNOSTICS, NAMES
from simnet.learning.losses import LOSSES
from simnet.model.measures import MEASURES
from simnet.plugins import Plugin, load
from simnet.results.tables import measure_names
from studies.catalogue import builtin, plugins_of
from studies.spec import design, overrides, schema
from studies.spec.building import within
from studies.spec.conditions import Condition, build, diagnostic_names
from studies.spec.documents import changed, plain, read_toml

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A study file, expanded into its `conditions` and checked.

    `studies.read` makes one, and `studies.run` takes it. `factors` has a row for each condition.

    >>> study = studies.read("what-where")
    >>> len(study.conditions), list(study.factors)
    (10, ['architecture', 'curriculum'])
    """

    name: str
    document: dict[str, Any]
    folder: Path
    """File names are relative to this."""
    presentation: schema.Presentation
    conditions: list[Condition]
    left_out: int
    """Swept combinations of module sizes that do not fit."""
    plugins: list[Plugin]

    def __repr__(self) -> str:
        return f"Study({self.presentation.title!r}, {len(self.conditions):,} conditions, factors {list(self.factors)})"

    @property
    def evolves(self) -> bool:
        """Whether its conditions are searches."""
        return self.conditions[0].job.search is not None

    def only(self, levels: Mapping[str, Any]) -> list[Condition]:
        """The conditions that have these levels: for each factor, one or a list."""
        chosen = self.conditions
        for factor, wanted in levels.items():
            known = self.factors[checks.one_of("factor in only", factor, self.factors)].dropna().unique().tolist()
            names = {str(each): each for each in known}
            spelled = names | {each: each for each in known}
            listed = wanted if isinstance(wanted, list | tuple) else [wanted]
            kept = [
                spelled[each] if each in spelled else spelled[checks.one_of(f"level of {factor}", str(each), names)]
                for each in listed
            ]
            chosen = [
                each for each in chosen if each.factors.get(factor) in kept or str(each.factors.get(factor)) in kept
            ]
        if not chosen:
            raise InputError(f"no condition has all of {dict(levels)}")
        return chosen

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
    plugins: Paths = (),
) -> Study:
    """A built-in study's name, a study file, a results folder, or a study file's content as a mapping.

    `set` maps dotted keys, such as `"learning.rate"`, to new values. `plugins` are files of Python to run first.
    `replications` and `seed` replace the file's.

    >>> studies.read("what-where", set={"learning.rate": [0.1, 0.4]}).factors["rate"].unique().tolist()
    [0.1, 0.4]
    """
    loaded = list(map(load, [plugins] if isinstance(plugins, str | os.PathLike) else plugins))
    if not isinstance(set or {}, Mapping):
        raise InputError(f'set must map keys to values, as in {{"learning.rate": 0.1}}, not {set!r}')
    if isinstance(source, Mapping):
        document, path = plain(source), Path("study")
    else:
        path = builtin().get(str(source)) or Path(source)
        loaded += map(load, plugins_of(path) if str(source) in builtin() else [])
        path = path / "study.toml" if path.is_dir() else path
        if not path.suffix and not path.exists():
            raise checks.unknown("study", source, builtin())
        document = read_toml(path)
        kept = sorted(path.parent.glob("plugins/*/*")) if (path.parent / "units").is_dir() else []
        ours = {own.read_bytes(): own for each in builtin().values() for own in plugins_of(each)} if kept else {}
        if not loaded and all(each.read_bytes() in ours for each in kept):
            loaded = [load(ours[each.read_bytes()]) for each in kept]
        if not loaded and kept:
            options = " ".join(f"--plugin {each}" for each in kept)
            raise InputError(
                f"{path.parent} was run with plug-ins, and none runs unasked: if you trust them, add {options}"
            )
    with within(str(source) if str(source) in builtin() else str(path)):
        for key, value in (plain(set or {}) | plain({"replications": replications, "seed": seed})).items():
            document = changed(document, key, value)
        for key in document:
            checks.one_of(
                "key", key, [*design.SETTINGS, *design.NAMED, "factors", "cells", *schema.Presentation.model_fields]
            )
        presentation = schema.presentation_of({"title": path.stem} | document)
        conditions, left_out = build(document, path.parent, sorted(each.digest for each in loaded))
        overrides.check(document, conditions)
        if presentation.exclude:
            _check_exclusion(presentation.exclude, conditions)
        if readings := presentation.readings:
            for factor in checks.names("readings", [*readings.by, *readings.choices]):
                checks.one_of("factor in readings", factor, _factors(conditions))
        _check_measures(presentation, conditions)
    return Study(
        path.stem, {"title": presentation.title} | document, path.parent, presentation, conditions, left_out, loaded
    )


def _factors(conditions: list[Condition]) -> list[str]:
    return list(dict.fromkeys(name for each in conditions for name in each.factors))


def _measures(condition: Condition) -> list[str]:
    return measure_names(condition.env, condition.job.cohort.measure_names)


def _check_exclusion(rule: schema.Exclude, conditions: list[Condition]) -> None:
    for each in conditions:
        asked = diagnostic_names(each.job.diagnose.names) if each.job.diagnose else []
        measured = [*_measures(each), *asked]
        checks.one_of("measure in exclude (a diagnostic must be asked for)", rule.measure, measured)
    for factor in rule.across:
        checks.one_of("factor in exclude.across", factor, _factors(conditions))


def _check_measures(shown: schema.Presentation, conditions: list[Condition]) -> None:
    """A measure that no condition takes is refused wherever it stands. A claim's diagnostic must be asked for, too."""
    known = list(dict.fromkeys(name for each in conditions for name in _measures(each)))
    known += ["peak_mistaken", "epochs", "presentations", "at_chance", "total_conflict"]
    diagnostics = {*NAMES, *DIAGNOSTICS.parts}
    known += [*sorted(diagnostics), *(f"early_{name}" for name in (*diagnostics, *MEASURES))]
    for env in {each.env for each in conditions if each.job.search}:
        known += ["fitness", "connections", "modularity", "newman_q", "rate", "momentum", "noise", "units_shared"]
        known += [f"loss_{name}" for name in LOSSES.parts]
        known += [*(f"units_{name}" for name in env.groups), *(f"lead_{task}" for task in env.tasks)]
        known += [f"{name}_{score.name}" for name in ("sse", "accuracy") for score in env.scores()]
    tables = [each.job.diagnose for each in conditions if each.job.diagnose]
    final, along = (
        {name for each in tables for name in diagnostic_names(getattr(each, key))} for key in ("names", "along")
    )
    named = [(f"table {each.title!r}", each.measures) for each in shown.tables]
    named += [
        (f"figure {each.title!r}", [*each.measures, *each.over]) for each in shown.figures if each.kind != "generations"
    ]
    named += [("prediction", [shown.prediction.target, *shown.prediction.agreement])] if shown.prediction else []
    factors = [*_factors(conditions), "phase"]
    for claim in shown.claims:
        if factor := claim.peaks_along or claim.dips_along:
            with within(f"claim {claim.text!r}"):
                checks.one_of("factor", factor, factors)
        partner = [claim.along] if claim.along and claim.along not in factors else []
        named.append((f"claim {claim.text!r}", [claim.measure, *partner]))
        for name in set(named[-1][1]) & diagnostics - (along if claim.by_phase else final):
            raise InputError(
                f"{named[-1][0]}: {name} is a diagnostic, so add it to diagnostics{'.along' * claim.by_phase}"
            )
    for place, measures in named:
        with within(place):
            for measure in measures:
                checks.one_of("measure", re.sub(r"^(r2)_layer\d+$|^(rsa)_.+", r"\1\2", measure), known)
