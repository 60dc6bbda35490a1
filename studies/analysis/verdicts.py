"""Our results judged against what was published."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from studies.analysis import claims, statistics
from studies.analysis.claims import FEWEST, Row
from studies.analysis.folder import Folder, NotRun, matching
from studies.analysis.intervals import ALPHA
from studies.spec import schema

COLUMNS = ["source", "kind", "subject", "measure", "published", "ours", "low", "high", "distance", "verdict", "detail"]


def judge(results: Folder, reading: Row | None = None) -> pd.DataFrame:
    """A row for each published value and claim. Under a `reading`, only the networks with its levels count."""
    rows, levels = list[Row](), pd.DataFrame([reading or {}])

    def applies(where: Row) -> bool:
        return bool(matching(levels, {name: each for name, each in where.items() if name in levels}).all())

    def narrowed(specs: list[Any]) -> list[Any]:
        own = (each for each in specs if applies(each.where))
        return [each.model_copy(update={"where": each.where | (reading or {})}) for each in own]

    for table in narrowed(results.presentation.tables):
        rows += [row for cell in filter(applies, table.published) for row in published_means(results, table, cell)]
        rows += [row for cell in filter(applies, table.significant) for row in published_tests(results, table, cell)]
    rows += [claims.judge(results, each) for each in narrowed(results.presentation.claims)]
    return pd.DataFrame(rows, columns=COLUMNS)


def selection(table: schema.Table, cell: Row) -> Row:
    return {key: value for key, value in cell.items() if key not in (*table.measures, "n")}


def _values(results: Folder, measure: str, quantity: schema.Quantity, where: Row) -> pd.DataFrame:
    found = results.values(measure, quantity, where)
    results.check_levels(quantity.where | where)
    if found.empty:
        raise NotRun("no network fits")
    return found


def _mean_of(published: Any) -> float:
    """A published value is a mean, or [mean, standard deviation]."""
    return float(np.ravel(published)[0])


def agreeing(table: schema.Table, values: np.ndarray, size: int, spread: np.ndarray) -> tuple[float, float]:
    """The published means that ours agree with: 95% of those of so many networks.

    With standard errors, that is Welch's interval. A value that comes without one is taken to have our spread.
    """
    if table.standard_errors:
        variance = values.var(ddof=1)
        ours, theirs = variance / len(values), spread[0] ** 2 if len(spread) else variance / size
        freedom = (ours + theirs) ** 2 / (ours**2 / (len(values) - 1) + theirs**2 / (size - 1)) if ours + theirs else 1
        half = special.stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(ours + theirs)
        low, high = values.mean() - half, values.mean() + half
    else:
        low, high = np.quantile(statistics.resample(values, size).mean(1), [ALPHA / 2, 1 - ALPHA / 2])
    return low - table.rounded_to / 2, high + table.rounded_to / 2


def published_means(results: Folder, table: schema.Table, cell: Row) -> list[Row]:
    """A mean is reproduced if it is one of those that ours agree with."""
    rows, where = [], selection(table, cell)
    for measure in (measure for measure in table.measures if measure in cell):
        paper = _mean_of(cell[measure])
        row = {
            "source": table.title,
            "kind": "mean",
            "subject": statistics.subject(where),
            "measure": measure,
            "published": paper,
        }
        try:
            row["ours"] = (values := _values(results, measure, table, where)["value"].to_numpy()).mean()
            if len(values) < FEWEST:
                raise NotRun(f"{len(values)} networks, and at least {FEWEST} are needed")
        except NotRun as error:
            rows.append(row | {"verdict": "not judged", "detail": str(error)})
            continue
        low, high = agreeing(table, values, cell.get("n", table.sample), np.ravel(cell[measure])[1:])
        row |= {"low": low, "high": high, "verdict": "reproduced" if low <= paper <= high else "differs", "detail": ""}
        if table.under is None and (lost := (results.selected(measure, table, where)["status"] != "ok").sum()):
            rows.append(row | {"verdict": "not judged", "detail": f"{lost:,} diverged"})
            continue
        if np.size(cell[measure]) > 1 and cell[measure][1]:
            row["distance"] = (values.mean() - paper) / cell[measure][1]
        rows.append(
            row
            if low <= paper <= high
            else row | {"detail": _direction(results, table, where, measure, paper, values.mean())}
        )
    return rows


def _direction(results: Folder, table: schema.Table, where: Row, measure: str, paper: float, ours: float) -> str:
    """Whether a value lies on the paper's side of its partner, the cell that differs only in the contrast."""
    for cell in table.published:
        other = selection(table, cell)
        if [key for key in other if other[key] != where.get(key)] == [table.contrast] and measure in cell:
            theirs = results.values(measure, table, other)["value"].mean()
            if np.isfinite(theirs):
                holds = np.sign(ours - theirs) == np.sign(paper - _mean_of(cell[measure]))
                return f"direction {'holds' if holds else 'does not hold'}"
    return "ours is higher" if ours > paper else "ours is lower"


def published_tests(results: Folder, table: schema.Table, cell: Row) -> list[Row]:
    """The paper's ANOVA on all our networks, and on many samples of the paper's size."""
    rows, where = [], selection(table, cell)
    for measure in (measure for measure in table.measures if measure in cell):
        row = {
            "source": table.title,
            "kind": "significance",
            "subject": statistics.subject(where),
            "measure": measure,
            "published": float(cell[measure]),
        }
        try:
            found = _values(results, measure, table, where)
            groups = dict(list(found.groupby(table.contrast, sort=False)["value"])) if table.contrast in found else {}
            if len(groups) != 2 or min(map(len, groups.values())) < FEWEST:
                raise NotRun(f"the contrast needs two levels with {FEWEST} networks each")
        except NotRun as error:
            rows.append(row | {"verdict": "not judged", "detail": str(error)})
            continue
        one, other = (each.to_numpy() for each in groups.values())
        whole = statistics.anova(one, other)
        share = (
            statistics.anova(statistics.resample(one, table.sample), statistics.resample(other, table.sample, 1)).p
            < ALPHA
        ).mean()
        matching = share if cell[measure] else 1 - share
        detail = f"F(1, {whole.df}) = {whole.f:.1f}, p = {whole.p:.2g}, η² = {whole.eta_squared:.2f}, d = {whole.d:.2f}"
        verdict = "reproduced" if matching >= 0.5 else "plausible" if matching >= ALPHA else "differs"
        rows.append(row | {"ours": share, "verdict": verdict, "detail": f"{detail} ({' − '.join(map(str, groups))})"})
    return rows
