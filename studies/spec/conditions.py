"""A study's conditions, built from their settings and checked."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import evolve
import simnet
from curricula import Environment, InputError, checks
from evolve.running import try_out
from simnet import engines
from simnet.diagnostics.catalogue import DIAGNOSTICS, NAMES, OF_A_MOMENT
from simnet.diagnostics.table import check_names
from simnet.learning import defaults
from simnet.learning.cohort import ENGINE_VERSION, Cohort
from simnet.learning.syllabus import Syllabus
from simnet.model.base import BaseArchitecture
from simnet.model.measures import own_measures
from simnet.runtime import devices, files, streams
from studies.spec import building, design, schema
from studies.spec.building import Impossible, within

DEFAULT_REPLICATIONS = 20


@dataclass(frozen=True, eq=False)
class Job:
    """All that determines a condition's numbers, but for its environment. `key` is a hash of both."""

    key: str
    lineage: str
    """The same hash without the count of generations, so that a search can be taken further."""
    cohort: Cohort
    """Without networks."""
    engine: str
    seed: int
    recorded: int | None
    diagnose: schema.Diagnose | None
    search: evolve.Search | None
    items: bool
    keep_networks: bool
    device: str = devices.CPU
    """A plan may move the job to a GPU. That changes its numbers only by rounding, so it keeps its key."""

    def networks(self, start: int, stop: int) -> Cohort:
        """Replications that are all recorded along training, or all not."""
        keys = streams.keys(self.seed, range(start, stop))
        if self.recorded is not None and start >= self.recorded:
            return replace(self.cohort, keys=keys, record_every=None, record_trials=None, keep_weights=False)
        return replace(self.cohort, keys=keys)


@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    factors: dict[str, Any]
    settings: dict[str, Any]
    env: Environment
    world: str
    """The environment's name."""
    replications: int
    job: Job
    rate_chosen: bool
    """Whether the rate was left to suit the network."""

    def __repr__(self) -> str:
        return f"Condition({self.factors}, {self.replications} replications)"

    @property
    def named_engine(self) -> str | None:
        """The engine, if it is not left to suit the device."""
        return "numba" if self.job.search else self.settings.get("engine")

    def train(self, **options: Any) -> simnet.Run:
        """The condition's networks themselves, as the study trains them."""
        cohort, job = self.job.cohort, self.job
        if job.search:
            raise InputError("this condition evolves: use evolve.run(condition.env, condition.job.search)")
        engine, device = engines.place(self.env, cohort, self.named_engine, options.pop("device", None))
        options = {
            "replications": self.replications,
            "record_every": cohort.record_every,
            "record_trials": cohort.record_trials,
            "measures": cohort.measures,
            **options,
        }
        return simnet.train(
            self.env,
            cohort.architecture,
            cohort.curriculum,
            rule=cohort.rule,
            seed=job.seed,
            engine=engine,
            device=device,
            **options,
        )


def build(document: dict[str, Any], folder: Path, plugins: list[str]) -> tuple[list[Condition], int]:
    """The conditions, and the count of swept module sizes that do not fit. `plugins` has their hashes."""
    builder, conditions, impossible = _Builder(folder, plugins), [], []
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

    def __init__(self, folder: Path, plugins: list[str]) -> None:
        self.folder, self.plugins = folder, plugins
        self.built: dict[tuple[str, str], Any] = {}
        self.syllabi: dict[Environment, Syllabus] = {}
        self.wired: set[tuple[Environment, BaseArchitecture, float, object]] = set()

    def part(self, settings: dict[str, Any], name: str, build: Callable[[Any], Any], default: Any = None) -> Any:
        table = settings.get(name, default)
        if table is None:
            raise InputError(f"the study has no {name}")
        if (key := (name, repr(table))) not in self.built:
            with within(name):
                self.built[key] = build(table)
        return self.built[key]

    def environment(self, table: Any) -> Environment:
        return building.environment(table, self.folder)

    def condition(self, labels: dict[str, Any], settings: dict[str, Any]) -> Condition:
        architecture = self.part(settings, "architecture", building.architecture)
        curriculum = self.part(settings, "curriculum", functools.partial(building.curriculum, folder=self.folder))
        rule = self.part(settings, "learning", building.rule, {})
        diagnose = (
            self.part(settings, "diagnostics", _diagnose) if settings.get("diagnostics", False) is not False else None
        )
        seed = checks.integer("seed", settings.get("seed", 0), 0, 2**63 - 1)
        every = (
            checks.number("record_every", settings.get("record_every", int("record_trials" not in settings))) or None
        )
        recorded = checks.integer("recorded", settings["recorded"]) if "recorded" in settings else None
        along = bool(diagnose and (diagnose.along or diagnose.early))
        cohort = Cohort(
            architecture,
            curriculum,
            rule,
            np.zeros(0, np.uint64),
            every,
            keep_weights=along,
            measures=own_measures(settings.get("measures", [])),
            record_trials=checks.integer("record_trials", settings.get("record_trials", 0)) or None,
        )
        if "evolution" in settings and (settings.get("engine") == "torch" or not architecture.dense):
            raise InputError("evolution runs on the Numba engine: leave out engine, and use a dense architecture")
        engines.choose(cohort, settings.get("engine"), None)
        # Only now, so that nothing is downloaded for a study that cannot run.
        env, rate_chosen = (
            defaults.scaled(self.part(settings, "environment", self.environment), architecture, rule),
            rule.rate is None,
        )
        as_given = cohort
        with within("curriculum"):
            curriculum, rule = defaults.with_rates(env, architecture, curriculum, rule)
        cohort = replace(cohort, curriculum=curriculum, rule=rule)
        self.check(env, cohort)
        engine = engines.choose(cohort, "numba" if "evolution" in settings else settings.get("engine"), None)
        kept = [checks.flag(name, settings.get(name, False)) for name in ("items", "keep_networks")]
        if "evolution" in settings and (any(kept) or cohort.measures):
            raise InputError(
                "measures, items and keep_networks are for studies that train: leave them out of evolution"
            )
        if diagnose and diagnose.early and (not every or round(diagnose.early / every, 6) % 1):
            raise InputError(f"diagnostics.early = {diagnose.early:g} must be a multiple of record_every")
        if diagnose and diagnose.early and diagnose.early > (last := sum(cohort.most_epochs(env))):
            raise InputError(f"diagnostics.early = {diagnose.early:g} is after the last epoch, {last}")
        if diagnose and diagnose.layer != -1 and (dense := architecture.dense):
            checks.one_of("diagnostics.layer", diagnose.layer, [*range(1, len(dense.hidden) + 1), -1])
        search = None
        if "evolution" in settings:
            with within("evolution"):
                search = _search(env, as_given, settings, self.folder)
        described = diagnose and diagnose.model_dump(exclude_defaults=True)
        unscaled = replace(rule, scale=None)  # the environment's hash covers what came of that setting
        own = [DIAGNOSTICS.parts.get(name) for name in (*diagnose.names, *diagnose.along)] if diagnose else []
        training = (ENGINE_VERSION, env, architecture, curriculum, unscaled, engine, seed, every, recorded)
        shared = files.fingerprint(*training, described, own, cohort.measures, kept, self.plugins)
        shared = files.fingerprint(shared, cohort.record_trials) if cohort.record_trials else shared
        key = files.fingerprint(shared, search)
        lineage = files.fingerprint(shared, replace(search, generations=1), "lineage") if search else key
        replications = checks.integer("replications", settings.get("replications", DEFAULT_REPLICATIONS), 1)
        world = settings["environment"].get("name") or Path(settings["environment"].get("file", "patterns")).name
        job = Job(key, lineage, cohort, engine, seed, recorded, diagnose, search, kept[0], kept[1])
        return Condition(labels, settings, env, world, replications, job, rate_chosen)

    def check(self, env: Environment, cohort: Cohort) -> None:
        with within("architecture"):
            if (
                seen := (env, cohort.full, cohort.rule.clip, (cohort.rule.init, cohort.rule.cueing and cohort.rule))
            ) not in self.wired:
                replace(cohort, keys=np.zeros(1, np.uint64)).initial_weights(env)
                if cohort.full.dense:
                    cohort.full.dense.wiring(env)
                self.wired.add(seen)
        with within("curriculum"):
            cohort.stages(self.syllabi.setdefault(env, Syllabus(env)))


def _search(env: Environment, cohort: Cohort, settings: dict[str, Any], folder: Path) -> evolve.Search:
    if cohort.keep_weights:
        raise InputError("diagnostics are of the champions' final weights: leave out along and early")
    base = {"architecture": cohort.architecture, "curriculum": cohort.curriculum, "rule": cohort.rule}
    search = building.search(settings["evolution"], settings, folder, **base)
    if search.fitness != "sse" or search.goals or search.genes != (evolve.Allocation(),):
        try_out(env, search)
    return search


def _diagnose(value: Any) -> schema.Diagnose:
    table = {} if value is True else value if isinstance(value, dict) else {"names": value}
    parsed = schema.parse(schema.Diagnose, table)
    check_names(diagnostic_names(parsed.names))
    check_names(diagnostic_names(parsed.along, along=True), along=True)
    return parsed


def diagnostic_names(names: list[str], along: bool = False) -> list[str]:
    """With the built-in ones in place of "all"."""
    return [each for name in names for each in ((OF_A_MOMENT if along else NAMES) if name == "all" else [name])]
