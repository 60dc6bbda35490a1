"""A finished results folder's tables, and selections from them."""

import contextlib
import io
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from curricula import InputError, checks
from simnet.runtime import files
from studies.analysis import provenance
from studies.spec import schema
from studies.spec.documents import read_toml


class NotRun(InputError):
    """A table, claim or figure asks for something that the study does not hold."""


def save_table(folder: Path, name: str, table: pd.DataFrame) -> None:
    with files.replacing(folder / "tables" / f"{name}.parquet") as partial:
        table.to_parquet(partial, index=False)


def labelled(table: pd.DataFrame, factors: pd.DataFrame) -> pd.DataFrame:
    """With a column per factor in front, and `condition` last. A measure named like a factor gains `_value`."""
    table = table.reset_index(drop=True).rename(columns={name: f"{name}_value" for name in factors})
    order = sorted(table, key=lambda name: (name == "condition") - (name == "replication"))
    return pd.concat([factors.iloc[table["condition"]].reset_index(drop=True), table[order]], axis=1)


def write_csv(path: Path, table: pd.DataFrame, factors: pd.DataFrame | None = None) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front.

    A file with more than ASCII gets the byte-order mark that Excel needs. Others have none to trouble a script.
    """

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    table = table if factors is None else labelled(table, factors)
    words = {
        name: column.map({cell: inert(cell) for cell in column.unique()})
        for name, column in table.items()
        if column.dtype.kind == "O"
    }
    plain = all(str(cell).isascii() for each in (table.columns, *words.values()) for cell in each.unique())
    with files.replacing(path) as partial:
        table.assign(**words).rename(columns=inert).to_csv(
            partial, index=False, float_format="%.8g", lineterminator="\n", encoding="utf-8" if plain else "utf-8-sig"
        )


def matching(table: pd.DataFrame, where: schema.Selection) -> np.ndarray:
    keep = np.ones(len(table), bool)
    for name, wanted in where.items():
        if name not in table:
            raise NotRun(str(checks.unknown("factor", name, table)))
        if isinstance(wanted, dict):
            bounds = all(key in ("at_least", "at_most") and isinstance(end, int | float) for key, end in wanted.items())
            if table[name].dtype.kind not in "iuf" or not bounds:
                raise NotRun(f"a range needs a column of numbers, and numbers at_least or at_most: {name} = {wanted}")
            keep &= table[name].between(wanted.get("at_least", -np.inf), wanted.get("at_most", np.inf)).to_numpy()
        else:
            values = wanted if isinstance(wanted, list) else [wanted]
            keep &= table[name].isin([*values, *map(str, values)]).to_numpy()
    return keep


class Folder:
    """Tables have a column per factor. `table(name)` gives any of `names`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.provenance = provenance.read(self.folder)
        if not self.provenance.get("complete"):
            raise InputError(f"the study in {self.folder} is not finished: simnet run {self.folder} resumes it")
        self.presentation = schema.presentation_of(read_toml(self.folder / "study.toml"))
        # A snapshot, so that tables which are read later still fit together if the folder is run into again.
        self._stored = {path.stem: path.read_bytes() for path in sorted(self.folder.glob("tables/*.parquet"))}
        self.names = list(self._stored)
        self._verified: set[str] = set()
        for name in (name for name in self.provenance.get("checksums", ()) if name.startswith("tables/")):
            self._verify(name)
        self._tables: dict[str, pd.DataFrame] = {}
        self._ends: dict[str, pd.DataFrame] = {}

    def raw(self, name: str) -> pd.DataFrame:
        """A table with `condition`, the row of `factors`, in place of the factors."""
        if name not in self._tables:
            if name not in self.names:
                raise NotRun(f"this study has no table {name!r}, only {', '.join(self.names)}")
            with self._reading(f"tables/{name}.parquet"):
                self._tables[name] = pd.read_parquet(io.BytesIO(self._stored[name]))
        return self._tables[name]

    def _check_unchanged(self) -> None:
        with self._reading("tables/networks.parquet") as path:
            if path.read_bytes() != self._stored["networks"]:
                raise InputError(f"{self.folder} has been run into since it was loaded: load it again")

    def _verify(self, name: str) -> None:
        if name not in self._verified:
            provenance.verify(self.folder, self.provenance, name)
            self._verified.add(name)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise NotRun(f"cannot read {self.folder / name} ({error}): running the study again rebuilds it") from None

    def table(self, name: str) -> pd.DataFrame:
        """One of `names`, with a column per factor."""
        return self.raw(name) if name == "conditions" else labelled(self.raw(name), self.factors)

    @cached_property
    def factors(self) -> pd.DataFrame:
        """One row per condition."""
        return self.raw("conditions").drop(columns="world").reindex(range(len(self.raw("conditions"))))

    @cached_property
    def networks(self) -> pd.DataFrame:
        """One row per network, or per champion."""
        return self.table("networks")

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """One row per network and task."""
        return self.table("tasks")

    @property
    def final(self) -> pd.DataFrame:
        """What `final.csv` holds."""
        return self.networks if self.provenance["final"] == "networks" else self.tasks

    @property
    def history(self) -> pd.DataFrame:
        """All of `history.parquet`. For part of a large one, use `history_of`."""
        return self.history_of()

    def history_of(self, **values: Any) -> pd.DataFrame:
        """The history of the rows with these values or lists of them, such as `condition=3, replication=[0, 1]`."""
        if "generations" in self.names:
            raise NotRun('evolution keeps no history of single lives: see table("generations")')
        self._check_unchanged()
        with self._reading("history.parquet") as path:
            self._verify("history.parquet")
            columns = pq.read_schema(path).names
            listed = {name: list(each) if pd.api.types.is_list_like(each) else [each] for name, each in values.items()}
            filters = [(checks.one_of("column", name, columns), "in", each) for name, each in listed.items()]
            try:
                return pd.read_parquet(path, filters=filters or None)
            except (TypeError, NotImplementedError):
                raise InputError(f"the history's columns hold other kinds of value than {values}") from None

    def check_levels(self, where: schema.Selection) -> None:
        """Raise `NotRun` for a level that its factor does not have."""
        for name, wanted in where.items():
            for value in wanted if isinstance(wanted, list) else [wanted]:
                if name in self.factors and not matching(self.factors, {name: value}).any():
                    raise NotRun(str(checks.unknown(name, value, self.factors[name].dropna().unique())))

    def _at_ends(self, final: pd.DataFrame, name: str) -> pd.DataFrame:
        """A row for each phase. A network has no values from the phase in which it diverged onward."""
        if name not in self._ends:
            ends, keys = self.raw(name), [each for each in ("condition", "replication", "task") if each in final]
            kept = final[[*self.factors, *keys, *(each for each in ("status", "excluded") if each in final)]]
            table = kept.merge(ends[["condition", "phase"]].drop_duplicates()).merge(
                ends, on=[*keys, "phase"], how="left", suffixes=("", "_value")
            )
            self._ends[name] = table.assign(status=table["status"].where(table["sse"].isna(), "ok"))
        return self._ends[name]

    def selected(
        self,
        measure: str,
        quantity: schema.Quantity | None = None,
        where: schema.Selection | None = None,
        with_excluded: bool = False,
    ) -> pd.DataFrame:
        """The chosen networks that have the measure and are not excluded, and those beside them that diverged."""
        quantity = quantity or schema.Quantity()
        table = self.networks if quantity.task is None else self.tasks
        if quantity.by_phase:
            table = self._at_ends(table, "network_ends" if quantity.task is None else "task_ends")
        if measure not in table or table[measure].dtype.kind not in "biuf":
            raise NotRun(str(checks.unknown("measure", measure, table.select_dtypes("number"))))
        where = quantity.model_dump(include={"task", "phase"}, exclude_none=True) | quantity.where | (where or {})
        diverged = (table["status"] != "ok").to_numpy()
        counted = with_excluded | ~table.get("excluded", np.False_)
        sound = matching(table, where) & ~diverged & counted & table[measure].notna()
        placing = {
            name: each for name, each in where.items() if table[name][diverged].notna().any() or name in self.factors
        }
        return table[sound | (diverged & matching(table, placing))]

    def values(
        self, measure: str, quantity: schema.Quantity | None = None, where: schema.Selection | None = None
    ) -> pd.DataFrame:
        """The `selected` networks, with the measure as `value`. One that diverged has none, and is `under` no limit."""
        table = self.selected(measure, quantity, where)
        if quantity is None or quantity.under is None:
            return table.assign(value=table[measure].astype(float))[table["status"] == "ok"]
        return table.assign(value=((table[measure] < quantity.under) & (table["status"] == "ok")).astype(float))
