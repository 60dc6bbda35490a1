"""From a log of trials to an order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.files.formats import read_sheet
from curricula.orders import Trial, trials_of


def read_order(
    source: Any, *, item: str = "item", task: str | None = None, rows: Mapping[str, Any] | None = None, first: int = 0
) -> tuple[Trial, ...]:
    """The trials of a log, for a phase's `order`. It may be any file that `read_patterns` reads, or a DataFrame.

    The column `item` has each pattern's `name`, or its row, counted from `first`. The column `task` says what was
    taught, and by default is the one named so, if there is one. `rows` picks trials, as in `{"participant": 7}`.

    >>> import pandas as pd
    >>> read_order(pd.DataFrame({"task": ["what", "where"], "item": [3, 1]}), first=1)
    (('what', 2), ('where', 0))
    """
    if not isinstance(rows := rows or {}, Mapping):
        raise InputError(f"rows must map a column to the values to keep, not {rows!r}")
    sheet = read_sheet(source, [item, *([task] if task else []), *rows], [task or "task", *rows])
    kept, task = sheet.pick(rows), task or ("task" if "task" in sheet.names else None)
    if not kept.any():
        raise InputError(f"{sheet.source}: no row has all of {dict(rows)}")

    if sheet.words(sheet.column(item), kept):
        items = sheet.labels(sheet.column(item), kept, True, {}).tolist()
    else:
        numbers = sheet.numbers(sheet.column(item), kept, False) - checks.integer("first", first)
        for at in np.flatnonzero((numbers % 1 != 0) | (numbers < 0))[:1]:
            place = f"row {sheet.table.index[kept][at]}, column {item!r}"
            raise InputError(f"{sheet.source}: {place} must be a whole number of at least {first}")
        items = numbers.astype(int).tolist()
    tasks = sheet.labels(sheet.column(task), kept, True, {}).tolist() if task else [None] * len(items)
    return trials_of(sheet.source, list(zip(tasks, items)))
