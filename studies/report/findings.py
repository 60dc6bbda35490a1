"""What a study found, in the few lines that open its report."""

from collections.abc import Iterator
from typing import NamedTuple

from studies.analysis import readings, statistics
from studies.analysis.analysed import Analysed
from studies.report.sections import text

_MOST_CLAIMS = 6
_MARKS = {
    "holds in part": "part",
    "plausible": "part",
    "holds": "yes",
    "reproduced": "yes",
    "does not hold": "no",
    "differs": "no",
    "undecided": "open",
    "not judged": "open",
}


class Finding(NamedTuple):
    """A line, and the kind of mark in front of it."""

    mark: str
    text: str


def mark(verdict: str) -> str:
    """The kind of mark that a verdict gets: "yes", "part", "no" or "open"."""
    return next((kind for start, kind in _MARKS.items() if verdict.startswith(start)), "")


def _of_share(count: int, total: int) -> str:
    return "open" if not total else "yes" if count == total else "part" if count else "no"


def findings(results: Analysed) -> list[Finding]:
    """Each is worked out from the tables. Without claims or published values, they name the best and the worst."""
    found = [*_over_readings(results)] if results.presentation.readings else [*_published(results), *_claims(results)]
    return found or list(_extremes(results))


def _published(results: Analysed) -> Iterator[Finding]:
    means = results.claims[results.claims["kind"] == "mean"]
    for title, verdicts in means.groupby("source", sort=False)["verdict"]:
        count, judged = (verdicts == "reproduced").sum(), (verdicts != "not judged").sum()
        rest = f" {len(verdicts) - judged} were not judged." * bool(judged < len(verdicts))
        found = f"{count} of {judged} published means reproduce.{rest}" if judged else "no published mean was judged."
        yield Finding(_of_share(count, judged), f"{title}: {found}")


def _claims(results: Analysed) -> Iterator[Finding]:
    """Of many, the count of each verdict, so that none is picked out."""
    claims = results.claims[results.claims["kind"] == "claim"]
    if len(claims) <= _MOST_CLAIMS:
        yield from (Finding(mark(row.verdict), f"{row.source}: {row.verdict}.") for row in claims.itertuples())
        return
    kinds = readings.verdict_kinds(claims)
    for verdict in (each for each in readings.VERDICTS if (kinds == each).any()):
        own = claims["source"][kinds == verdict].tolist()
        listed = "; ".join(own[:2]) + f"; and {len(own) - 2} more" * (len(own) > 2)
        yield Finding(mark(verdict), f"{verdict.capitalize()}, {len(own)} of {len(claims)} claims: {listed}.")


def _over_readings(results: Analysed) -> Iterator[Finding]:
    for title, fits in results.readings.query("judged > 0").groupby("table", sort=False):
        best = fits.loc[fits["reproduced"].idxmax()]
        counts = f"the best of {len(fits)} readings reproduces {best['reproduced']} of {best['judged']} published means"
        yield Finding(_of_share(best["reproduced"], best["judged"]), f"{title}: {counts}.")
    if len(shares := readings.shares(results, results.claims).query("readings > `not judged`")):
        always, never = (shares["holds"] == shares["readings"]).sum(), (shares["holds"] == 0).sum()
        counts = f"Of {len(shares)} claims, {always} hold under every reading, and {never} hold in full under none."
        yield Finding(_of_share(always, len(shares)) if never == len(shares) or always else "part", counts)


def _extremes(results: Analysed) -> Iterator[Finding]:
    table = results.summary().dropna(subset="mean").sort_values("mean", kind="stable")
    rows = (
        {"The mean final SSE is": 0} if len(table) == 1 else {"The lowest mean final SSE is": 0, "The highest is": -1}
    )
    for words, at in rows.items() if len(table) else ():
        row, (levels,) = table.iloc[at], statistics.describe(results.factors.loc[[table.index[at]]])
        interval = f" (95% interval {text(row['low'])} to {text(row['high'])})" * bool(text(row["low"]))
        yield Finding("", f"{words} {text(row['mean'])}{interval}{f', for {levels}' * (len(table) > 1)}.")
