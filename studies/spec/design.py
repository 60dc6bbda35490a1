"""A study's design: its factors and sweeps, crossed into one plain table of settings per condition."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from curricula import InputError, checks
from simnet.diagnostics import NAMES
from simnet.model.measures import MEASURES

MAX_CONDITIONS = 100_000
SETTINGS = (
    "environment", "architecture", "curriculum", "learning", "evolution", "diagnostics",
    "replications", "seed", "record_every", "record_trials", "recorded", "engine", "measures", "items", "keep_networks",
)  # fmt: skip
NAMED = {
    "environments": ("environment", "environment"),
    "architectures": ("architecture", "architecture"),
    "curricula": ("curriculum", "curriculum"),
    "rules": ("rule", "learning"),
}
"""Tables of named levels, with the factor that each makes and the setting that its levels give."""

_NEVER_SWEPT = re.compile(
    r"environment\.(tasks|test)\..*|architecture\.masks|curriculum\.\d+\.(freeze|lesion)|diagnostics.*|measures"
    r"|evolution\.goals"
)
_LISTS = re.compile(
    r"environment\.(inputs|labels|numbers|tasks|attributes)|architecture\.(layers|experts|late_inputs\..*)|curriculum\.\d+\.(tasks|rehearse)"
    r"|curriculum\.\d+\.(frequencies|loss_weights|cues)"
    r"|learning\.init\.(uniform|normal)"
    r"|curriculum\.(simultaneous|interleaved|sequential|forgetting|blocked|epochs)|evolution\.genes\.learning\.(?!mutation).*"
    r"|evolution\.genes\.(wiring\.layers|loss\.among)"
)
"""Settings whose own value is a list. A list of lists sweeps them."""
_RESERVED = (
    *MEASURES,
    *NAMES,
    "condition",
    "replication",
    "task",
    "phase",
    "epoch",
    "status",
    "presentations",
    "at_chance",
    "generation",
    "world",
    "measure",
    "value",
    "n",
    "mean",
    "sd",
)

Path = tuple[str | int, ...]
Labels = dict[str, Any]


def merged(base: Any, changes: Any) -> Any:
    """Tables merge key by key. A table with numbered keys changes those entries of a list."""
    if isinstance(base, list) and isinstance(changes, dict) and changes and all(map(str.isdigit, changes)):
        for key, value in changes.items():
            base = replaced(base, (key,), merged(base[int(key)] if int(key) < len(base) else None, value))
        return base
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def replaced(tree: Any, path: Path, value: Any) -> Any:
    """A copy of nested tables and lists, with one value changed."""
    if not path:
        return value
    head, *rest = path
    if isinstance(tree, list):
        at = checks.integer(f"the index {head!r}", int(head) if str(head).isdigit() else head, 0, len(tree) - 1)
        return [*tree[:at], replaced(tree[at], tuple(rest), value), *tree[at + 1 :]]
    if not isinstance(tree, dict):
        raise InputError(f"{head!r} cannot be set inside the value {tree!r}")
    return tree | {head: replaced(tree.get(head, {}), tuple(rest), value)}


def conditions(document: dict[str, Any]) -> list[tuple[Labels, dict[str, Any]]]:
    """Each condition's factor values and settings. The first factor varies slowest."""
    base, factors = {key: document[key] for key in SETTINGS if key in document}, factors_of(document)
    _check_count(math.prod(map(len, factors.values())))
    result: list[tuple[Labels, dict[str, Any]]] = []
    cells = cells_of(document, factors)
    declared = [base, *(level for levels in factors.values() for level in levels.values())]
    unswept = {_name(path) for each in declared for path, _ in _sweeps(each, ())}
    for levels in itertools.product(*(levels.items() for levels in factors.values())):
        settings = base
        for _, changes in levels:
            settings = merged(settings, changes)
        for where, changes in cells:
            if all(name in where.get(factor, [name]) for factor, (name, _) in zip(factors, levels)):
                settings = merged(settings, changes)
        if checks.flag("leave_out in cells", settings.get("leave_out", False)):
            continue
        sweeps = dict(_sweeps(settings, ()))
        unswept -= set(map(_name, sweeps))
        _check_count(len(result) + math.prod(map(len, sweeps.values())))
        named = {factor: _level(name) for factor, (name, _) in zip(factors, levels)}
        columns = [_column(path, list(sweeps), list(factors)) for path in sweeps]
        for values in itertools.product(*sweeps.values()):
            chosen = settings
            for path, value in zip(sweeps, values):
                chosen = replaced(chosen, path, value)
            labels = zip(columns, map(_label, sweeps, sweeps.values(), values), sweeps.items())
            result.append((named | {name: label for name, label, each in labels if not _by_layer(*each)}, chosen))
    if not result:
        raise InputError("cells leave out every condition")
    if unswept:
        raise InputError(f"{min(unswept)} is swept, but every level of a factor has its own")
    return result


def overriders(document: dict[str, Any], path: Path) -> Iterator[str]:
    """The levels that have a value of their own for a setting, and so would undo a change to it."""
    named = {factor: key for key, (factor, _) in NAMED.items() if key in document}
    factors = factors_of(document)
    places = {
        f"{named[factor]}.{name}" if factor in named else f"factors.{factor}.{name}.{path[0]}": changes
        for factor, levels in factors.items()
        for name, changes in levels.items()
    }
    places |= {f"cells.{i}.{path[0]}": changes for i, (_, changes) in enumerate(cells_of(document, factors))}
    for place, changes in places.items():
        for key in path:
            changes = changes.get(key) if isinstance(changes, dict) else changes
        if changes is not None:
            yield place


def _check_count(count: int) -> None:
    if count > MAX_CONDITIONS:
        raise InputError(f"the factors and sweeps make {count:,} conditions or more; the limit is {MAX_CONDITIONS:,}")


def _table(field: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not value:
        raise InputError(f"{field} must be a table with at least one named entry")
    return value


def factors_of(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    factors = {
        factor: {name: {setting: level} for name, level in _table(key, document[key]).items()}
        for key, (factor, setting) in NAMED.items()
        if key in document
    }
    for factor, levels in (_table("factors", document["factors"]) if "factors" in document else {}).items():
        if factor in factors or factor in _RESERVED:
            raise InputError(f"factors.{factor}: that name is taken by another column")
        factors[factor] = _table(f"factors.{factor}", levels)
        for name, level in levels.items():
            if not isinstance(level, dict):
                raise InputError(f"factors.{factor}.{name} must be a table of settings")
            for key in level:
                checks.one_of(f"key in factors.{factor}.{name}", key, SETTINGS)
    return factors


def cells_of(document: dict[str, Any], factors: dict[str, Any]) -> list[tuple[dict[str, list[str]], dict[str, Any]]]:
    """Settings that hold `where` some levels of named factors meet."""
    cells, listed = [], document.get("cells", [])
    for cell in listed if isinstance(listed, list) else [listed]:
        where = {}
        for factor, given in _table("where in cells", _table("each of cells", cell).get("where")).items():
            known = factors[checks.one_of("named factor in cells", factor, factors)]
            where[factor] = [
                checks.one_of(factor, str(each), known) for each in (given if isinstance(given, list) else [given])
            ]
        cells.append(
            (
                where,
                {
                    checks.one_of("key in cells", key, (*SETTINGS, "leave_out")): cell[key]
                    for key in cell
                    if key != "where"
                },
            )
        )
    return cells


def _name(path: Path) -> str:
    return ".".join(map(str, path))


def _sweeps(node: Any, path: Path) -> Iterator[tuple[Path, list[Any]]]:
    name = _name(path)
    if _NEVER_SWEPT.fullmatch(name) or (path[-1:] == ("order",) and isinstance(node, list)):
        return
    if isinstance(node, dict) and {"from", "to"} <= set(node):
        yield path, _range(name, node)
    elif isinstance(node, dict) or (isinstance(node, list) and name == "curriculum"):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if key == "epochs" and isinstance(child, list) and {"simultaneous", "interleaved"} & set(node):
                yield (*path, key), child  # the other shorthands take one length per task
            else:
                yield from _sweeps(child, (*path, key))
    elif isinstance(node, list) and (not _LISTS.fullmatch(name) or (node and isinstance(node[0], list))):
        if not node or len(set(map(repr, node))) < len(node):
            raise InputError(f"{name} is swept, so it needs at least one value and no repeats")
        yield path, node


def _by_layer(path: Path, swept: list[Any]) -> bool:
    """Whether it is no sweep, but a value for each layer, which takes a list in a list."""
    return _name(path) in ("architecture.biases", "learning.rate") and len(swept) == 1 and isinstance(swept[0], list)


def _range(name: str, node: dict[str, Any]) -> list[Any]:
    for key in node:
        checks.one_of(f"key in {name}", key, ("from", "to", "steps", "log"))
    if "steps" not in node:
        first = checks.integer(f"{name}.from", node["from"])
        return list(range(first, checks.integer(f"{name}.to", node["to"], first, first + MAX_CONDITIONS) + 1))
    ends = [checks.number(f"{name}.{key}", node[key], 1e-300 if node.get("log") else 0) for key in ("from", "to")]
    steps = checks.integer(f"{name}.steps", node["steps"], 1, MAX_CONDITIONS)
    spaced = np.geomspace(ends[0], ends[1], steps) if node.get("log") else np.linspace(ends[0], ends[1], steps)
    values = [float(f"{value:.6g}") for value in spaced]
    return [int(value) for value in values] if all(value.is_integer() for value in values) else values


def _column(path: Path, swept: list[Path], factors: list[str]) -> str:
    """A swept setting goes by its own key, unless that would be ambiguous."""
    key = str(path[-1])
    if path[:2] in (("architecture", "modules"), ("architecture", "proportions")) and len(path) == 3:
        return f"module_{key}"
    if path[0] == "curriculum" and path[2:3] == ("tasks",) and len(path) == 4:
        key = f"share_{key}"
    if key not in ("epochs", *_RESERVED, *factors) and sum(other[-1] == key for other in swept) == 1:
        return key
    return f"phase{path[1] + 1}_{key}" if len(path) > 1 and isinstance(path[1], int) else "_".join(map(str, path))


def _level(name: str) -> str | int:
    return int(name) if re.fullmatch(r"0|[1-9]\d{0,14}", name) else name


def _label(path: Path, swept: list[Any], value: Any) -> Any:
    if path[0] == "environment" and path[-1] in ("file", "test") and isinstance(value, str):
        name = PurePath(value).name
        unique = sum(PurePath(str(each)).name == name for each in swept) == 1
        return name if unique else f"{name} ({swept.index(value) + 1})"
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" for key, each in value.items())
    return " ".join(map(str, value)) if isinstance(value, list) else value
