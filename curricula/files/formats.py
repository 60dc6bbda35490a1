"""Tables as people save them. Libraries parse the files, once it is known where in a file the table lies."""

import csv
import io
import itertools
import os
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from curricula.checks import InputError
from curricula.files.sheets import GROUPED, POSITIONS, Sheet, bare, fold, matches, number, written

MAX_BYTES = 256 * 2**20
_HEAD = 200
"""The lines from which a file's layout is worked out."""
_EMERGENT = re.compile(r"[%#|](?P<layer>[^\[<]+)\[\d+:(?P<index>[\d,]+)\](?:<.*>)?")
_ARFF, _LENS, _FANN = (
    r"^@(?i:relation)\s",
    r"(^|\s)[IB]:\s[^;]*\s[TB]:\s[^;]*;",
    r"\A\d+ \d+ \d+ *\n(?!( *\S+ +\S+ +\S+ *\n){2})",
)


def read_sheet(source: Any, wanted: Sequence[str], as_text: Sequence[str]) -> Sheet:
    """A file's or a DataFrame's table. It is found by the `wanted` columns, and those `as_text` keep their spelling."""
    if isinstance(source, pd.DataFrame):
        return Sheet("the DataFrame", source.rename(columns=str))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"patterns must come from a file name or a DataFrame, not {type(source).__name__}")
    path, kind = Path(source), Path(source).suffix.lower()
    try:
        _check_size(path, path.stat().st_size)
        if kind in (".npz", ".xlsx", ".xlsm", ".ods"):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
        if kind in (".npy", ".npz", ".mat"):
            return Sheet(str(path), _read_arrays(path, [*wanted, *as_text]))
        data = _read_workbook(path, wanted) if kind in (".xlsx", ".xlsm", ".xls", ".ods") else path.read_bytes()
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
        return _read_text(str(path), data, wanted, as_text)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    except Exception as error:  # each library has errors of its own
        raise InputError(f"cannot read {path}: {written(getattr(error, 'strerror', None) or error)}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 2**20:,.0f} MB, and the limit is {MAX_BYTES // 2**20} MB")


def _read_arrays(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """The arrays that are wanted by name, or all of them, side by side."""
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat, whosmat

        _check_size(path, sum(8 * np.prod(shape) for _, shape, _ in whosmat(path)))
        arrays = {name: each for name, each in loadmat(path, squeeze_me=True).items() if name[0] != "_"}
    else:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    tables = {name: pd.DataFrame(each.reshape(len(each), -1)) for name, each in arrays.items() if np.ndim(each)}
    for name, table in tables.items():
        table.columns = [f"{name}[{i}]" if name else str(i + 1) for i in table] if table.shape[1] > 1 else [name]
    named = [each for each in tables.values() if any(matches(w, list(map(bare, each))) for w in wanted)]
    chosen = list(tables.values()) if not named or any(map(POSITIONS.fullmatch, wanted)) else named
    if len(set(map(len, chosen))) != 1:
        lengths = {name: len(each) for name, each in tables.items()}
        raise InputError(f"{path}: the arrays need one row per pattern, but their lengths are {lengths}")
    return pd.concat(chosen, axis=1)


def _read_workbook(path: Path, wanted: Sequence[str]) -> bytes:
    """As text, the one worksheet that has the most of the wanted columns."""
    book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    texts = {name: each.to_csv(sep="\t", header=False, index=False, lineterminator="\n") for name, each in book.items()}
    found = {name: _find_table(text.splitlines(True)[:_HEAD], wanted)[0] for name, text in texts.items()}
    if len(best := [name for name in found if found[name] == max(found.values())]) > 1:
        raise InputError(f"{path}: the worksheets {best} fit alike, so save the one to read as a file of its own")
    return texts[best[0]].encode()


def _find_table(head: list[str], wanted: Sequence[str]) -> tuple[tuple[int, bool], int, str, list[list[str]]]:
    """How well the best place fits, the line after its first row, its separator, and its first rows."""
    best: Any = ((-1, False), 0, ",", [])
    spaced = [re.sub(r"^ *([#%]+|//) | +$", "", line) for line in head]
    for at in (at for at, line in enumerate(head[:50]) if line.strip()):
        for separator in [each for each in "\t;|, " if each in head[at].strip()] or ",":
            reader = csv.reader((spaced if separator == " " else head)[at:], delimiter=separator, skipinitialspace=True)
            first, end = next(reader), at + reader.line_num
            below = list(itertools.islice((row for row in reader if "".join(row).strip()), 2))
            names = [bare(_name(cell)) if np.isnan(number(cell)) else "number" for cell in first]
            found = sum(any(names[i] for i in matches(each, names)) or each in first for each in wanted[:20])
            fit = (found, bool(below) and len(below[0]) > 1 and 0 <= len(below[0]) - len(first) <= 1)
            best = (fit, end, separator, [first, *below]) if fit > best[0] else best
        if best[0] == (len(wanted[:20]), True):
            break
    return best


def _is_header(source: str, first: list[str], second: list[str], wanted: Sequence[str]) -> bool:
    """It is if it has a wanted name, has only words above numbers, or counts the columns as pandas does."""
    upper, lower = (np.array([number(cell) for cell in row if cell.strip()]) for row in (first, second))
    numbers = {end for each in wanted if POSITIONS.fullmatch(each) for end in each.split("-")}
    named = any(bare(each) in map(bare, first) for each in wanted if not POSITIONS.fullmatch(each))
    named |= numbers <= {*first} and not all(1 <= int(each) <= len(first) for each in numbers)
    counts = len(upper) > 2 and upper[0] in (0, 1) and (np.diff(upper) == 1).all()
    if (
        named
        or (np.isnan(upper).all() and not (numbers and np.isnan(lower).all()))
        or (counts and upper[0] == 0 and len(first) > 3)
    ):
        return True
    if counts or np.isnan(upper).all() or np.isnan(upper).sum() > np.isnan(lower).sum():
        raise InputError(f"{source}: its first row, {first[:6]}, may be a header or a pattern: give the columns names")
    return False


def _read_text(source: str, data: bytes, wanted: Sequence[str], as_text: Sequence[str]) -> Sheet:
    raw = list(itertools.islice(io.BytesIO(data), _HEAD))
    head = [line.decode("utf-8-sig") for line in raw]
    if re.search(f"{_ARFF}|{_LENS}|{_FANN}", "".join(head)[:50_000], re.MULTILINE):
        raise InputError(f"{source} is not a table, but a Lens, FANN or ARFF file: save it as CSV, a row per pattern")
    _, start, separator, rows = _find_table(head, wanted)
    if len(rows) < 2:
        raise InputError(f"{source} is empty, or has no patterns in columns below its header")
    if not _is_header(source, header := rows[0], rows[1], wanted):
        start, header = start - 1, [str(i + 1) * bool(cell) for i, cell in enumerate(header)]
    body, sample = io.BytesIO(data), "".join(head[start:])
    body.seek(sum(map(len, raw[:start])))
    if all(len(row) == len(header) + 1 for row in rows[1:]) and _has_row_names(
        source, sample.lstrip().partition("\n")[0], rows[1:], separator
    ):
        header = ["", *header]
    plain = "".join(
        each for each in re.findall(r"(?<![\d.,])\d*[.,]\d+(?![\d.,])", sample[:50_000]) if not GROUPED.fullmatch(each)
    )
    decimal = "," if separator != "," and "." not in plain and ("," in plain or separator == ";") else "."
    names = list(map(_name, header))
    spelled = [*as_text, *(each for each in wanted if "*" not in each and len(data) < 2**20)]  # text is slow to read
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # a stray word is named later
            table = pd.read_csv(
                body, sep=r"\s+" if separator == " " else separator, decimal=decimal,
                dtype={i: object for each in spelled for i in matches(each, list(map(bare, names)))},
                names=range(max(map(len, rows)) + 8), skipinitialspace=True, skip_blank_lines=False,
                keep_default_na=False, na_values=["", "\t"],
            )  # fmt: skip
    except pd.errors.ParserError as error:
        row = int(re.findall(r"(?:line|row) (\d+)", str(error))[0]) + start
        cause = f"{row + 1} has a quotation mark that is never closed" if "EOF" in str(error) else f"{row} is too long"
        raise InputError(f"{source}: row {cause}") from None
    table = table.set_axis(table.index + start + 1).dropna(how="all")
    _check_rows(source, table, len(names) if table[0].is_unique else len(rows[0]), separator)  # row names never repeat
    return Sheet(source, table.iloc[:, : len(names)].set_axis(names, axis=1).iloc[:, _emergent_order(header)], decimal)


def _has_row_names(source: str, line: str, rows: list[list[str]], separator: str) -> bool:
    """R's `write.table` puts a name before each row, and none in the header. Other programs add a last separator."""
    names, quoted, filled = [row[0] for row in rows], line.startswith('"'), all(row[-1].strip() for row in rows)
    if len({*names}) < len(names) or not all(each.isdigit() or np.isnan(number(each)) for each in names):
        return False
    if (
        (quoted or separator != ",")
        if filled
        else (quoted and names[0].isdigit() and line.count('"') < 2 * len(rows[0]) - 2)
    ):
        return True
    if filled or quoted or separator not in ",;" or names == ["1", "2"]:
        raise InputError(
            f"{source}: the header is a cell short, so its names may start at column 1 or 2: name them all"
        )
    return False


def _check_rows(source: str, table: pd.DataFrame, width: int, separator: str) -> None:
    causes = [(table.iloc[:, width:].notna().any(axis=1), f"has more cells than the header's {width}")]
    for _, column in table.select_dtypes(exclude=["number", "bool"]).items():
        joined = [cell for cell in column.unique() if "\n" in str(cell) and cell[0] in f"\n{separator}"]
        causes.append((column.isin(joined), "has a quotation or ditto mark that swallows the next rows: remove it"))
        if fold(last := column.iloc[-1]) in ("total", "totals", "grand total", "sum") and (column == last).sum() == 1:
            causes.append((column == last, "looks like totals: delete it, or move it up if it is a pattern"))
    for rows, cause in causes:
        if rows.any():
            raise InputError(f"{source}: row {rows.idxmax()} {cause}")


def _name(cell: str) -> str:
    """emergent's `%Input[2:0,3]<2:5,5>` becomes `Input[0,3]`."""
    match = _EMERGENT.fullmatch(cell := cell.strip())
    return f"{match['layer']}[{match['index']}]" if match else cell


def _emergent_order(header: Sequence[str]) -> list[int]:
    """Column positions, with each emergent layer's cells sorted by their indices."""
    first: dict[str, int] = {}
    keys = [
        (first.setdefault(cell["layer"], i), list(map(int, cell["index"].split(",")))) if cell else (i, [])
        for i, cell in enumerate(_EMERGENT.fullmatch(each.strip()) for each in header)
    ]
    return sorted(range(len(header)), key=keys.__getitem__)
