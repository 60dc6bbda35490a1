"""A study's claims, each judged on the interval that decides it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from studies.analysis import intervals, statistics, trends
from studies.analysis.folder import Folder, NotRun
from studies.analysis.intervals import ALPHA
from studies.analysis.statistics import number, subject
from studies.spec import schema

FEWEST = 5
"""With fewer networks than this, resampling and rank correlations say nothing."""
_MOST_PERMUTED = 8
Row = dict[str, Any]


class Outcome(NamedTuple):
    """`holds` is `None` where the numbers leave it undecided."""

    holds: bool | None
    text: str


def judge(results: Folder, spec: schema.Claim) -> Row:
    """The claim's row in the table of verdicts."""
    row = {"source": spec.text, "kind": "claim", "subject": subject(spec.where), "measure": spec.measure}
    try:
        results.check_levels(spec.where)
        chosen = results.selected(spec.measure, spec, with_excluded=True)
        if missing := [name for name in spec.each if name not in chosen]:
            raise NotRun(f"the study has no factor {missing[0]!r}")
        if chosen.empty:
            raise NotRun("no network fits")
        cases = chosen[spec.each].dropna().drop_duplicates().to_dict("records") if spec.each else [{}]
        outcomes = [_case(results, spec, case) for case in cases]
    except NotRun as error:
        return row | {"verdict": "not judged", "detail": str(error)}
    held, failed = (sum(outcome.holds is each for outcome in outcomes) for each in (True, False))
    if held:
        verdict = "holds" if held == len(cases) else f"holds in part ({held} of {len(cases)})"
    else:
        verdict = "does not hold" if failed else "undecided"
    details = [": ".join(filter(None, [subject(case), outcome.text])) for case, outcome in zip(cases, outcomes)]
    return row | {
        "ours": results.values(spec.measure, spec)["value"].mean(),
        "verdict": verdict,
        "detail": "; ".join(details),
    }


def _case(results: Folder, spec: schema.Claim, case: Row) -> Outcome:
    """The networks left after some diverge are no fair sample, so they can refute a claim but not prove it."""
    changes = next((each for each in (spec.below, spec.above, spec.same_as) if each is not None), None)
    sides = [case] if changes is None else [case, case | changes]
    for side in sides:
        results.check_levels(side)
    lost = [results.selected(spec.measure, spec, side)["status"] != "ok" for side in sides]
    note = ", ".join(f"{each.sum():,} of {len(each):,} diverged" for each in lost if each.any())
    if note and spec.under is None and any(each.mean() >= 0.5 for each in lost):
        return Outcome(False if lost[0].mean() >= 0.5 else None, note)
    found = [results.values(spec.measure, spec, side) for side in sides]
    for side in (side for side, each in zip(sides, found) if each.empty):
        if results.selected(spec.measure, spec, side, with_excluded=True).empty:
            raise NotRun("no network fits")
        return Outcome(None, "every network is excluded")
    if changes is not None:
        holds, text = compare(spec, *statistics.paired(*found))
    elif spec.along in (*results.factors, "phase"):
        sign, test = 1 if spec.rises_with or spec.peaks_along else -1, spec.peaks_along or spec.dips_along
        wide = trends.by_level(found[0], str(spec.along), 3 if test else 2)
        holds, text = trends.peak(wide, sign) if test else trends.slope(wide, sign)
    elif partner := spec.along:
        both = results.values(partner, spec, case).dropna(subset=spec.measure)
        holds, text = correlate(spec, both[spec.measure].to_numpy(), both[partner].to_numpy())
    else:
        holds, text = bound(spec, found[0].groupby("replication")["value"].mean().to_numpy())
    counted_as_failures = spec.under is not None and spec.at_least is not None
    return Outcome(None if holds and note and not counted_as_failures else holds, ", ".join(filter(None, [text, note])))


def _decided(holds: Any, fails: Any) -> bool | None:
    return True if holds else False if fails else None


def _span(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}" if np.isfinite(low) else "too few replications for an interval"


def bound(spec: schema.Claim, values: np.ndarray) -> Outcome:
    """`at_least` or `at_most`, from one value per replication."""
    sample = intervals.Sample(len(values), values.mean(), pd.Series(values).std(), values.min(), values.max())
    low, high = map(float, intervals.interval(sample, intervals.range_of(spec.measure, spec.under)))
    least, most = -np.inf if spec.at_least is None else spec.at_least, np.inf if spec.at_most is None else spec.at_most
    holds = _decided(least <= low and high <= most, high < least or most < low)
    return Outcome(holds, f"{number(sample.mean)} ({_span(low, high)})")


def compare(spec: schema.Claim, one: np.ndarray, other: np.ndarray) -> Outcome:
    """`below`, `above` or `same_as`, from the two sides' values in the same replications."""
    if len(one) < 2:
        raise NotRun("a comparison needs at least 2 replications")
    step = intervals.range_of(spec.measure, spec.under).step
    _, mean, _, low, high, p = (each.item() for each in intervals.difference((one - spec.ratio * other)[None], step))
    scaled = f"{spec.ratio:g} × " * (spec.ratio != 1)
    text = f"{number(one.mean())} against {scaled}{number(other.mean())}"
    text += f", a difference of {number(mean)} ({_span(low, high)}, p = {p:.2g})"
    if spec.same_as is None:
        below, above = high < 0, low > 0
        holds, fails = (below, above) if spec.below is not None else (above, below)
        return Outcome(_decided(holds, fails or low == high == 0), text)
    if spec.margin is None:
        return Outcome(_decided(False, p < ALPHA), f"{text}, and with no margin it cannot hold")
    holds = _decided(-spec.margin <= low and high <= spec.margin, high < -spec.margin or spec.margin < low)
    return Outcome(holds, f"{text}, with a margin of {spec.margin:g}")


def correlate(spec: schema.Claim, one: np.ndarray, other: np.ndarray) -> Outcome:
    """`rises_with` or `falls_with`, by Spearman's correlation. Its p is exact for few networks."""
    if len(one) < FEWEST:
        raise NotRun(f"{len(one)} networks, and at least {FEWEST} are needed")
    if min(np.ptp(one), np.ptp(other)) == 0:
        raise NotRun("one of the two measures does not vary")
    method = stats.PermutationMethod(np.inf) if len(one) <= _MOST_PERMUTED else None
    rho, p = stats.pearsonr(stats.rankdata(one), stats.rankdata(other), method=method)
    return Outcome(bool((rho > 0) == bool(spec.rises_with)) if p < ALPHA else None, f"ρ = {rho:.2f} (p = {p:.2g})")
