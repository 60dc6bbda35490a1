"""Tables as people save them, read into columns of cells."""

import csv
import fnmatch
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from curricula import checks
from curricula.checks import InputError

MAX_BYTES = 256 * 2**20
_EMERGENT = re.compile(r"[%#|](?P<layer>[^\[<]+)(?:\[\d+:(?P<index>[\d,]+)\])?(?:<.*>)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TRUTH = {"true": 1.0, "false": 0.0}
MISSING = "is empty, or marks a missing value"
HOLES = {"", "nan", "na", "n/a", "#n/a", "<na>", "null"}


def fold(text: Any) -> str:
    """The form in which names and labels are compared."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).split()).casefold()


def canonical(cell: Any) -> str:
    """A cell as a label, so that 1, 1.0 and TRUE are one value."""
    number = _parse(fold(cell))
    return fold(cell) if number is None else f"{number:.15g}"


@dataclass
class Sheet:
    """Named columns. A column is an array of numbers, or of folded text."""

    source: str
    names: list[str]
    columns: list[np.ndarray]
    lines: Sequence[int]
    separator: str = ","
    _marks: set[str] = field(default_factory=set)

    def select(self, wanted: Sequence[str]) -> list[int]:
        """The columns that these names, layer names or `*` patterns stand for."""
        found: list[int] = []
        for pattern in wanted:
            if not (matched := _matches(pattern, self.names)):
                raise InputError(f"{self.source}: {checks.unknown('column', pattern, filter(None, self.names))}")
            found += [i for i in matched if i not in found]
        folded = [fold(self.names[i]) for i in found]
        if len(set(folded)) < len(folded):
            twice = next(name for name in folded if folded.count(name) > 1)
            raise InputError(f"{self.source}: two columns are named {twice!r}")
        return found

    def fault(self, row: int, column: int, cause: str) -> InputError:
        return InputError(f"{self.source}: row {self.lines[row]}, column {self.names[column]!r} {cause}")

    def text(self, column: int, rows: np.ndarray) -> list[str]:
        cells = self.columns[column][rows].tolist()
        forms = {cell: canonical(cell) for cell in set(cells) if cell == cell}
        return [forms.get(cell, "nan") for cell in cells]

    def holds_words(self, column: int, rows: np.ndarray) -> bool:
        """Whether no cell of the column is a number."""
        cells = self.columns[column]
        return cells.dtype == object and all(_parse(cell.replace(",", ".")) is None for cell in set(cells[rows]))

    def numbers(self, column: int, rows: np.ndarray) -> np.ndarray:
        cells = self.columns[column][rows]
        values = cells
        if cells.dtype == object:
            parsed = {cell: self._number(cell) for cell in set(cells)}
            values = np.array([parsed[cell] for cell in cells], float)
        if (bad := ~(np.abs(values) <= np.finfo(np.float32).max)).any():
            cell = str(cells[bad][0])
            cause = MISSING if cell in HOLES else f"holds {cell!r}, which is not a usable number"
            if _GROUPED.fullmatch(cell):
                cause = f"holds {cell!r}, whose mark could be decimal or for thousands: save numbers without grouping"
            raise self.fault(rows[bad][0], column, cause)
        return values

    def _number(self, cell: str) -> float | None:
        if _GROUPED.fullmatch(cell):  # 1,234 or 1.234: only the separator or other cells can say which is meant
            usual = {",": {"."}, ";": {","}}.get(self.separator, {"."})
            if cell[-4] not in (self._decimal_marks() or usual):
                return None
        return _parse(cell.replace(",", "."))

    def _decimal_marks(self) -> set[str]:
        if not self._marks:
            cells = {cell for column in self.columns if column.dtype == object for cell in column}
            plain = [c for c in cells if not _GROUPED.fullmatch(c) and _parse(c.replace(",", ".")) is not None]
            self._marks = {mark for mark in ".," if any(mark in cell for cell in plain)} | {""}
        return self._marks - {""}


def _parse(cell: str) -> float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell) if _NUMBER.fullmatch(cell) else _TRUTH.get(cell)


def _matches(pattern: str, names: Sequence[str]) -> list[int]:
    pattern, folded = fold(pattern), [fold(name) for name in names]
    exact = [i for i, name in enumerate(folded) if name == pattern or name.startswith(pattern + "[")]
    return exact or [i for i, name in enumerate(folded) if name and fnmatch.fnmatchcase(name, pattern)]


def read_sheet(source: Any, expected: Sequence[str]) -> Sheet:
    """Read a text table, an `.npz` file or a DataFrame. The header is the row that names the `expected` columns."""
    if hasattr(source, "columns"):
        columns = [
            _column(c.to_numpy(float if c.dtype.kind in "biuf" else object, na_value=np.nan)) for _, c in source.items()
        ]
        return Sheet("the DataFrame", [str(name) for name in source.columns], columns, list(source.index))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"patterns must come from a file name or a DataFrame, not {type(source).__name__}")
    path = Path(source)
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".npz":
            return _read_npz(path)
        return _read_text(str(path), path.read_text(encoding="utf-8-sig"), expected)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 2**20:,.0f} MB, and the limit is {MAX_BYTES // 2**20} MB")


def _column(cells: Any) -> np.ndarray:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells.astype(float)
    folded = {cell: fold(cell.decode() if isinstance(cell, bytes) else cell) for cell in set(cells)}
    return np.array([folded[cell] for cell in cells], object)


def _read_npz(path: Path) -> Sheet:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _check_size(path, unpacked)
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: array for name, array in archive.items() if np.ndim(array) and len(array)}
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} must be an .npz file of numbers or text, without pickles: {error}") from None
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"{path}: every array needs one row per pattern, but their lengths are {lengths}")
    names, columns = [], []
    for name, array in arrays.items():
        for i, cells in enumerate(array.reshape(len(array), -1).T):
            names.append(name if array.ndim == 1 else f"{name}[{i}]")
            columns.append(_column(cells))
    return Sheet(str(path), names, columns, range(len(columns[0])))


def _read_text(source: str, text: str, expected: Sequence[str]) -> Sheet:
    lines = io.StringIO(text).readlines()
    candidates = []
    for separator in ",;\t|":
        for at, line in enumerate(lines[:50]):
            names = [_header_name(cell) for cell in next(csv.reader([line[:100_000]], delimiter=separator), [])]
            found = [_matches(pattern, names) for pattern in expected]
            candidates.append(
                (sum(map(bool, found)), len({i for each in found for i in each}), len(names), -at, separator)
            )
    if not text.strip():
        raise InputError(f"{source} is empty")
    *_, before, separator = max(candidates)
    reader = csv.reader(lines[-before:], delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num - before, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{source}: row {reader.line_num - before} cannot be read: {error}") from None
    if len(rows) < 2:
        raise InputError(f"{source} has no patterns below its header")
    (_, header), *body = rows
    names = [_header_name(cell) for cell in header]
    if text.count('"') % 2 and "\n" in body[-1][1][-1]:
        raise InputError(f"{source}: a quotation mark after row {rows[-2][0]} is never closed")
    totals = [at for at, cell in enumerate(body[-1][1]) if fold(cell) in ("total", "totals", "grand total", "sum")]
    if any(sum(row[at : at + 1] == body[-1][1][at : at + 1] for _, row in body) == 1 for at in totals):
        raise InputError(f"{source}: row {body[-1][0]} looks like totals: delete it, or move it up if it is a pattern")
    for number, row in body:
        if "".join(row[len(names) :]).strip():
            raise InputError(f"{source}: row {number} has {len(row)} cells, but the header has {len(names)}")
        row += [""] * (len(names) - len(row))
    columns = [_column(cells) for cells in zip(*(row for _, row in body))]
    order = _emergent_order(header)
    return Sheet(source, [names[i] for i in order], [columns[i] for i in order], [n for n, _ in body], separator)


def _header_name(cell: str) -> str:
    """emergent's `%Input[2:0,3]<2:5,5>` becomes `Input[0,3]`, and its `$Name` becomes `Name`."""
    cell = cell.strip()
    if (match := _EMERGENT.fullmatch(cell)) and match["index"]:
        return f"{match['layer']}[{match['index']}]"
    return cell[1:] if re.fullmatch(r"[$%]\w+", cell) else cell


def _emergent_order(header: Sequence[str]) -> list[int]:
    """Column positions, with each emergent layer's cells sorted by their indices."""
    first: dict[str, int] = {}
    keys = []
    for i, cell in enumerate(header):
        match = _EMERGENT.fullmatch(cell.strip())
        if match and match["index"]:
            keys.append((first.setdefault(match["layer"], i), [int(n) for n in re.findall(r"\d+", match["index"])]))
        else:
            keys.append((i, []))
    return sorted(range(len(header)), key=keys.__getitem__)
