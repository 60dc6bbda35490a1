"""A study whose factors include open choices. A reading is one level of each, and is judged on its own."""

import numpy as np
import pandas as pd

from studies.analysis import statistics, verdicts
from studies.analysis.claims import Row
from studies.analysis.folder import Folder, NotRun, matching
from studies.spec import schema

VERDICTS = ("holds", "holds in part", "undecided", "does not hold", "not judged")


def _spec(results: Folder) -> schema.Readings:
    if (spec := results.presentation.readings) is None:
        raise NotRun("the study has no readings")
    return spec


def listed(results: Folder) -> list[Row]:
    """The levels of each reading that was run."""
    spec = _spec(results)
    levels = results.factors.loc[results.raw("networks")["condition"].unique(), [*spec.by, *spec.choices]]
    return [dict(row.dropna()) for _, row in levels.sort_index().drop_duplicates().astype(object).iterrows()]


def judge(results: Folder) -> pd.DataFrame:
    """The verdicts under each reading, which the column `reading` numbers."""
    return pd.concat(
        [verdicts.judge(results, each).assign(reading=i) for i, each in enumerate(listed(results))], ignore_index=True
    )


def verdict_kinds(claims: pd.DataFrame) -> pd.Series:
    """Each claim's verdict as one of `VERDICTS`, without its count of cases."""
    return claims["verdict"].str.partition(" (", expand=False).str[0]


def shares(results: Folder, judged: pd.DataFrame) -> pd.DataFrame:
    """For each claim, the count of readings that give each verdict."""
    by, claims = _spec(results).by, judged[judged["kind"] == "claim"]
    kinds = verdict_kinds(claims)
    counts = pd.DataFrame({"readings": 1} | {name: kinds == name for name in VERDICTS})
    levels = pd.DataFrame(listed(results)).iloc[claims["reading"]].set_index(claims.index)
    keys = [*(levels[name] for name in by), claims["source"].rename("claim")]
    return counts.groupby(keys, sort=False, dropna=False).sum().reset_index()


def fits(results: Folder, judged: pd.DataFrame) -> pd.DataFrame:
    """For each reading and table: how many published means were judged, are near ours, and are reproduced.

    `near` is within one of their own standard deviations, or errors. `kept` is the share of networks that count.
    """
    readings, means = listed(results), judged[judged["kind"] == "mean"]
    found = {
        "published": 1,
        "judged": means["verdict"] != "not judged",
        "near": means["distance"].astype(float).abs() <= 1,
        "reproduced": means["verdict"] == "reproduced",
    }
    table = pd.DataFrame(found).groupby([means["reading"], means["source"].rename("table")], sort=False).sum()
    networks, counted = results.networks, results.values("sse")
    kept = [matching(counted, each).sum() / matching(networks, each).sum() for each in readings]
    levels = pd.DataFrame(readings).rename_axis("reading").assign(kept=kept)
    return levels.join(table.reset_index("table"), how="inner").reset_index()


def effects(results: Folder) -> pd.DataFrame:
    """What each level of a choice does to the tables' measures, as a ratio to the choice's first level.

    Conditions that differ only in that choice give one ratio of means each, unless it changes nothing in them.
    Networks that `exclude` flags count here, lest a choice seem to do less because its failures are gone.
    """
    spec, rows = _spec(results), []
    measures = list(dict.fromkeys(name for each in results.presentation.tables for name in each.measures)) or ["sse"]
    means = results.raw("networks").groupby("condition")[[m for m in measures if m in results.networks]].mean()
    for choice in spec.choices:
        first, *later = results.factors[choice].dropna().unique()
        others = [name for name in results.factors if name != choice]
        keys = statistics.describe(results.factors[others])

        def at(level: object, choice: str = choice, keys: list[str] = keys) -> pd.DataFrame:
            own = means[results.factors.loc[means.index, choice] == level]
            return own.set_axis(np.array(keys)[own.index])

        places = results.factors[spec.by].set_axis(keys).groupby(level=0).first()
        for level in later:
            ratios = at(level) / at(first).where(at(first) > 0)
            ratios = ratios[(ratios.fillna(1) != 1).any(axis=1)].join(places).melt(spec.by, var_name="measure").dropna()
            found = ratios.groupby([*spec.by, "measure"], sort=False)["value"]
            table = found.agg(pairs="count", ratio="median", lowest="min", highest="max").reset_index()
            rows.append(table.assign(choice=choice, level=str(level), against=str(first)))
    columns = [*spec.by, "choice", "level", "against", "measure", "pairs", "ratio", "lowest", "highest"]
    return pd.concat(rows, ignore_index=True)[columns] if rows else pd.DataFrame(columns=columns)
