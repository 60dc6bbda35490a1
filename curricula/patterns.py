"""From pattern tables to an environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.environment import Environment
from curricula.sheets import HOLES, MISSING, Sheet, canonical, fold, read_sheet

MAX_LABELS = 2_000


@dataclass
class _Task:
    columns: tuple[str, ...]
    source: Any
    rows: Mapping[str, Any]
    outputs: str | None
    test: Any


def read_patterns(
    source: Any = None,
    *,
    inputs: str | Sequence[str],
    tasks: Mapping[str, Any],
    labels: str | Sequence[str] = (),
    numbers: str | Sequence[str] = (),
    test: Any = None,
) -> Environment:
    """Read CSV, TSV, an emergent table, `.npz` or a DataFrame.

    `inputs`, and each entry of `tasks`, give columns by name, by emergent layer or by a pattern such as `"in*"`.
    A task may instead be a mapping with `columns` and any of `file` (its own table), `rows` (such as
    `{"list": "AB"}`), `test` and `outputs` (a response group). Tasks on the same columns share their outputs.
    A column of words, named in full, becomes one-hot. A task of one column of codes 1, 2, 3... must be named in
    `labels`, to be one-hot too, or in `numbers`, to be a quantity.
    `test` is a table of held-out patterns, or picks their rows, as in `{"split": "test"}`.
    """
    inputs = checks.names("inputs", inputs)
    if not isinstance(tasks, Mapping) or not tasks or not inputs:
        raise InputError("inputs must name columns, and tasks must map at least one task to its columns")
    specs = {name: _task(name, spec, source, test) for name, spec in tasks.items()}
    if len({spec.test is None for spec in specs.values()}) > 1:
        raise InputError("test must be given for every task, or for none")
    tables = _Tables(inputs, specs, labels, numbers)
    for name, spec in specs.items():
        sheet, split = tables.sheet(spec.source), spec.test if isinstance(spec.test, Mapping) else {}
        held = _pick(sheet, split) if split else np.zeros(len(sheet.lines), bool)
        tables.assign(name, False, sheet, _pick(sheet, spec.rows) & ~held)
        if split:
            tables.assign(name, True, sheet, _pick(sheet, spec.rows) & held)
        elif spec.test is not None:
            tables.assign(name, True, tables.sheet(spec.test), _pick(tables.sheet(spec.test), spec.rows, every=False))
    return tables.environment()


def _task(name: str, spec: Any, source: Any, test: Any) -> _Task:
    spec = spec if isinstance(spec, Mapping) else {"columns": spec}
    for key in spec:
        checks.one_of(f"key of task {name!r}", key, ("columns", "file", "rows", "test", "outputs"))
    columns = checks.names(f"the columns of task {name!r}", spec.get("columns") or None)
    if spec.get("file", source) is None:
        raise InputError(f"task {name!r} has no file to read")
    if not isinstance(spec.get("rows", {}), Mapping):
        raise InputError(f"rows of task {name!r} must map a column to the values to keep")
    return _Task(columns, spec.get("file", source), spec.get("rows", {}), spec.get("outputs"), spec.get("test", test))


def _pick(sheet: Sheet, wanted: Mapping[str, Any], every: bool = True) -> np.ndarray:
    """The rows with these values. With `every`, a value that no row has is taken for a slip."""
    keep = np.ones(len(sheet.lines), bool)
    for name, values in wanted.items():
        column = sheet.select([name])[0]
        cells = _labels(sheet, column, np.arange(len(keep)))
        values = [canonical(each) for each in (values if isinstance(values, list | tuple) else [values])]
        for value in values if every else ():
            checks.one_of(f"value in column {name!r} of {sheet.source}", value, dict.fromkeys(cells))
        keep &= np.isin(cells, values)
    return keep


def _labels(sheet: Sheet, column: int, rows: np.ndarray) -> list[str]:
    cells = sheet.text(column, rows)
    for row, cell in zip(rows, cells):
        if cell in HOLES:
            raise sheet.fault(row, column, MISSING)
    known = set(cells)
    for label in sorted(known):
        if label.rstrip(".,;") in known - {label}:
            raise sheet.fault(rows[cells.index(label)], column, f"holds {label!r}: is it {label.rstrip('.,;')!r}?")
    return cells


def _counts_up(values: list[float]) -> bool:
    return values[0] in (0, 1) and values == [values[0] + i for i in range(len(values))]


class _Tables:
    """All the tables of one environment, stacked, so that a label gets the same unit in each."""

    def __init__(self, inputs: tuple[str, ...], specs: dict[str, _Task], labels: Any, numbers: Any) -> None:
        self.inputs, self.specs = inputs, specs
        self.labels = {fold(name) for name in checks.names("labels", labels)}
        self.numbers = {fold(name) for name in checks.names("numbers", numbers)}
        self.sheets: dict[Any, Sheet] = {}
        self.rows: dict[tuple[bool, int], tuple[Sheet, dict[str, np.ndarray]]] = {}

    def sheet(self, source: Any) -> Sheet:
        key = id(source) if hasattr(source, "columns") else str(source)
        if key not in self.sheets:
            expected = [*self.inputs, *(column for spec in self.specs.values() for column in spec.columns)]
            self.sheets[key] = read_sheet(source, expected)
        return self.sheets[key]

    def assign(self, task: str, held_out: bool, sheet: Sheet, rows: np.ndarray) -> None:
        if not rows.any():
            raise InputError(f"{sheet.source}: no {'held-out' if held_out else 'training'} row fits task {task!r}")
        both = set(sheet.select(self.inputs)) & set(sheet.select(self.specs[task].columns))
        if both and any("*" in pattern for pattern in self.inputs) and self.specs[task].columns != self.inputs:
            raise InputError(f"{sheet.source}: inputs also matches {sheet.names[min(both)]!r}, a target of {task!r}")
        self.rows.setdefault((held_out, id(sheet)), (sheet, {}))[1][task] = rows

    def environment(self) -> Environment:
        blocks = [
            (held, sheet, tasks, np.any(list(tasks.values()), 0)) for (held, _), (sheet, tasks) in self.rows.items()
        ]
        for name in sorted(self.labels | self.numbers):
            checks.one_of("column in labels or numbers", name, [fold(n) for s in self.sheets.values() for n in s.names])
        held_out = np.concatenate([np.full(used.sum(), held) for held, _, _, used in blocks])
        encoded, input_names = self._encode([(sheet, self.inputs, used) for _, sheet, _, used in blocks], qualify=True)
        inputs = np.vstack(encoded)
        items = {
            name: np.concatenate([tasks.get(name, used & False)[used] for _, _, tasks, used in blocks])
            for name in self.specs
        }
        outputs, targets, labels = self._groups(items, held_out), {}, {}
        for group in dict.fromkeys(outputs.values()):
            members = [
                (n, sheet, t[n]) for n in self.specs if outputs[n] == group for _, sheet, t, _ in blocks if n in t
            ]
            encoded, units = self._encode([(sheet, self.specs[name].columns, rows) for name, sheet, rows in members])
            values = np.unique(np.vstack(encoded)).tolist()
            if len(units) == 1 and units[0] not in self.numbers and len(values) > 2 and _counts_up(values):
                cause = f"holds {values[0]:g} to {values[-1]:g}, which may be categories or quantities"
                raise InputError(f"{members[0][1].source}: column {units[0]!r} {cause}: name it in labels or numbers")
            for name in dict.fromkeys(name for name, _, _ in members):
                labels[name] = units
                targets[name] = np.zeros((len(inputs), encoded[0].shape[1]))
                targets[name][items[name]] = np.vstack([e for e, member in zip(encoded, members) if member[0] == name])

        def build(rows: np.ndarray, test: Environment | None) -> Environment:
            chosen = {name: targets[name][rows] for name in self.specs}
            masks = {name: mask[rows] for name, mask in items.items()}
            env = Environment(inputs[rows], chosen, items=masks, outputs=outputs, test=test)
            env.labels, env.input_names = labels, input_names
            return env

        return build(~held_out, build(held_out, None) if held_out.any() else None)

    def _groups(self, items: dict[str, np.ndarray], held_out: np.ndarray) -> dict[str, str]:
        """A task shares the outputs of an earlier one with the same columns and other training patterns."""
        columns = {}
        for name, spec in self.specs.items():
            sheet = self.sheet(spec.source)
            columns[name] = {fold(sheet.names[i]) for i in sheet.select(spec.columns)}
        outputs: dict[str, str] = {}
        for name, spec in self.specs.items():
            twins = [
                t for t in outputs if columns[t] == columns[name] and not (items[t] & items[name] & ~held_out).any()
            ]
            outputs[name] = spec.outputs or (outputs[twins[0]] if twins else name)
            if clash := [t for t in twins if outputs[t] == outputs[name] and (items[t] & items[name]).any()]:
                raise InputError(f"tasks {clash[0]!r} and {name!r} share outputs, so each needs its own test or rows")
        return outputs

    def _encode(
        self, parts: list[tuple[Sheet, tuple[str, ...], np.ndarray]], qualify: bool = False
    ) -> tuple[list[np.ndarray], tuple[str, ...]]:
        """The same columns of several tables as numbers, and the column or label that each unit stands for."""
        first, patterns, _ = parts[0]
        names = [fold(first.names[i]) for i in first.select(patterns)]
        located = []
        for sheet, wanted, mask in parts:
            found = {fold(sheet.names[i]): i for i in sheet.select(wanted)}
            same = set(found) == set(names)
            if len(found) != len(names) or (wanted == patterns and not same):
                raise InputError(f"{sheet.source}: {', '.join(wanted)} gives other columns than in {first.source}")
            located.append((sheet, [found[n] for n in (names if same else found)], np.flatnonzero(mask)))
        columns, units = [], []
        for i, name in enumerate(names):
            cells = [(sheet, indices[i], rows) for sheet, indices, rows in located]
            named = len(names) == 1 or name in map(fold, patterns)
            if name in self.labels or (named and all(sheet.holds_words(at, rows) for sheet, at, rows in cells)):
                words = [_labels(*each) for each in cells]
                known = np.unique(np.concatenate(words))
                if len(known) > MAX_LABELS:
                    raise InputError(f"{first.source}: column {name!r} has over {MAX_LABELS:,} different labels")
                columns.append([np.array(each)[:, None] == known for each in words])
                units += [f"{name}={label}" if qualify else label for label in known.tolist()]
            else:
                columns.append([sheet.numbers(at, rows)[:, None] for sheet, at, rows in cells])
                units.append(name)
        return [np.hstack(each) for each in zip(*columns)], tuple(units)
