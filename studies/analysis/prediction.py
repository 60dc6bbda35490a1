"""Which diagnostics agree, and which early one predicts a network's failure. Environments are kept apart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from studies.analysis.folder import Folder, NotRun

SCOPES = ("within conditions", "across conditions")


def _ranked(results: Folder, columns: list[str]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Per environment and scope, centred ranks. Within conditions, each is ranked among its own replications."""
    table = results.values("sse")
    for world, rows in table.groupby(results.raw("conditions")["world"].to_numpy()[table["condition"]], sort=False):
        known = rows[[name for name in dict.fromkeys(columns) if name in rows]].dropna(axis=1, how="all")
        within = known.groupby(rows["condition"]).rank(pct=True)
        for scope, ranks in zip(
            SCOPES, ((within - within.groupby(rows["condition"]).transform("mean")).round(12), known.rank())
        ):
            yield str(world), scope, ranks.set_index(rows["replication"])


def agreement(results: Folder) -> pd.DataFrame:
    """Spearman correlations between the final diagnostics."""
    spec = results.presentation.prediction
    if spec is None or not spec.agreement:
        raise NotRun("the study has no prediction.agreement")
    parts = [
        ranks.corr()
        .rename_axis("first")
        .reset_index()
        .melt("first", var_name="second", value_name="rho")
        .assign(world=world, scope=scope)
        for world, scope, ranks in _ranked(results, spec.agreement)
    ]
    return pd.concat(parts, ignore_index=True)


def prediction(results: Folder) -> pd.DataFrame:
    """Each `early_` diagnostic's rank correlation with the target.

    Even replications choose its sign and the best predictor. Odd ones, held out, give `rho` and its interval, so a
    negative `rho` means that the sign did not carry over.
    """
    spec, early = results.presentation.prediction, [name for name in results.networks if name.startswith("early_")]
    if spec is None or not early or spec.target not in results.networks:
        raise NotRun("prediction needs diagnostics.early, and a target that is measured")
    parts = []
    for world, scope, ranks in _ranked(results, [spec.target, *early]):
        even, odd = (ranks[ranks.index % 2 == half] for half in (0, 1))
        chosen, judged = (half.corr()[spec.target].drop(spec.target) for half in (even, odd))
        rho, n = (np.sign(chosen) * judged).dropna(), odd.count()
        half = 1.96 * np.sqrt(1.06 / (n[rho.index] - 3).clip(lower=1))  # Fieller, Hartley and Pearson's variance
        z = np.arctanh(rho.clip(-0.999999, 0.999999))
        found = {
            "sign": np.sign(chosen),
            "chosen_on": chosen.abs(),
            "rho": rho,
            "low": np.tanh(z - half),
            "high": np.tanh(z + half),
        }
        table = (
            pd.DataFrame(found)
            .dropna()
            .sort_values("chosen_on", ascending=False)
            .rename_axis("predictor")
            .reset_index()
        )
        parts.append(table.assign(world=world, scope=scope, best=table.index == 0))
    return pd.concat(parts, ignore_index=True)
