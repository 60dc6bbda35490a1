"""From pattern tables to an environment."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from curricula import checks, coding
from curricula.checks import InputError
from curricula.environments.environment import Environment
from curricula.files.formats import read_sheet
from curricula.files.sheets import Sheet, bare

_INDEX = re.compile(r"index|level_\d|unnamed: \d+|id|x|rownames|row")
Block = tuple[Sheet, tuple[str, ...], np.ndarray, bool]
"""A table, the columns and the rows to take from it, and whether they are held out."""


def read_patterns(
    source: Any = None,
    *,
    inputs: str | int | Sequence[str | int],
    tasks: Mapping[str, Any],
    labels: str | int | Sequence[str | int] = (),
    numbers: str | int | Sequence[str | int] = (),
    test: Any = None,
    attributes: str | Sequence[str] = (),
) -> Environment:
    """Read a text table, a spreadsheet, `.npy`, `.npz`, `.mat` or a DataFrame.

    `inputs`, and each entry of `tasks`, give columns by name, by emergent layer, by a pattern such as `"in*"`, or by
    number from 1, as in `"1-4"`. A task may instead be a mapping with `columns` and any of `file` (its own table),
    `rows` (such as `{"list": "AB"}`), `test` and `outputs` (a response group). Tasks on the same columns share their
    outputs. A column of words, named in full, becomes one-hot. So does one in `labels`, whose text is kept as it
    stands. A task of one column of codes must be in `labels` or in `numbers`.
    `test` is a table of held-out patterns, or picks their rows, as in `{"split": "test"}`.
    `attributes` are further columns, such as `name` or a frequency, that the networks never see.

    >>> table = pd.DataFrame({"in1": [0, 1], "in2": [1, 0], "animal": ["cat", "dog"]})  # or a file's name
    >>> curricula.read_patterns(table, inputs="in*", tasks={"name": "animal"})
    Environment(2 patterns, 2 inputs, tasks ['name'])
    """
    if not isinstance(tasks, Mapping) or not tasks or not (columns := _columns("inputs", inputs)):
        raise InputError("inputs must name columns, and tasks must map at least one task to its columns")
    specs = {name: _task(name, spec, source, test) for name, spec in tasks.items()}
    if len({spec["test"] is None for spec in specs.values()}) > 1:
        raise InputError("test must be given for every task, or for none")
    tables = _Tables(columns, specs, _columns("labels", labels), _columns("numbers", numbers))
    return tables.environment(checks.names("attributes", attributes))


def _columns(field: str, value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple | range) else [value] if isinstance(value, int) else None
    return checks.names(field, [str(each) if isinstance(each, int) else each for each in listed] if listed else value)


def _task(name: str, given: Any, source: Any, test: Any) -> dict[str, Any]:
    spec = {"columns": None, "file": source, "rows": {}, "test": test, "outputs": None}
    for key, value in (given if isinstance(given, Mapping) else {"columns": given}).items():
        spec[checks.one_of(f"key of task {name!r}", key, spec)] = value
    if spec["file"] is None or not spec["columns"] or not isinstance(spec["rows"], Mapping):
        raise InputError(f"task {name!r} needs a file and columns, and its rows must map a column to values to keep")
    return spec | {"columns": _columns(f"the columns of task {name!r}", spec["columns"])}


def _attribute(name: str, sheet: Sheet, rows: np.ndarray) -> np.ndarray:
    column = sheet.column(name)
    return sheet.labels(column, rows, True, {}) if sheet.words(column, rows) else sheet.numbers(column, rows, True)


class _Tables:
    """All the tables of one environment, stacked, so that a label gets the same unit in each."""

    def __init__(self, inputs: tuple[str, ...], specs: dict[str, dict[str, Any]], labels: Any, numbers: Any) -> None:
        self.inputs, self.specs, self.declared = inputs, specs, [*labels, *numbers]
        self.sheets: dict[Any, Sheet] = {}
        self.rows: dict[tuple[bool, Sheet], dict[str, np.ndarray]] = defaultdict(dict)
        self.labels, self.numbers = self._declared(labels), self._declared(numbers)
        for name, spec in specs.items():
            sheet, test = self._sheet(spec["file"]), spec["test"]
            own, held = (
                sheet.pick(spec["rows"], self.labels),
                isinstance(test, Mapping) and sheet.pick(test, self.labels),
            )
            self._assign(name, False, sheet, own > held)
            if isinstance(test, Mapping):
                self._assign(name, True, sheet, own & held)
            elif test is not None:
                self._assign(
                    name, True, self._sheet(test), self._sheet(test).pick(spec["rows"], self.labels, every=False)
                )

    def _sheet(self, source: Any) -> Sheet:
        if (key := id(source) if hasattr(source, "columns") else str(source)) not in self.sheets:
            wanted = [*(column for spec in self.specs.values() for column in spec["columns"]), *self.inputs]
            picking = [spec[key] for spec in self.specs.values() for key in ("rows", "test")]
            as_text = [*self.declared, *(name for each in picking if isinstance(each, Mapping) for name in each)]
            self.sheets[key] = read_sheet(source, list(dict.fromkeys(wanted)), as_text)
        return self.sheets[key]

    def _declared(self, columns: Sequence[str]) -> set[str]:
        """Their names, each from the first table that has it."""
        sheets = [self._sheet(spec["file"]) for spec in self.specs.values()]
        return {name for c in columns for name in max(sheets, key=lambda s: bare(c) in s.names).select([c])}

    def _assign(self, task: str, held_out: bool, sheet: Sheet, rows: np.ndarray) -> None:
        if not rows.any():
            raise InputError(f"{sheet.source}: no {'held-out' if held_out else 'training'} row fits task {task!r}")
        targets = {} if self.specs[task]["columns"] == self.inputs else sheet.select(self.specs[task]["columns"])
        for name, column in sheet.select([each for each in self.inputs if {"*", "?"} & {*each}]).items():
            cells = sheet.table.iloc[:, column] if _INDEX.fullmatch(name) else None
            if name in targets or (
                cells is not None and cells.dtype.kind in "iu" and (name == "index" or cells.is_unique)
            ):
                what = f"a target of {task!r}" if name in targets else "which looks like row numbers"
                raise InputError(f"{sheet.source}: inputs also matches {name!r}, {what}: narrow the pattern")
        self.rows[held_out, sheet][task] = rows

    def environment(self, attributes: Sequence[str]) -> Environment:
        used = {place: np.any(list(tasks.values()), 0) for place, tasks in self.rows.items()}
        held_out = np.concatenate([np.full(rows.sum(), held) for (held, _), rows in used.items()])
        inputs, input_names = self._encode([(sheet, self.inputs, rows, held) for (held, sheet), rows in used.items()])
        items = {n: np.concatenate([self.rows[p].get(n, u & False)[u] for p, u in used.items()]) for n in self.specs}
        outputs, targets, labels = self._groups(items, held_out), {}, {}
        for group in dict.fromkeys(outputs.values()):
            members = [name for name in self.specs if outputs[name] == group]
            own = [(name, *place) for name in members for place in self.rows if name in self.rows[place]]
            blocks = [(sheet, self.specs[n]["columns"], self.rows[held, sheet][n], held) for n, held, sheet in own]
            values, units = self._encode(blocks, targets=True)
            for name, part in zip(members, np.split(values, np.cumsum([items[name].sum() for name in members]))):
                labels[name], targets[name] = units, np.zeros((len(inputs), len(units)), np.float32)
                targets[name][items[name]] = part

        trained = [(sheet, rows) for (held, sheet), rows in used.items() if not held]
        known = {name: np.concatenate([_attribute(name, *each) for each in trained]) for name in attributes}

        def build(rows: Any, test: Environment | None, attributes: dict[str, np.ndarray]) -> Environment:
            chosen, masks = ({name: each[name][rows] for name in self.specs} for each in (targets, items))
            env = Environment(inputs[rows], chosen, items=masks, outputs=outputs, test=test, attributes=attributes)
            env.labels, env.input_names = labels, input_names
            return env

        return build(~held_out, build(held_out, None, {}), known) if held_out.any() else build(slice(None), None, known)

    def _groups(self, items: dict[str, np.ndarray], held_out: np.ndarray) -> dict[str, str]:
        """A task shares the outputs of an earlier one with the same columns and other training patterns."""
        columns = {name: self._sheet(spec["file"]).select(spec["columns"]).keys() for name, spec in self.specs.items()}
        outputs: dict[str, str] = {}
        for name, spec in self.specs.items():
            twins = [
                t for t in outputs if columns[t] == columns[name] and not (items[t] & items[name] > held_out).any()
            ]
            outputs[name] = spec["outputs"] or (outputs[twins[0]] if twins else name)
            if clash := [t for t in twins if outputs[t] == outputs[name] and (items[t] & items[name]).any()]:
                raise InputError(f"tasks {clash[0]!r} and {name!r} share outputs, so each needs its own test or rows")
        return outputs

    def _encode(self, blocks: list[Block], targets: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
        """The same columns of several tables as one table of numbers, and what each unit stands for."""
        (first, patterns, *_), found = blocks[0], [sheet.select(wanted) for sheet, wanted, *_ in blocks]
        for (sheet, wanted, *_), own in zip(blocks, found):
            if len(own) != len(found[0]) or (wanted == patterns and own.keys() != found[0].keys()):
                raise InputError(f"{sheet.source}: {', '.join(wanted)} gives other columns than in {first.source}")
        places = [[own[name] for name in (found[0] if own.keys() == found[0].keys() else own)] for own in found]
        named = found[0] if len(found[0]) == 1 else first.select([each for each in patterns if "*" not in each])
        trained = np.concatenate([np.full(rows.sum(), not held) for _, _, rows, held in blocks])
        columns, units = [], list[str]()
        for name, at in zip(found[0], zip(*places)):
            cells, place = [(block[0], i, block[2]) for block, i in zip(blocks, at)], f"{first.source}: column {name!r}"
            declared, seen = name in self.labels or first.table.iloc[:, at[0]].dtype == "category", dict[str, str]()
            if declared or (name in named and name not in self.numbers and first.words(*cells[0][1:])):
                words = np.concatenate([sheet.labels(i, rows, declared, seen) for sheet, i, rows in cells])
                known, codes = np.unique(words, return_inverse=True)
                if (targets or not declared) and (unseen := np.setdiff1d(known, words[trained]).tolist()):
                    raise InputError(f"{place} has {unseen[0]!r} in held-out rows only, so its unit could not learn")
                columns.append(coding.one_hot(place, codes, known.tolist(), len(units)))
                units += [label if targets else f"{name}={label}" for label in known.tolist()]
                continue
            values = np.concatenate([sheet.numbers(i, rows, name in self.numbers) for sheet, i, rows in cells])
            if targets and len(found[0]) == 1 and name not in self.numbers and coding.may_be_codes(values):
                cause = f"holds {values.min():g} to {values.max():g}, which may be classes or quantities"
                raise InputError(f"{place} {cause}: name it in labels or numbers")
            columns.append(values.astype(np.float32)[:, None])
            units.append(name)
        return np.vstack([each.T for each in columns], dtype=np.float32).T, tuple(units)
