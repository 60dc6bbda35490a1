"""A table's columns, found by name and read as numbers or as labels."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from curricula import checks
from curricula.checks import InputError

POSITIONS = re.compile(r"(\d+)(?:-(\d+))?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)( ?%)?")
_QUANTITY = re.compile(r"[-+−$€£¥ ]*[.,]?\d[\d.,' ]*(e[+-]?\d+)?([%$€£¥°]|[kmc]?[gms]|k?hz| [^\d ]{1,6})?")
_PADDED = re.compile(r"0\d.*|\d+[.,]\d*[1-9]0+")
_HOLE = re.compile(r"|\?|#?n/a|<(na|missing|undefined)>|#[a-z/0]+[!?]")
_HOLE_OR_WORD = ("na", "nan", "null", ".")
_TRUTH = {"true": 1.0, "false": 0.0}


def written(cell: Any) -> str:
    """A cell's text, without padding."""
    text = f"{cell:.15g}" if isinstance(cell, float) else cell.decode() if isinstance(cell, bytes) else str(cell)
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(cell: Any) -> str:
    """The form in which names, and words that are not declared as labels, are compared."""
    return unicodedata.normalize("NFKC", written(cell)).casefold()


def bare(name: Any) -> str:
    """A column's folded name, without the mark that NumPy, MATLAB or emergent put before it."""
    return re.sub(r"^([#%$]+|//) ?(?=\w)", "", fold(name))


def number(cell: Any) -> float:
    """What a cell says, or NaN."""
    match = _NUMBER.fullmatch(text := fold(cell).replace("\N{MINUS SIGN}", "-").replace(",", "."))
    return float(match[1]) / (100 if match[2] else 1) if match else _TRUTH.get(text, np.nan)


def matches(pattern: str, names: Sequence[str]) -> list[int]:
    """Which of a table's `bare` names a name, a layer or array, a `*` pattern or a range of numbers stands for."""
    pattern = bare(pattern)
    found = [i for i, name in enumerate(names) if name == pattern or name.startswith(pattern + "[")]
    if not found and (ends := POSITIONS.fullmatch(pattern)):
        numbers = names if "".join(names).isdigit() else [str(i + 1) for i in range(len(names))]
        first, last = ends[1], ends[2] or ends[1]
        return list(range(numbers.index(first), numbers.index(last) + 1)) if {first, last} <= {*numbers} else []
    return found or [i for i, name in enumerate(names) if name and fnmatch.fnmatchcase(name, pattern)]


class Sheet:
    """A table whose index gives each row's number in its file. `rows` are always a boolean mask."""

    def __init__(self, source: str, table: pd.DataFrame, decimal: str = ".") -> None:
        self.source, self.table, self.decimal = source, table, decimal
        self.names = [bare(name) for name in table.columns]
        repeats = table
        for at, name in enumerate(self.names):
            if name and len(repeats):
                cells = repeats.iloc[:, at]
                texts = [] if cells.dtype.kind in "biuf" else cells.unique()
                repeats = repeats[cells.isin([text for text in texts if bare(text) == name])]
        if len(repeats) and not "".join(self.names).isdigit():
            raise InputError(f"{source}: row {repeats.index[0]} repeats the header: delete it, or rename a column")

    def select(self, wanted: Sequence[str]) -> dict[str, int]:
        """The names and places of the columns that are `wanted`."""
        found: dict[str, int] = {}
        for pattern in wanted:
            if not (places := matches(pattern, self.names)) and "".join(self.names).isdigit():
                advice = f'give columns by number, such as "{min(filter(None, self.names))}-{self.names[-1]}"'
                raise InputError(f"{self.source} has no header that names a column {pattern!r}: {advice}")
            if not places:
                raise InputError(f"{self.source}: {checks.unknown('column', pattern, filter(None, self.table))}")
            if twice := [i for i in places if found.setdefault(self.names[i], i) != i]:
                raise InputError(f"{self.source}: two columns are named {self.names[twice[0]]!r}")
        return found

    def column(self, name: str) -> int:
        """The place of the first column that a name selects."""
        return next(iter(self.select([name]).values()))

    def pick(self, wanted: Mapping[str, Any], labels: Collection[str] = (), every: bool = True) -> np.ndarray:
        """The rows with these values. With `every`, a value that no row has is taken for a slip.

        The columns in `labels` are matched as they stand.
        """
        everything = np.ones(len(self.table), bool)
        keep = everything.copy()
        for given, values in wanted.items():
            column = self.column(given)
            exact = self.names[column] in labels
            cells, codes = np.unique(self.labels(column, everything, exact, {}), return_inverse=True)
            values = list(map(written, values if isinstance(values, list | tuple) else [values]))
            hits = np.array(
                [[c == v or (not exact and (c == fold(v) or number(c) == number(v))) for c in cells] for v in values]
            )
            if every and not hits.any(1).all():
                raise checks.unknown(f"value in column {given!r} of {self.source}", values[hits.any(1).argmin()], cells)
            keep &= np.take(hits.any(0), codes)
        return keep

    def _read(self, column: int, rows: np.ndarray, fault: Callable[[str], str], value: Callable[[str], Any]) -> Any:
        """Each row's `value`, unless its cell is a hole or has a `fault`."""
        codes, distinct = pd.factorize(self.table.iloc[:, column][rows], use_na_sentinel=False)
        cells = ["" if pd.isna(cell) else written(cell) for cell in distinct]
        for code, cell in enumerate(cells):
            if (hole := _HOLE.fullmatch(fold(cell))) or (cause := fault(cell)):
                place = f"row {self.table.index[rows][codes == code][0]}, column {self.table.columns[column]!r}"
                cause = "is empty, or marks a missing value" if hole else f"holds {cell!r}, {cause}"
                raise InputError(f"{self.source}: {place} {cause}")
        return np.array(list(map(value, cells)))[codes]

    def words(self, column: int, rows: np.ndarray) -> list[str]:
        """The column's different words, unless its quantities outnumber them. Holes and truth values are neither."""
        values = self.table.iloc[:, column][rows]
        cells = [] if values.dtype.kind in "biuf" else map(written, values.dropna().unique())
        known = [cell for cell in cells if fold(cell) not in (*_TRUTH, *_HOLE_OR_WORD) and not _HOLE.fullmatch(cell)]
        words = [cell for cell in known if not _QUANTITY.fullmatch(fold(cell))]
        return words if 2 * len(words) >= len(known) else []

    def labels(self, column: int, rows: np.ndarray, declared: bool, seen: dict[str, str]) -> np.ndarray:
        """Each row's label: as it stands if `declared`, and otherwise folded. `seen` gathers those spellings."""
        words = self.words(column, rows)
        cases = {(word.islower(), word.isupper()) for word in (*words, *["."] * bool(words)) if declared}

        def fault(cell: str) -> str:
            if fold(cell) in _HOLE_OR_WORD and (cell.islower(), cell.isupper()) not in cases:
                return "which may be a missing value. A word is kept in a column named in labels, if it is cased alike"
            if words and not declared and _NUMBER.fullmatch(cell):
                return "a number among words. If it is a label too, name the column in labels"
            other = cell if declared else seen.setdefault(fold(cell).rstrip(".,;") or cell, cell)
            return f"and elsewhere {other!r}: spell them alike, or name it in labels to keep both" * (other != cell)

        return self._read(column, rows, fault, str if declared else fold)

    def numbers(self, column: int, rows: np.ndarray, declared: bool) -> np.ndarray:
        """Each row's value. Unless the column is `declared` as numbers, 01 beside 1 could be two codes."""
        cells, seen = self.table.iloc[:, column], dict[float, str]()
        if cells.dtype.kind in "biuf" and (abs(values := cells.to_numpy(float, na_value=np.nan)[rows]) < 3e38).all():
            return values

        def fault(cell: str) -> str:
            if GROUPED.fullmatch(cell) and cell[-4] != self.decimal:
                return "whose mark could be decimal or for thousands: save numbers without grouping"
            if not abs(value := number(cell)) < 3e38:
                return "which is not a plain number. If the column holds classes, name it in labels"
            other = cell if declared else seen.setdefault(value, cell)
            padded = other != cell and any(map(_PADDED.fullmatch, (cell, other)))
            return f"and elsewhere {other!r}, which may be two codes: name it in labels or numbers" * padded

        return self._read(column, rows, fault, number)
