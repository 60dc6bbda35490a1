"""Our results judged against what was published."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from curricula import checks
from studies import schema, statistics
from studies.results import NotRun, Results, matching
from studies.statistics import ALPHA, number

COLUMNS = ["source", "kind", "subject", "measure", "published", "ours", "low", "high", "distance", "verdict", "detail"]
FEWEST = 5
"""With fewer networks than this, resampling says nothing."""

Row = dict[str, Any]


def judge(results: Results) -> pd.DataFrame:
    rows: list[Row] = []
    for table in results.presentation.tables:
        rows += [row for cell in table.published for row in published_means(results, table, cell)]
        rows += [row for cell in table.significant for row in published_tests(results, table, cell)]
    return pd.DataFrame(rows + [claim(results, each) for each in results.presentation.claims], columns=COLUMNS)


def selection(table: schema.Table, cell: Row) -> Row:
    return {key: value for key, value in cell.items() if key not in (*table.measures, "n")}


def _subject(where: Row) -> str:
    return ", ".join(statistics.level(name, value) for name, value in where.items())


def _values(results: Results, measure: str, quantity: schema.Quantity, where: Row, fewest: int = 1) -> pd.DataFrame:
    found = results.values(measure, quantity, where)
    for name, wanted in (quantity.where | where).items():
        for value in wanted if isinstance(wanted, list) else [wanted]:
            if name in results.factors and not matching(results.factors, {name: value}).any():
                raise NotRun(str(checks.unknown(name, value, results.factors[name].dropna().unique())))
    if len(found) < fewest:
        raise NotRun(f"{len(found)} networks, and at least {fewest} are needed" if len(found) else "no network fits")
    return found


def _mean_of(published: Any) -> float:
    """A published value is a mean, or [mean, standard deviation]."""
    return float(np.ravel(published)[0])


def published_means(results: Results, table: schema.Table, cell: Row) -> list[Row]:
    """A mean is reproduced if it lies in the central 95% of means of the paper's sample size, drawn from ours."""
    rows, where = [], selection(table, cell)
    for measure in (measure for measure in table.measures if measure in cell):
        paper = _mean_of(cell[measure])
        row = {
            "source": table.title,
            "kind": "mean",
            "subject": _subject(where),
            "measure": measure,
            "published": paper,
        }
        try:
            row["ours"] = _values(results, measure, table, where)["value"].mean()
            values = _values(results, measure, table, where, FEWEST)["value"].to_numpy()
        except NotRun as error:
            rows.append(row | {"verdict": "not judged", "detail": str(error)})
            continue
        low, high = np.quantile(
            statistics.resample(values, cell.get("n", table.sample)).mean(1), [ALPHA / 2, 1 - ALPHA / 2]
        )
        row |= {"low": low, "high": high, "verdict": "reproduced" if low <= paper <= high else "differs", "detail": ""}
        if np.size(cell[measure]) > 1 and cell[measure][1]:
            row["distance"] = (values.mean() - paper) / cell[measure][1]
        rows.append(
            row
            if low <= paper <= high
            else row | {"detail": _direction(results, table, where, measure, paper, values.mean())}
        )
    return rows


def _direction(results: Results, table: schema.Table, where: Row, measure: str, paper: float, ours: float) -> str:
    """Whether a value lies on the paper's side of its partner, the cell that differs only in the contrast."""
    for cell in table.published:
        other = selection(table, cell)
        if [key for key in other if other[key] != where.get(key)] == [table.contrast] and measure in cell:
            theirs = results.values(measure, table, other)["value"].mean()
            if np.isfinite(theirs):
                holds = np.sign(ours - theirs) == np.sign(paper - _mean_of(cell[measure]))
                return f"direction {'holds' if holds else 'does not hold'}"
    return "ours is higher" if ours > paper else "ours is lower"


def published_tests(results: Results, table: schema.Table, cell: Row) -> list[Row]:
    """The paper's ANOVA on all our networks, and on many samples of the paper's size."""
    rows, where = [], selection(table, cell)
    for measure in (measure for measure in table.measures if measure in cell):
        row = {
            "source": table.title,
            "kind": "significance",
            "subject": _subject(where),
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
        agreeing = share if cell[measure] else 1 - share
        detail = f"F(1, {whole.df}) = {whole.f:.1f}, p = {whole.p:.2g}, η² = {whole.eta_squared:.2f}, d = {whole.d:.2f}"
        verdict = "reproduced" if agreeing >= 0.5 else "plausible" if agreeing >= ALPHA else "differs"
        rows.append(row | {"ours": share, "verdict": verdict, "detail": f"{detail} ({' − '.join(map(str, groups))})"})
    return rows


def claim(results: Results, spec: schema.Claim) -> Row:
    row = {"source": spec.text, "kind": "claim", "subject": _subject(spec.where), "measure": spec.measure}
    try:
        found = _values(results, spec.measure, spec, {})
        if missing := [name for name in spec.each if name not in found]:
            raise NotRun(f"the study has no factor {missing[0]!r}")
        cases = found[spec.each].dropna().drop_duplicates().to_dict("records") if spec.each else [{}]
        outcomes = [_case(results, spec, case) for case in cases]
    except NotRun as error:
        return row | {"verdict": "not judged", "detail": str(error)}
    held, failed = (sum(outcome is each for outcome, _ in outcomes) for each in (True, False))
    if held:
        verdict = "holds" if held == len(cases) else f"holds in part ({held} of {len(cases)})"
    else:
        verdict = "does not hold" if failed else "undecided"
    details = [": ".join(filter(None, [_subject(case), text])) for case, (_, text) in zip(cases, outcomes)]
    return row | {"ours": found["value"].mean(), "verdict": verdict, "detail": "; ".join(details)}


def _case(results: Results, spec: schema.Claim, case: Row) -> tuple[bool | None, str]:
    """Whether it holds, and the numbers. `None` is the right direction, but within chance."""
    found = _values(results, spec.measure, spec, case)
    mean = found["value"].mean()
    if spec.at_least is not None or spec.at_most is not None:
        return bool(mean <= spec.at_most if spec.at_least is None else mean >= spec.at_least), number(mean)
    if partner := spec.rises_with or spec.falls_with:
        both = _values(results, partner, spec, case, FEWEST).dropna(subset=spec.measure)
        if min(both[spec.measure].nunique(), both[partner].nunique()) < 2:
            raise NotRun("one of the two measures does not vary")
        rho, p = stats.spearmanr(both[spec.measure], both[partner])
        return _signed(rho if spec.rises_with else -rho, p), f"ρ = {rho:.2f} (p = {p:.2g})"
    other = _values(results, spec.measure, spec, case | (spec.below or spec.above or spec.same_as or {}))
    text = f"{number(mean)} against {number(other['value'].mean())}"
    gap = (mean - spec.ratio * other["value"].mean()) * (-1 if spec.below else 1)
    if spec.ratio != 1:
        return bool(gap >= 0), text
    differences = (found.groupby("replication")["value"].mean() - other.groupby("replication")["value"].mean()).dropna()
    if len(differences) < 2:
        raise NotRun("a comparison needs at least 2 replications")
    p = stats.ttest_1samp(differences, 0).pvalue if differences.nunique() > 1 else float(not differences.any())
    return bool(p >= ALPHA) if spec.same_as else _signed(gap, p), f"{text} (p = {p:.2g})"


def _signed(effect: float, p: float) -> bool | None:
    return bool(effect > 0) if p < ALPHA or effect <= 0 else None
