"""A study, read and checked whole before anything is trained."""

import json
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import evolve
import simnet
from curricula import Environment, InputError, checks
from simnet import files, streams
from simnet.bodies import body_of
from simnet.cohort import ENGINE_VERSION, Cohort
from simnet.diagnostics.table import NAMES, check_names
from simnet.measures import MEASURES
from simnet.syllabus import Syllabus
from simnet.training import choose_engine
from studies import building, design, schema
from studies.building import Impossible, within
from studies.catalogue import builtin

MAX_BYTES = 2**24
DEFAULT_REPLICATIONS = 20


@dataclass(frozen=True, eq=False)
class Job:
    """All that determines a condition's numbers, but for its environment. `key` is a hash of both."""

    key: str
    cohort: Cohort
    """Without networks."""
    engine: str
    seed: int
    recorded: int | None
    diagnose: schema.Diagnose | None
    search: evolve.Search | None

    def networks(self, start: int, stop: int) -> Cohort:
        """Replications that are all recorded along training, or all not."""
        keys = streams.keys(self.seed, range(start, stop))
        if self.recorded is not None and start >= self.recorded:
            return replace(self.cohort, keys=keys, record_every=None, keep_weights=False)
        return replace(self.cohort, keys=keys)


@dataclass(frozen=True, eq=False)
class Condition:
    factors: dict[str, Any]
    env: Environment
    world: str
    """The environment's name."""
    replications: int
    job: Job

    def train(self, **options: Any) -> simnet.Run:
        """The condition's networks themselves, as the study trains them."""
        cohort, job = self.job.cohort, self.job
        if job.search:
            raise InputError("this condition evolves: use evolve.run(condition.env, condition.job.search)")
        options = {"replications": self.replications, "record_every": cohort.record_every, **options}
        return simnet.train(
            self.env,
            cohort.architecture,
            cohort.curriculum,
            rule=cohort.rule,
            seed=job.seed,
            engine=job.engine,
            **options,
        )


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    document: dict[str, Any]
    folder: Path
    """File names are relative to this."""
    presentation: schema.Presentation
    conditions: list[Condition]
    left_out: int
    """Swept combinations of module sizes that do not fit."""

    @property
    def evolves(self) -> bool:
        return self.conditions[0].job.search is not None

    @cached_property
    def factors(self) -> pd.DataFrame:
        """One row per condition. A factor that mixes numbers and words is text."""
        table = pd.DataFrame([each.factors for each in self.conditions], index=range(len(self.conditions)))
        return table.apply(lambda column: column.map(str, na_action="ignore") if column.dtype == object else column)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MB, the limit for a study file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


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
    if isinstance(source, Mapping):
        document, path = _plain(source), Path("study")
    else:
        path = builtin().get(str(source)) or Path(source)
        path = path / "study.toml" if path.is_dir() else path
        if not path.suffix and not path.exists():
            raise checks.unknown("study", source, builtin())
        document = read_toml(path)
    with within(str(source) if str(source) in builtin() else str(path)):
        options = {"replications": replications, "seed": seed}
        for key, value in (_plain(set or {}) | _plain(options)).items():
            document = _changed(document, key, value)
        for key in document:
            checks.one_of("key", key, [*design.SETTINGS, *design.NAMED, "factors", *schema.Presentation.model_fields])
        presentation = presentation_of({"title": path.stem} | document)
        conditions, left_out = _conditions(document, path.parent)
        if presentation.exclude:
            _check_exclusion(presentation.exclude, conditions)
    return Study(path.stem, {"title": presentation.title} | document, path.parent, presentation, conditions, left_out)


def _changed(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    if key in ("replications", "seed"):
        return _everywhere(document, key, value)
    path = tuple(key.split("."))
    if level := next(design.overriders(document, path), None):
        raise InputError(
            f"setting {key} would not reach {level}, which has its own: set {'.'.join([level, *path[1:]])}"
        )
    return design.replaced(document, path, value)


def _check_exclusion(rule: schema.Exclude, conditions: list[Condition]) -> None:
    for each in conditions:
        asked = diagnostic_names(each.job.diagnose.names) if each.job.diagnose else []
        measured = [*MEASURES, *(f"test_{name}" for name in MEASURES if each.env.test is not None), *asked]
        checks.one_of("measure in exclude (a diagnostic must be asked for)", rule.measure, measured)
    for factor in rule.across:
        checks.one_of("factor in exclude.across", factor, {name: None for each in conditions for name in each.factors})


def presentation_of(document: dict[str, Any]) -> schema.Presentation:
    return schema.parse(
        schema.Presentation, {k: v for k, v in document.items() if k in schema.Presentation.model_fields}
    )


def _plain(value: Any) -> Any:
    """Python's values as a study file would hold them."""

    def convert(each: Any) -> Any:
        if isinstance(each, np.ndarray | np.generic | range):
            return np.asarray(each).tolist()
        if isinstance(each, os.PathLike):
            return os.fspath(each)
        raise InputError(f"a study holds numbers, text, lists and tables, not a {type(each).__name__}")

    return json.loads(
        json.dumps(value, default=convert), object_hook=lambda t: {k: v for k, v in t.items() if v is not None}
    )


def _everywhere(document: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Set a key for the study, and for each level of a factor that has its own."""
    factors = document.get("factors")
    for factor, levels in factors.items() if isinstance(factors, dict) else ():
        for name, level in levels.items() if isinstance(levels, dict) else ():
            if isinstance(level, dict) and key in level:
                document = design.replaced(document, ("factors", factor, name, key), value)
    return document | {key: value}


def _conditions(document: dict[str, Any], folder: Path) -> tuple[list[Condition], int]:
    builder, conditions, impossible = _Builder(folder), [], []
    for labels, settings in design.conditions(document):
        try:
            with within(", ".join(f"{key} {value}" for key, value in labels.items()) or "settings"):
                conditions.append(builder.condition(labels, settings))
        except Impossible as error:
            if not any(key.startswith("module_") or key in ("hidden", "shared") for key in labels):
                raise
            impossible.append(error)
    if not conditions:
        raise impossible[0]
    if len({each.job.search is None for each in conditions}) > 1:
        raise InputError("evolution must be set for every condition, or for none")
    return conditions, len(impossible)


class _Builder:
    """Conditions share most of their parts, so each distinct part is built and checked once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.built: dict[tuple[str, str], Any] = {}
        self.syllabi: dict[Environment, Syllabus] = {}
        self.wired: set[tuple[Environment, simnet.Architecture]] = set()

    def part(self, settings: dict[str, Any], name: str, build: Callable[[Any], Any], default: Any = None) -> Any:
        table = settings.get(name, default)
        if table is None:
            raise InputError(f"the study has no {name}")
        if (key := (name, repr(table))) not in self.built:
            with within(name):
                self.built[key] = build(table)
        return self.built[key]

    def environment(self, table: Any) -> Environment:
        return building.environment(building.with_files(table, lambda name: self.folder / name))

    def condition(self, labels: dict[str, Any], settings: dict[str, Any]) -> Condition:
        env = self.part(settings, "environment", self.environment)
        architecture = self.part(settings, "architecture", building.architecture)
        curriculum = self.part(settings, "curriculum", building.curriculum)
        rule = self.part(settings, "learning", building.rule, {})
        diagnose = (
            self.part(settings, "diagnostics", _diagnose) if settings.get("diagnostics", False) is not False else None
        )
        seed = checks.whole("seed", settings.get("seed", 0), 0, 2**63 - 1)
        every = checks.number("record_every", settings.get("record_every", 1)) or None
        recorded = checks.whole("recorded", settings["recorded"]) if "recorded" in settings else None
        along = bool(diagnose and (diagnose.along or diagnose.early))
        cohort = Cohort(architecture, curriculum, rule, np.zeros(0, np.uint64), every, keep_weights=along)
        engine = choose_engine(cohort, settings.get("engine"), None)
        self.check(env, cohort)
        if diagnose and diagnose.early and (not every or round(diagnose.early / every, 6) % 1):
            raise InputError(f"diagnostics.early = {diagnose.early:g} must be a multiple of record_every")
        search = None
        if "evolution" in settings:
            if diagnose and along:
                raise InputError(
                    "in evolution, diagnostics are of the champions' final weights: leave out along and early"
                )
            with within("evolution"):
                search = building.search(
                    settings["evolution"], architecture=architecture, curriculum=curriculum, rule=rule
                )
                if search.fitness != "sse":  # a few trial lives show whether it names a measure
                    evolve.run(env, replace(search, population=8, generations=1, elite=0, lives=1))
        described = diagnose and diagnose.model_dump(exclude_defaults=True)
        key = files.fingerprint(
            ENGINE_VERSION, env, architecture, curriculum, rule, engine, seed, every, recorded, described, search
        )
        replications = checks.whole("replications", settings.get("replications", DEFAULT_REPLICATIONS), 1)
        world = settings["environment"].get("name") or Path(settings["environment"].get("file", "patterns")).name
        return Condition(labels, env, world, replications, Job(key, cohort, engine, seed, recorded, diagnose, search))

    def check(self, env: Environment, cohort: Cohort) -> None:
        with within("architecture"):
            body_of(env, cohort.full, 0.0, None)
            if isinstance(cohort.full, simnet.Architecture) and (env, cohort.full) not in self.wired:
                cohort.full.wiring(env)
                self.wired.add((env, cohort.full))
        with within("curriculum"):
            self.syllabi.setdefault(env, Syllabus(env)).stages(cohort.architecture, cohort.curriculum, cohort.rule)


def _diagnose(value: Any) -> schema.Diagnose:
    table = {} if value is True else value if isinstance(value, dict) else {"names": value}
    parsed = schema.parse(schema.Diagnose, table)
    for names in (parsed.names, parsed.along):
        check_names(diagnostic_names(names))
    return parsed


def diagnostic_names(names: list[str]) -> list[str]:
    return list(NAMES) if names == ["all"] else names
