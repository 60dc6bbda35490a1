"""Tidy tables from an outcome. `replication` is a network's position in it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment
from curricula.coding import Scale
from simnet.learning.cohort import Cohort, Outcome
from simnet.learning.criteria import criterion, meets, standing
from simnet.learning.syllabus import watched
from simnet.model.measures import MEASURES
from simnet.model.networks import Networks

STATUSES = ("ok", "diverged")
Columns = dict[str, np.ndarray]


def measure_names(env: Environment, measures: Sequence[str] = MEASURES) -> list[str]:
    """The measures on the training patterns, and then on any held-out ones."""
    return ["test_" * held_out + name for held_out in env.splits for name in measures]


def score_names(env: Environment) -> list[str]:
    """The values of the column `task`."""
    return [score.name for score in env.scores()]


def _measures(env: Environment, outcome: Outcome, records: Any, words: Callable[..., Any]) -> dict[str, Any]:
    """`words` makes a column of text from codes and names."""
    names = score_names(env)
    network, values = outcome.network[records], outcome.values[records]
    columns = {
        "replication": network.repeat(len(names)),
        "phase": outcome.phase[records].repeat(len(names)),
        "epoch": outcome.epoch[records].repeat(len(names)),
        "presentations": outcome.presentations[records].repeat(len(names)),
        "task": words(np.tile(np.arange(len(names), dtype=np.int16), len(network)), names),
    }
    measures = (each for part in np.split(values, len(env.splits), axis=1) for each in np.moveaxis(part, 2, 0))
    columns |= {
        name: each.astype(np.float64).ravel() for name, each in zip(measure_names(env, outcome.measures), measures)
    }
    return columns | {"status": words(outcome.diverged.view(np.int8)[network].repeat(len(names)), STATUSES)}


def history(env: Environment, outcome: Outcome) -> pd.DataFrame:
    """One row per record and task."""
    return pd.DataFrame(_measures(env, outcome, slice(None), pd.Categorical.from_codes), copy=False)


def final(env: Environment, outcome: Outcome, cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """One row per network and task."""
    columns = _measures(env, outcome, outcome.last, lambda codes, names: np.array(names, object)[codes])
    del columns["phase"]
    columns["epochs"] = columns.pop("epoch")
    columns["presentations"] = columns.pop("presentations")
    columns["at_chance"] = at_chance(env, outcome, cohorts).repeat(len(env.target_variation))
    return pd.DataFrame(columns, copy=False)


def at_chance(env: Environment, outcome: Outcome, cohorts: Sequence[Cohort]) -> np.ndarray:
    """Which networks end no better than a constant answer, on the tasks of their last phase of learning."""
    own, first = np.zeros((len(outcome.weights), len(env.target_variation)), bool), 0
    for cohort in cohorts:
        reached = outcome.phase[outcome.last[first : first + len(cohort)]].max(initial=0)
        if last := next((phase for phase in reversed(cohort.curriculum.phases[:reached]) if phase.epochs), None):
            own[first : first + len(cohort)] = watched(env, last)
        first += len(cohort)
    each = outcome.constant_sse
    constant = (own * (cohort.full.output.constant_sse(env, cohort.rule.targets) if each is None else each)).sum(1)
    return ((outcome.values[outcome.last, : own.shape[1], 0] * own).sum(1) >= constant) & (constant > 0)


def totals(env: Environment, values: np.ndarray, measures: Sequence[str] = MEASURES) -> Columns:
    """The measures over all tasks, from values (record, score, measure). Accuracy and a user's own are means."""
    merged: list[np.ndarray] = []
    for held_out, part in zip(env.splits, np.split(values, len(env.splits), axis=1)):
        cells = np.array([len(s.rows) * (s.columns.stop - s.columns.start) for s in env.scores(held_out)])
        sse, aae, mae, mistaken, *others = np.ascontiguousarray(part.T, np.float64)
        merged += [sse.sum(0), (aae * cells[:, None]).sum(0) / cells.sum(), mae.max(0), mistaken.sum(0)]
        with np.errstate(invalid="ignore"):
            merged += [np.nansum(each, 0) / np.isfinite(each).sum(0) for each in others]
    return dict(zip(measure_names(env, measures), merged))


def ends(env: Environment, outcome: Outcome) -> pd.DataFrame:
    """One row per network, phase and task, as the phase ended. Phase 0 is before learning."""
    return pd.DataFrame(_measures(env, outcome, outcome.ends, pd.Categorical.from_codes), copy=False)


def trials(env: Environment, outcome: Outcome) -> pd.DataFrame:
    """One row per network and trial, from an outcome that kept them."""
    assert outcome.trials
    lengths = np.diff(outcome.presentations[outcome.ends], prepend=0).clip(min=0)
    network, counts = outcome.network[outcome.ends].repeat(lengths), outcome.presentations[outcome.last]
    packed = np.packbits(outcome.trials.taught, axis=1)
    _, examples, codes = np.unique(packed.view(f"S{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    names = ["+".join(itertools.compress(score_names(env), each)) for each in outcome.trials.taught[examples]]
    columns = {
        "replication": network,
        "phase": outcome.phase[outcome.ends].repeat(lengths),
        "trial": np.arange(1, len(network) + 1) - (counts.cumsum() - counts)[network],
        "task": pd.Categorical.from_codes(codes, names),
        "item": outcome.trials.items,
    }
    return pd.DataFrame(columns, copy=False)


def items(env: Environment, networks: Networks, keys: np.ndarray) -> pd.DataFrame:
    """One row per network, task, measured pattern and output, with the answer and the target in their own units."""
    if not env.source:
        return _items(env, networks)
    parts = (_items(env.drawn(key), networks[i]).assign(replication=np.int32(i)) for i, key in enumerate(keys))
    return pd.concat(parts, ignore_index=True)


def _items(env: Environment, networks: Networks) -> pd.DataFrame:
    parts = []
    for held_out in env.splits:
        for score, answers in zip(env.scores(held_out), networks.answers(env, held_out)):
            scale = Scale(*(each[score.columns] for each in env.target_scale))
            outputs, targets = (
                scale.values(answers),
                scale.values(env.wanted(score.context, score.rows, held_out)[:, score.columns]),
            )
            network, row, unit = np.indices(outputs.shape, np.int32).reshape(3, -1)
            labels = np.array(env.labels.get(score.name, range(outputs.shape[2]))).astype(str).astype(object)
            own = {"replication": network, "task": score.name, "held_out": held_out, "item": score.rows[row]}
            parts.append(
                pd.DataFrame(own | {"unit": labels[unit], "output": outputs.ravel(), "target": targets[row, unit]})
            )
    return pd.concat(parts).sort_values("replication", kind="stable", ignore_index=True)


def networks(env: Environment, outcome: Outcome, cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """One row per network. `peak_mistaken` is unknown for one that was not recorded along training."""
    followed = np.repeat(
        [bool(each.record_every or each.record_trials) for each in cohorts], [len(each) for each in cohorts]
    )
    mistaken = outcome.values[:, : len(env.scores()), MEASURES.index("mistaken")].sum(1, dtype=np.float64)
    columns = {
        "replication": np.arange(len(outcome.weights)),
        "status": np.array(STATUSES)[outcome.diverged.view(np.int8)],
        "epochs": outcome.epoch[outcome.last],
        "presentations": outcome.presentations[outcome.last],
        "at_chance": at_chance(env, outcome, cohorts),
        **totals(env, outcome.values[outcome.last], outcome.measures),
        "peak_mistaken": np.where(followed, np.maximum.reduceat(mistaken, np.r_[0, outcome.last[:-1] + 1]), np.nan),
    }
    return pd.DataFrame(columns)


def phases(env: Environment, outcome: Outcome, cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """The epochs that each phase took, its own tasks' SSE and accuracy as it ended, and if that met its criterion."""
    at = np.flatnonzero(outcome.phase[outcome.ends] > 0)
    ends, starts = outcome.ends[at], outcome.ends[at - 1]
    cohort = np.repeat(np.arange(len(cohorts)), [len(each) for each in cohorts])[outcome.network[ends]]
    row = np.cumsum([0] + [len(each.curriculum) for each in cohorts])[cohort] + outcome.phase[ends] - 1
    listed = [phase for each in cohorts for phase in each.curriculum]
    own = np.array([watched(env, phase) for phase in listed])[row]
    limits = np.array([criterion(phase) for phase in listed])[row]
    sse, accuracy = standing(outcome.values[ends], own)
    columns = {
        "replication": outcome.network[ends],
        "phase": outcome.phase[ends],
        "epochs": outcome.epoch[ends] - outcome.epoch[starts],
        "presentations": outcome.presentations[ends] - outcome.presentations[starts],
        "end": outcome.epoch[ends],
        "sse": sse,
        "accuracy": accuracy,
        "reached": pd.arrays.BooleanArray(
            meets(sse, accuracy, *limits.T), ~np.array([each.has_criterion for each in listed])[row]
        ),
    }
    return pd.DataFrame(columns)


def chance(env: Environment) -> pd.Series:
    """Each score's accuracy under random answers."""
    tasks = env.contexts if env.cued else [[task] for task in env.tasks]
    return pd.Series([np.mean(list(map(env.chance, each))) for each in tasks], score_names(env), name="chance")


def accuracies(ends: pd.DataFrame, chance: pd.Series) -> pd.DataFrame:
    """(phase, task): the mean accuracy as each phase ended, held out if it can be, with a first row for `chance`."""
    measure = "test_accuracy" if "test_accuracy" in ends and ends["test_accuracy"].notna().any() else "accuracy"
    means = ends.groupby(["phase", ends["task"].astype(str)])[measure].mean().unstack()[chance.index]
    table = pd.concat([chance.to_frame("chance").T, means])
    return pd.concat([table, table.mean(axis=1).rename("average")], axis=1).rename_axis(index="phase", columns=measure)


def rates(cohort: Cohort) -> dict[int, str]:
    """The rate from each phase on, as text. Where layers differ, it lists them from the first."""
    rows: dict[int, str] = {}
    for number, phase in enumerate(cohort.curriculum, 1):
        text = ", ".join(f"{rate:g}" for rate in np.atleast_1d(np.array(cohort.rule.during(phase).rate)))
        if text != next(reversed(rows.values()), None):
            rows[number] = text
    return rows


def scaling(env: Environment) -> pd.DataFrame:
    """One row per input or output that is scaled. Its value is `offset + span * activity`."""
    outputs = [f"{name}[{i}]" for name, each in env.groups.items() for i in range(each.stop - each.start)]
    inputs = env.input_names or [f"inputs[{i}]" for i in range(env.n_inputs)]
    sides = (("input", inputs, env.input_scale), ("target", outputs, env.target_scale))
    parts = [
        pd.DataFrame({"side": side, "column": names, **scale._asdict()})[scale.changed] for side, names, scale in sides
    ]
    return pd.concat(parts, ignore_index=True)
