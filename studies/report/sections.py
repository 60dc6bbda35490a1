"""The report's tables as text, for the page and for the terminal alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from studies.analysis import prediction, readings, statistics, verdicts
from studies.analysis.analysed import Analysed
from studies.analysis.folder import NotRun, matching
from studies.spec import schema

MOST_ROWS = 60


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return statistics.number(float(value)) if isinstance(value, float | np.floating) else str(value)


def of_table(title: str, table: pd.DataFrame, note: str = "") -> Section:
    if len(table) > MOST_ROWS:
        note = f"{note} The first {MOST_ROWS} of {len(table):,} rows are shown.".strip()
    table = table.head(MOST_ROWS)
    if "low" in table and "high" in table:
        interval = [_range(*ends) for ends in zip(table["low"], table["high"])]
        table = table.assign(low=interval).drop(columns="high").rename(columns={"low": "95% interval"})
    return Section(title, list(map(str, table)), [list(map(text, row)) for row in table.itertuples(index=False)], note)


def _range(low: float, high: float) -> str:
    return f"{text(low)} to {text(high)}" if np.isfinite(low) else ""


def census(results: Analysed) -> str:
    networks = results.raw("networks")
    noun = "evolution runs" if "generations" in results.names else "networks"
    diverged, excluded = (networks["status"] != "ok").sum(), np.sum(networks.get("excluded", 0))
    counts = f"{len(networks):,} {noun}, {diverged:,} diverged" + (f", {excluded:,} excluded." if excluded else ".")
    if missing := len(results.factors) - networks["condition"].nunique():
        counts += f" {missing:,} of the {len(results.factors):,} conditions have not been run."
    counts += " Means leave those out." * bool(diverged or excluded)
    if unlearned := np.sum(networks.get("at_chance", 0)):
        counts += f" {unlearned:,} are at chance: no better than a constant answer on what they were last taught."
    return counts


def summary(results: Analysed) -> Section:
    if "generations" in results.names:
        sound = (results.networks["status"] == "ok").all()
        dull = [
            "condition",
            "aae",
            "mae",
            "epochs",
            "selected_on",
            *(["fitness"] if results.networks["fitness"].equals(results.networks["sse"]) else []),
            *results.networks.filter(like="accuracy_"),
            *(["status"] if sound else []),
        ]
        table = results.networks.drop(columns=dull, errors="ignore").dropna(axis=1, how="all")
        return of_table("Champions, on fresh lives", table)
    table = results.summary()
    if len(table) > MOST_ROWS:
        return of_table("Final SSE, lowest first", table.sort_values("mean"), "summary.csv has every condition.")
    return of_table("Final SSE", table)


def declared(results: Analysed, spec: schema.Table) -> Iterator[Section]:
    """A table from the study file, and the tests of its contrast."""
    judged = results.claims[results.claims["source"] == spec.title]
    try:
        yield _means(results, spec, judged[judged["kind"] == "mean"])
    except NotRun as error:
        yield Section(spec.title, [], [], f"Not shown: {error}.")
    tests = judged[judged["kind"] == "significance"]
    if len(tests):
        rows = [
            [
                row.subject,
                row.detail,
                "significant" if row.published else "not significant",
                f"{row.ours:.0%}" * pd.notna(row.ours),
                row.verdict,
            ]
            for row in tests.itertuples()
        ]
        header = ["", "ANOVA on all networks", "paper", f"significant with {spec.sample} a side", "verdict"]
        yield Section(f"{spec.title}: effect of {spec.contrast}", header, rows)


def _means(results: Analysed, spec: schema.Table, judged: pd.DataFrame) -> Section:
    by = [
        name
        for name in dict.fromkeys([*spec.by, *([] if spec.by else results.factors)])
        if name in (*results.factors, "phase")
    ]
    found = {name: statistics.summarise(results.values(name, spec), by, name, spec.under) for name in spec.measures}
    first = found[spec.measures[0]]
    if first.empty:
        raise NotRun("no network fits")
    if by:  # rows in the order of `by`, and levels in the study's order
        ranks = [
            pd.Index(results.factors.get(name, first[name]).unique()).get_indexer(first[name]) for name in reversed(by)
        ]
        first = first.iloc[np.lexsort(ranks)].reset_index(drop=True)
    papers: dict[str, dict[int, Any]] = {measure: {} for measure in spec.measures}
    cells = [(cell, measure) for cell in spec.published for measure in spec.measures if measure in cell]
    for (cell, measure), verdict in zip(cells, judged.itertuples()):
        if set(where := verdicts.selection(spec, cell)) == set(by):
            papers[measure] |= dict.fromkeys(np.flatnonzero(matching(first, where)).tolist(), verdict)
    if len(spec.measures) == 1:
        table, paper = first.drop(columns=["median", *(["sd"] if spec.published else [])]), papers[spec.measures[0]]
        if spec.published:
            table["paper"] = pd.Series({i: f"{v.published:g}" for i, v in paper.items()}, dtype=object)
            spans = {i: _range(v.low, v.high) for i, v in paper.items()}
            table["range at the paper's n"] = pd.Series(spans, dtype=object)
            table["verdict"] = pd.Series(
                {i: ", ".join(filter(None, [v.verdict, v.detail])) for i, v in paper.items()}, dtype=object
            )
        deciding = "A value is reproduced if it is in the range of 95% of our means at the paper's sample size"
        deciding += ", allowing for both standard errors. " if spec.standard_errors else ". "
        return of_table(spec.title, table, (deciding * bool(spec.published) + spec.note).strip())
    table = first[[*by, "n"]].copy()
    for measure, each in found.items():
        ours = first[by].merge(each, how="left") if by else each
        table[measure] = [
            _cell(row, papers[measure].get(i)) for i, row in enumerate(ours[["mean", "low", "high"]].itertuples())
        ]
    unit = "errors" if spec.standard_errors else "deviations"
    key = f"Cells are ours / the paper's (the distance in its standard {unit}). * marks a value that differs."
    return of_table(
        spec.title,
        table,
        f"{key if spec.published else 'Cells are means, with their 95% intervals.'} {spec.note}".strip(),
    )


def _cell(ours: Any, verdict: Any) -> str:
    if verdict is None:
        return f"{text(ours.mean)} ({_range(ours.low, ours.high)})" if pd.notna(ours.low) else text(ours.mean)
    distance = f" ({verdict.distance:+.1f})" if pd.notna(verdict.distance) else ""
    return f"{text(ours.mean)} / {text(verdict.published)}{distance}{'*' if verdict.verdict == 'differs' else ''}"


def claims(results: Analysed, details: bool) -> Iterator[Section]:
    """Without `details`, only a claim that was not judged says why."""
    rows = []
    for claim in results.claims[results.claims["kind"] == "claim"].itertuples():
        brief = f"{claim.verdict}: {claim.detail}" if claim.verdict == "not judged" else claim.verdict
        rows.append(
            [claim.source, claim.verdict, claim.detail.replace("; ", "\n")] if details else [claim.source, brief]
        )
    if rows:
        yield Section("Claims", ["claim", "verdict", *["ours"] * details], rows)


def predictors(results: Analysed) -> Iterator[Section]:
    if results.presentation.prediction:
        try:
            table = prediction.prediction(results)
        except NotRun as error:
            yield Section("Best early predictor", [], [], f"Not shown: {error}.")
        else:
            note = "Chosen on even replications. rho is the rank correlation on the odd ones, which were held out."
            yield of_table(
                "Best early predictor",
                table.loc[table["best"], ["world", "scope", "predictor", "sign", "rho", "low", "high"]],
                note,
            )


def rates(results: Analysed) -> Iterator[Section]:
    """The rates that were chosen for the user, and the columns that were scaled."""
    if "learning" in results.names:
        table = results.table("learning")
        if (shown := table["rate_chosen"] | (table["columns_scaled"] > 0)).any():
            note = "Where layers have rates of their own, they are listed from the first. learning.csv has them all"
            note += ", and scaling.csv has each column's scale." if "scaling" in results.names else "."
            yield of_table("Rates and scaling", table[shown].drop(columns="condition"), note)


def by_reading(results: Analysed) -> Iterator[Section]:
    """In a study with readings, these stand in for its claims and for its tables of published values."""
    spec = results.presentation.readings
    assert spec
    if (results.claims["kind"] == "claim").any():
        note = "The count of readings that give each verdict. claims.csv has every one."
        yield of_table("Claims, over the readings", readings.shares(results, results.claims), note)
    if len(fits := results.readings):
        spread = bool(results.claims["distance"].notna().any())
        form = "{near} near, " * spread + "{reproduced} reproduced, of {judged}"
        cells = [form.format(**row) if row["judged"] else "not judged" for row in fits.to_dict("records")]
        wide = fits.assign(cell=cells).pivot(index="reading", columns="table", values="cell")[fits["table"].unique()]
        table = fits.drop_duplicates("reading").set_index("reading")[[*spec.by, *spec.choices, "kept"]].join(wide)
        note = "A published mean is near if ours is within one of its standard deviations. " * spread
        yield of_table("How each reading fits", table, note + "Kept is the share of networks that count.")
    if len(moved := results.choices):
        keys = [*spec.by, "choice", "level", "against"]
        cells = ["{ratio:.2g} ({lowest:.2g} to {highest:.2g})".format(**row) for row in moved.to_dict("records")]
        table = moved.assign(cell=cells).pivot_table("cell", keys, "measure", "first", sort=False).reset_index()
        note = "The ratio of means between conditions that differ only in that choice: its median, and its range."
        yield of_table("What each choice moves", table, note)
    for table_spec in results.presentation.tables:
        if not table_spec.published and not table_spec.significant:
            yield from declared(results, table_spec)


def for_terminal(results: Analysed) -> list[Section]:
    if results.presentation.readings:
        return list(by_reading(results))
    chosen = [next(declared(results, spec)) for spec in results.presentation.tables if spec.terminal]
    return [*(chosen or [summary(results)]), *claims(results, details=False), *predictors(results), *rates(results)]


def main_tables(results: Analysed) -> list[Section]:
    if results.presentation.readings:
        return [*by_reading(results), *predictors(results), *rates(results)]
    tables = [section for spec in results.presentation.tables for section in declared(results, spec)]
    return [*(tables or [summary(results)]), *claims(results, details=True), *predictors(results), *rates(results)]


def appendix(results: Analysed) -> Iterator[Section]:
    if results.presentation.tables:
        yield summary(results)
    means = results.claims[results.claims["kind"] == "mean"]
    if len(means) and not results.presentation.readings:
        table = means[["source", "subject", "published", "ours", "low", "high", "verdict", "detail"]]
        yield of_table(
            "Each published mean", table, "The interval is the central 95% of means of the paper's sample size."
        )
    if len(pairs := results.comparisons):
        note = "First minus second, paired by replication. p goes with the interval, and p_holm corrects for all these."
        yield of_table(
            "Paired comparisons of final SSE", pairs.sort_values("p_holm") if len(pairs) > MOST_ROWS else pairs, note
        )
    if "phases" in results.names and (phases := results.table("phases").dropna(subset="reached")).size:
        groups = phases.groupby([*results.factors, "phase"], sort=False, dropna=False)
        table = groups.agg(
            mean_epochs=("epochs", "mean"), most_epochs=("epochs", "max"), share_reached=("reached", "mean")
        )
        yield of_table(
            "Phases that end at a criterion", table.reset_index(), "One that missed its criterion ran to the cap."
        )
    if "absent" in results.names:
        table = results.raw("absent").groupby(["diagnostic", "reason"]).size().rename("conditions").reset_index()
        yield of_table("Diagnostics that do not apply", table)
