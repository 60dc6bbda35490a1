"""A finished results folder: its tables, with the statistics and verdicts on them."""

import os
from functools import cached_property

import pandas as pd

from studies.analysis.folder import Folder


class Results(Folder):
    """A study's results. Tables have a column per factor, and `table(name)` gives any of `names`."""

    @cached_property
    def claims(self) -> pd.DataFrame:
        """A verdict on each published value and claim."""
        from studies.analysis.verdicts import judge

        return judge(self)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        from studies.analysis.statistics import paired_comparisons

        return paired_comparisons(self.values("sse"), self.factors)

    def summary(self, measure: str = "sse") -> pd.DataFrame:
        """Per condition: the mean with its 95% interval, the median, the teaching, and the networks that failed."""
        from studies.analysis.statistics import summarise

        networks = self.raw("networks").assign(diverged=lambda table: table["status"] != "ok")
        beside = {"presentations": "mean", "at_chance": "sum", "diverged": "sum", "excluded": "sum"}
        counts = networks.groupby("condition").agg({name: how for name, how in beside.items() if name in networks})
        table = summarise(self.values(measure), ["condition"], measure).set_index("condition").join(counts, how="outer")
        return self.factors.join(table.rename(columns={n: f"{n}_value" for n in self.factors})).fillna({"n": 0})

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, max_rows=40, float_format="{:.4g}".format)
        return f"{self.presentation.title}: final SSE\n{table}"

    def _repr_html_(self) -> str:
        return "<p>Final SSE</p>" + self.summary().to_html(index=False, max_rows=40, float_format="{:.4g}".format)


def load(folder: str | os.PathLike[str]) -> Results:
    """Open a results folder."""
    return Results(folder)
