"""Several results folders side by side."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from curricula import InputError, checks
from simnet.diagnostics import NAMES
from simnet.model.measures import MEASURES
from studies.analysis import intervals, statistics
from studies.analysis.analysed import Analysed

_TESTED = ("pairs", "difference", "difference_low", "difference_high", "p")


def _partners(first: pd.DataFrame, other: pd.DataFrame) -> list[int | None]:
    """For each of `other`'s conditions, the one in `first` whose factor values it has, if any."""
    if not set(first) <= set(other):
        return [None] * len(other)
    keys = [
        [tuple(None if pd.isna(row[name]) else row[name] for name in first) for row in t.to_dict("index").values()]
        for t in (first, other)
    ]
    places = {key: index for index, key in enumerate(keys[0])}
    return [places.get(key) for key in keys[1]]


def compare(*folders: str | os.PathLike[str] | Analysed, measures: Sequence[str] | None = None) -> pd.DataFrame:
    """One row per folder, condition and measure that it has.

    A condition that has all the factor values of one in the first folder also gets its `difference` from that one,
    over the `pairs` of replications that both have. Pairs are fair whether or not the folders share a seed.
    `folders` are paths or results, and `measures` names those to compare.

    >>> runs = [studies.run("what-where", replications=6, seed=k, only={"curriculum": "both"}) for k in (1, 2)]
    >>> len(studies.compare(*runs, measures=["sse"]))
    4
    """
    if len(folders) < 2:
        raise InputError("give at least two results folders to compare")
    loaded = [each if isinstance(each, Analysed) else Analysed(each) for each in folders]
    known = dict.fromkeys(name for each in loaded for name in each.raw("networks").select_dtypes("number"))
    chosen = (
        [m for m in (*MEASURES, "test_sse", *NAMES) if m in known]
        if measures is None
        else checks.names("measures", measures)
    )
    rows, reference = [], dict[tuple[int | None, str], pd.DataFrame]()
    for results in loaded:
        labels, networks = statistics.describe(results.factors), results.raw("networks")
        partners = _partners(loaded[0].factors, results.factors)
        sizes = networks["condition"].value_counts()
        for measure in (m for m in chosen if checks.one_of("measure", m, known) in networks):
            values = results.values(measure)
            groups = dict(list(values[["replication", "value"]].groupby(values["condition"])))
            for row in statistics.summarise(values, ["condition"], measure).to_dict("records"):
                index = row.pop("condition")
                row = {"folder": str(results.folder), "condition": labels[index], "measure": measure, **row}
                row |= {"left_out": sizes[index] - row["n"], **dict.fromkeys(_TESTED, np.nan)}
                if results is loaded[0]:
                    reference[index, measure] = groups[index]
                elif (first := reference.get((partners[index], measure))) is not None:
                    pairs = np.subtract(*statistics.paired(groups[index], first))
                    found = intervals.difference(pairs[None], intervals.range_of(measure).step)
                    row |= dict(zip(_TESTED, np.ravel([found.n, found.mean, found.low, found.high, found.p])))
                rows.append(row)
    table = pd.DataFrame(rows)
    if table.empty:
        raise InputError("these folders hold no network that did not diverge")
    return table.assign(p_holm=statistics.holm(table["p"].to_numpy()))
