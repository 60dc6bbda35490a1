"""From a study file's tables to environments, architectures, curricula, rules and searches."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import curricula
import evolve
import simnet
from curricula import InputError, checks
from curricula.environments.drawn import as_environment
from simnet.model.architecture import OPTIONS
from simnet.model.base import BaseArchitecture
from simnet.plugins import ENVIRONMENTS
from simnet.runtime.registry import blaming
from studies.spec import design

SHORTHANDS = {
    name: getattr(curricula, name) for name in ("simultaneous", "interleaved", "sequential", "forgetting", "blocked")
}
INITIALISERS = {"uniform": simnet.Uniform, "normal": simnet.Normal}
GENES = {
    kind.__name__.lower(): kind
    for kind in (evolve.Allocation, evolve.Wiring, evolve.Weights, evolve.Learning, evolve.Loss, evolve.Schedule)
}


class Impossible(InputError):
    """Module sizes that do not fit. A sweep leaves such a combination out."""


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Say where an error arose."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"this must be a table of keys and values, not {value!r}")
    return dict(value)


def _required(table: dict[str, Any], key: str) -> Any:
    if key not in table:
        raise InputError(f"the key {key!r} is missing")
    return table[key]


def _call(function: Callable[..., Any], table: Any, *taken: str, **fixed: Any) -> Any:
    """A table's keys are a function's parameters, so the two cannot drift apart. `taken` keys were read already."""
    parameters, table = {name: p for name, p in _parameters(function).items() if name not in fixed}, _table(table)
    for key in table:
        checks.one_of("key", key, [*parameters, *taken])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty:
            _required(table, name)
    return function(**{key: value for key, value in table.items() if key not in taken}, **fixed)


def with_files(table: Any, change: Callable[[str], Any], key: str = "") -> Any:
    """An environment's table, with each file name changed."""
    if isinstance(table, dict) and key not in ("rows", "test"):
        return {name: with_files(value, change, name if key != "tasks" else "") for name, value in table.items()}
    if key in ("file", "test") and isinstance(table, list | str):
        return change(table) if isinstance(table, str) else [with_files(each, change, key) for each in table]
    return table


def environment(table: Any, folder: Path) -> curricula.Environment:
    """Its files' names are relative to the `folder`."""
    table = _table(with_files(table, lambda name: folder / name))
    if "name" in table:
        part = ENVIRONMENTS[table["name"]]
        if "rng" in _parameters(part.function):
            options = _options(part.function, table, "rng", taken="name")
            with blaming(part.function) if not part.built_in else contextlib.nullcontext():
                return curricula.Drawn(part, **options).environment
        made = part(**_options(part.function, table, taken="name"))
        with blaming(part.function):
            checks.kinds("simnet.plugins.environment", result=(made, curricula.Environment | curricula.Drawn))
        return as_environment(made)
    if not table:
        raise InputError('give a built-in name, such as name = "what-where", or a file with its inputs and tasks')
    read = _call(curricula.read_patterns, table, "file", "name", "split", "permute", source=table.get("file"))
    if "split" in table and "permute" in table:
        raise InputError("give split or permute, not both")
    if "split" in table:
        with within("split"):
            return curricula.Drawn(
                curricula.split, labelled=read, **_options(curricula.split, table["split"], "labelled", "rng")
            ).environment
    with within("permute"):
        return _call(curricula.Permuted, table["permute"], labelled=read) if "permute" in table else read


def _options(function: Callable[..., Any], table: Any, *others: str, taken: str = "") -> dict[str, Any]:
    """A table's checked keys, for a function that is called later, with some `others`."""
    keep = functools.wraps(function)(lambda **given: {key: given[key] for key in given if key not in others})
    return _call(keep, table, *taken.split(), **dict.fromkeys(others))


def architecture(table: Any) -> BaseArchitecture:
    """A user's `module`, some `experts`, an autoencoder of so many `channels`, or a dense network."""
    if "module" in (table := _table(table)):
        return simnet.Module(table.pop("module"), **table)
    if "experts" in table:
        return _call(simnet.Experts, table)
    if "channels" in table:
        return _call(simnet.Autoencoder, table)
    return _call(_dense, table, *OPTIONS, options={name: table[name] for name in OPTIONS if name in table})


def _dense(
    hidden: int | None = None,
    depth: int = 1,
    layers: list[int] | None = None,
    modules: dict[str, int] | None = None,
    proportions: dict[str, float] | None = None,
    shared: int | None = None,
    masks: list[Any] | None = None,
    *,
    options: dict[str, Any],
) -> simnet.Architecture:
    given = {"layers": layers, "masks": masks, "modules": modules, "proportions": proportions, "hidden": hidden}
    kinds = [name for name, value in given.items() if value is not None]
    if kinds not in (["layers"], ["masks"], ["modules"], ["hidden"], ["modules", "hidden"], ["proportions", "hidden"]):
        raise InputError("give hidden, layers, masks, modules, or hidden with modules or proportions")
    if (shared is not None and kinds not in (["modules"], ["proportions", "hidden"])) or (
        depth != 1 and (layers or masks)
    ):
        raise InputError(f"{'depth' if shared is None else 'shared'} has no meaning beside {' and '.join(kinds)}")
    depth, size = checks.integer("depth", depth, 1, 100), 0 if hidden is None else checks.integer("hidden", hidden, 1)
    if masks is not None:
        return simnet.masked([None if mask == "full" else mask for mask in masks], **options)
    if modules is None and proportions is None:
        return simnet.nonmodular([size] * depth if layers is None else layers, **options)
    shared = checks.integer("shared", shared or 0)
    if proportions is not None:
        shares = np.cumsum([0, *(checks.number(f"proportions.{k}", v, 1e-9) for k, v in _table(proportions).items())])
        modules = dict(zip(proportions, np.diff(np.rint(shares / shares[-1] * max(size - shared, 0))).astype(int)))
    sizes = {name: checks.integer(f"modules.{name}", each) for name, each in _table(modules).items()}
    shared = size - sum(sizes.values()) if hidden else shared
    if shared < 0:
        raise Impossible(f"the modules have more than hidden = {hidden} units")
    if not shared and 0 in sizes.values():
        raise Impossible("a module has no units, and none are shared")
    return simnet.modular({name: [each] * depth for name, each in sizes.items()}, shared=shared, **options)


def curriculum(value: Any, folder: Path) -> curricula.Curriculum:
    if isinstance(value, list):
        phases = []
        for number, table in enumerate(value, 1):
            with within(f"phase {number}"):
                parts = {key: _parts(each) for key, each in _table(table).items() if key in ("freeze", "lesion")}
                if isinstance(log := table.get("order"), dict):
                    parts["order"] = _call(
                        curricula.read_order, log, "file", source=folder / str(_required(log, "file"))
                    )
                phases.append(_call(curricula.Phase, {**table, **parts, "learning": _table(table.get("learning", {}))}))
        return curricula.Curriculum(phases)
    kind = next((key for key in _table(value) if key in SHORTHANDS), None)
    if kind is None:
        raise checks.unknown("kind of curriculum", next(iter(value), ""), SHORTHANDS)
    return _call(SHORTHANDS[kind], value, kind, tasks=value[kind])


def _parts(tables: Any) -> list[curricula.Units | curricula.Connections]:
    listed = [_table(each) for each in (tables if isinstance(tables, list) else [tables])]
    return [_call(curricula.Connections if {"sources", "targets"} & set(t) else curricula.Units, t) for t in listed]


def rule(table: Any) -> simnet.Rule:
    """`init` may be a table, such as `{ normal = [0.001, 0.1], biases = 0 }`."""
    if isinstance(init := (table := _table(table)).get("init"), dict):
        kinds = [checks.one_of("key in init", key, [*INITIALISERS, "biases"]) for key in init if key != "biases"]
        if len(kinds) != 1:
            raise InputError("init needs either uniform or normal")
        sizes = init[kinds[0]] if isinstance(init[kinds[0]], list) else [init[kinds[0]]]
        table["init"] = INITIALISERS[kinds[0]](*sizes, biases=init.get("biases"))
    return simnet.rule(**table)


def search(table: Any, settings: dict[str, Any], folder: Path, **base: Any) -> evolve.Search:
    """A goal's tables are merged over the condition's `settings`."""
    goals = {}
    for name, goal in _table(_table(table).get("goals", {})).items():
        with within(f"goals.{name}"):
            own = {key: design.merged(settings.get(key), each) for key, each in _table(goal).items()}
            parts = {
                "env": environment(own["environment"], folder) if "environment" in own else None,
                "curriculum": curriculum(goal["curriculum"], folder) if "curriculum" in own else None,
                "rule": rule(own["learning"]) if "learning" in own else None,
            }
            goals[name] = _call(evolve.Goal, goal, "environment", "curriculum", "learning", **parts)
    genes = []
    for name, options in _table(_table(table).get("genes", {"allocation": {}})).items():
        with within(f"genes.{name}"):
            genes.append(_call(GENES[checks.one_of("kind of gene", name, GENES)], options))
    return _call(evolve.Search, table, "genes", "goals", genes=genes, goals=goals, **base)
