"""A finished results folder: its tables, with the statistics and verdicts on them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from curricula import InputError
from simnet import Networks
from simnet import load as load_networks
from simnet.results import tables
from studies.analysis.folder import Folder, matching


class Analysed(Folder):
    """All of `Results` but its figures."""

    @cached_property
    def claims(self) -> pd.DataFrame:
        """A verdict on each published value and claim. A study with `readings` has one under each."""
        from studies.analysis import readings, verdicts

        return readings.judge(self) if self.presentation.readings else verdicts.judge(self)

    @cached_property
    def readings(self) -> pd.DataFrame:
        """Each reading's levels, and its fit to each table of published values."""
        from studies.analysis import readings

        return readings.fits(self, self.claims)

    @cached_property
    def choices(self) -> pd.DataFrame:
        """The ratio by which each of the readings' choices moves each measure."""
        from studies.analysis import readings

        return readings.effects(self)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The paired difference in final SSE between conditions that differ in one factor."""
        from studies.analysis.statistics import paired_comparisons

        return paired_comparisons(self.values("sse"), self.factors)

    def _condition(self, levels: dict[str, Any]) -> int:
        self.check_levels(levels)
        if len(chosen := np.flatnonzero(matching(self.factors.assign(condition=self.factors.index), levels))) != 1:
            raise InputError(f"{len(chosen)} conditions have the levels {levels}: name one by {list(self.factors)}")
        return int(chosen[0])

    def accuracies(self, **levels: Any) -> pd.DataFrame:
        """As `Run.accuracies`, for the one condition that has these levels."""
        own = {"condition": self._condition(levels)}
        ends, chance = (table[matching(table, own)] for table in map(self.raw, ("task_ends", "chance")))
        counted = self.values("sse", where=own)["replication"]
        return tables.accuracies(ends[ends["replication"].isin(counted)], chance.set_index("task")["chance"])

    def trained(self, **levels: Any) -> Networks:
        """The networks of the one condition that has these levels, if the study has `keep_networks = true`."""
        chosen = self._condition(levels)
        self._check_unchanged()
        if f"networks/{chosen}.npz" not in self.provenance.get("checksums", ()):
            raise InputError(
                "these networks were not kept: set keep_networks = true, and run the study into a new folder"
            )
        return load_networks(self.folder / "networks" / f"{chosen}.npz")

    def summary(self, measure: str = "sse") -> pd.DataFrame:
        """Per condition: the mean with its 95% interval, the median, the teaching, and the networks that failed."""
        from studies.analysis.statistics import summarise

        networks = self.raw("networks").assign(diverged=lambda table: table["status"] != "ok")
        beside = {"presentations": "mean", "at_chance": "sum", "diverged": "sum", "excluded": "sum"}
        counts = networks.groupby("condition").agg({name: how for name, how in beside.items() if name in networks})
        table = summarise(self.values(measure), ["condition"], measure).set_index("condition").join(counts, how="outer")
        return (
            self.factors.join(table.rename(columns={n: f"{n}_value" for n in self.factors}))
            .loc[table.index]
            .fillna({"n": 0})
        )

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, max_rows=40, float_format="{:.4g}".format)
        return f"{self.presentation.title}: final SSE\n{table}"

    def _repr_html_(self) -> str:
        return "<p>Final SSE</p>" + self.summary().to_html(index=False, max_rows=40, float_format="{:.4g}".format)
