"""Every diagnostic that applies to a run, in one call."""

import html
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from curricula import InputError, checks
from simnet import engines
from simnet.diagnostics import course, performance
from simnet.diagnostics.activity import mean_of_known
from simnet.diagnostics.case import Absent, Case, Findings, Probe
from simnet.diagnostics.catalogue import DIAGNOSTICS, NAMES
from simnet.learning.cohort import Outcome
from simnet.model.measures import MEASURES
from simnet.results import tables
from simnet.results.run import Run
from simnet.runtime import devices, threads


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """What `diagnose` found, as DataFrames.

    `networks`, `tasks`, `units` and `history` have a row for each replication and, in turn: nothing more, each task,
    each hidden unit and task, and each record. `absent` says why each missing diagnostic does not apply.

    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> found = simnet.diagnose(run)
    >>> len(found.networks), len(found.tasks), "ct1" in found.absent
    (3, 6, True)
    """

    networks: pd.DataFrame
    """One row per replication."""
    tasks: pd.DataFrame
    """One row per replication and task: the final measures, forgetting, transfer and savings."""
    units: pd.DataFrame
    """One row per replication, hidden unit and task: `task_selectivity` and `lesion_cost`."""
    history: pd.DataFrame
    """One row per replication and record, if they were asked for `along` training."""
    absent: dict[str, str]
    """Why each missing diagnostic does not apply."""

    def summary(self) -> pd.DataFrame:
        """Each diagnostic's mean, standard deviation and count, over the networks."""
        return self.networks.drop(columns=["replication", "status", "at_chance"]).agg(["mean", "std", "count"]).T

    def __repr__(self) -> str:
        reasons = [f"{name}: absent, because {reason}" for name, reason in self.absent.items()]
        return "\n".join([self.summary().to_string(float_format="{:.4g}".format), *reasons])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{name}: {html.escape(reason)}</li>" for name, reason in self.absent.items())
        return f"{self.summary().to_html(float_format='{:.4g}'.format)}<p>Absent:</p><ul>{reasons}</ul>"


def diagnose(
    run: Run,
    names: Sequence[str] | None = None,
    *,
    along: bool | Sequence[str] = False,
    epochs: Sequence[float] | None = None,
    draws: int = 100,
    layer: int = -1,
    workers: int | None = None,
) -> Diagnostics:
    """The diagnostics in `names`, or all the built-in ones, of the trained networks.

    `along` adds them, or those that it lists, at every record of the run, or at the records of `epochs` only.
    A run that did not keep its weights is replayed for that. `draws` is the count of crossed stimuli.
    `layer` is the hidden layer whose geometry is taken: 1 is the first, and -1 the last.
    `workers` is the count of threads.

    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> len(simnet.diagnose(run, ["conflict"], along=True).history)
    30
    """
    if not isinstance(run, Run):
        advice = "saved networks become one with simnet.train(..., weights=networks) at a rate of 0"
        raise InputError(f"diagnose needs a Run, not {type(run).__name__}: {advice}")
    names = check_names(NAMES if names is None else names)
    probe, outcome = Probe(run.env, checks.integer("draws", draws, 1)), run.outcome
    examiner = _Examiner(run, probe, run.networks.layer_index(layer), threads.resolve_workers(workers))
    found = examiner.examine(
        names, outcome.weights, outcome.phase[outcome.last], np.arange(len(run.cohort)), ended=True
    )
    if set(names) & set(course.NAMES):
        found |= {name: value for name, value in course.course(run).items() if name in names}
    arrays = {name: value for name, value in found.items() if not isinstance(value, Absent)}
    per_task = {name: value for name, value in arrays.items() if value.ndim == 2}
    networks = tables.networks(run.env, outcome, [run.cohort]).assign(
        **{name: mean_of_known(value) for name, value in per_task.items()},
        **{name: value for name, value in arrays.items() if value.ndim == 1},
    )
    history = pd.DataFrame({"replication": []})
    if along:
        history = examiner.along(names if along is True else check_names(along, along=True), epochs)
        if "conflict" in history and run.cohort.record_every == 1 and epochs is None:
            once = history[(history["epoch"] > 0) & (history["epoch"] % 1 == 0)].drop_duplicates(
                ["replication", "epoch"]
            )
            networks["total_conflict"] = (
                once.groupby("replication")["conflict"].sum().where(pd.Series(~outcome.diverged))
            )
    return Diagnostics(
        run.numbered(networks),
        run.final.assign(**{name: value.ravel() for name, value in per_task.items()}),
        run.numbered(_units(run, {name: value for name, value in arrays.items() if value.ndim == 3})),
        run.numbered(history),
        {name: value.reason for name, value in found.items() if isinstance(value, Absent) and name in names},
    )


def check_names(names: Sequence[str], along: bool = False) -> tuple[str, ...]:
    """The names, if all are diagnostics that can be taken as asked."""
    if along and (whole := [name for name in checks.names("along", names) if name in course.NAMES]):
        raise InputError(f"{whole[0]} is of a whole run, so it cannot be taken along training")
    return tuple(
        checks.one_of("diagnostic", name, dict.fromkeys((*NAMES, *DIAGNOSTICS.parts, *MEASURES)))
        for name in checks.names("names", names)
    )


@dataclass(frozen=True)
class _Examiner:
    run: Run
    probe: Probe
    layer: int
    workers: int

    def _blocks(self, phases: np.ndarray, networks: np.ndarray, ended: bool, size: int) -> Iterator[np.ndarray]:
        """Rows that make one case: of one phase and environment, and of neighbouring networks if they have ended."""
        worlds = networks * bool(self.run.env.source)
        order = np.lexsort((phases, worlds))
        breaks = (np.diff(phases[order]) != 0) | (np.diff(worlds[order]) != 0) | (ended & (np.diff(order) != 1))
        for rows in np.split(order, np.flatnonzero(breaks) + 1):
            yield from (rows[start : start + size] for start in range(0, len(rows), size))

    def _stays_on_device(self, function: Callable[[Case], Findings]) -> bool:
        return self.run.device != devices.CPU and function in performance.ON_ANY_DEVICE

    def _parts(
        self,
        functions: list[Callable[[Case], Findings]],
        resident: bool,
        weights: np.ndarray,
        phases: np.ndarray,
        networks: np.ndarray,
        ended: bool,
    ) -> Iterator[tuple[np.ndarray, Findings]]:
        """Blocks of rows, each with what the functions find in it."""
        run, env, ever = self.run, self.run.env, np.any([stage.taught for stage in self.run.stages], axis=0)
        trained = engines.torch.resident(run.networks, run.device) if resident else run.networks
        patterns = len(env.inputs[: env.measured])
        if performance.from_draws in functions:
            patterns = max(patterns, 4 * self.probe.draws * bool(self.probe.distinct))
        blocks = list(self._blocks(phases, networks, ended, trained.at_once(patterns * len(env.contexts))))

        def work(rows: np.ndarray) -> Findings:
            stage, first, found = run.stages[max(phases[rows[0]], 1)], int(networks[rows[0]]), Findings()
            probe = Probe(env.drawn(run.cohort.keys[first]), self.probe.draws) if env.source else self.probe
            own = replace(trained, parameters=weights[rows], clocks=None)
            past = run.between(first, first + len(rows)) if ended else None
            case = Case(probe, own, stage.rule, stage.taught, ever, self.layer, past)
            with own.working(), np.errstate(invalid="ignore"):
                for function in functions:
                    threads.check_stop()
                    found |= function(case)
            return found

        with threads.serial_libraries:
            return zip(blocks, threads.in_parallel(work, blocks, 1 if env.source else self.workers))

    def examine(
        self, names: Sequence[str], weights: np.ndarray, phases: np.ndarray, networks: np.ndarray, ended: bool = False
    ) -> Findings:
        """The diagnostics of some weights, each taken from one of the run's `networks` during some phase."""
        chosen = list(dict.fromkeys(part.examine for name, part in DIAGNOSTICS.parts.items() if name in names))
        if not chosen or not len(weights):
            return {}
        blocks, parts = list[np.ndarray](), list[Findings]()
        for resident, functions in itertools.groupby(chosen, self._stays_on_device):
            for rows, part in self._parts(list(functions), resident, weights, phases, networks, ended):
                blocks.append(rows)
                parts.append(part)
        result, unwanted = Findings(), set(NAMES) - set(names)
        for name in dict.fromkeys(
            name for part in parts for name in part if name.partition("_layer")[0] not in unwanted
        ):
            known = [
                (rows, each) for rows, part in zip(blocks, parts) if isinstance(each := part.get(name), np.ndarray)
            ]
            if not known:
                result[name] = next(part[name] for part in parts if name in part)
                continue
            result[name] = values = np.full((len(weights), *known[0][1].shape[1:]), np.nan)
            for rows, each in known:
                values[rows] = each
            values[np.isnan(weights[:, 0])] = np.nan
        return result

    def along(self, names: Sequence[str], epochs: Sequence[float] | None) -> pd.DataFrame:
        """At every record, or at those of some epochs."""
        run = self.run

        def table(outcome: Outcome, first: int) -> pd.DataFrame:
            chosen = slice(None) if epochs is None else np.isin(outcome.epoch[outcome.kept], epochs)
            records = outcome.kept[chosen]
            columns = {"replication": outcome.network[records] + first, "phase": outcome.phase[records]}
            found = self.examine(names, outcome.snapshots[chosen], columns["phase"], columns["replication"])
            columns |= {"epoch": outcome.epoch[records], "presentations": outcome.presentations[records]}
            columns |= tables.totals(run.env, outcome.values[records], outcome.measures)
            return pd.DataFrame(columns | {k: v for k, v in found.items() if not isinstance(v, Absent) and v.ndim == 1})

        if run.cohort.keep_weights:
            return table(run.outcome, 0)
        pieces = engines.keeping_weights(run.env, run.cohort, run.engine)
        outcomes = (engines.train(run.env, [each], run.engine, self.workers, run.device) for each in pieces)
        return pd.concat(list(map(table, outcomes, np.cumsum([0, *map(len, pieces)]))), ignore_index=True)


def _units(run: Run, arrays: dict[str, np.ndarray]) -> pd.DataFrame:
    model = run.networks.model.dense
    if not arrays or not model:
        return pd.DataFrame({"replication": []})
    hidden = model.sizes[1:-1]
    network, unit, task = np.indices(next(iter(arrays.values())).shape).reshape(3, -1)
    columns = {
        "replication": network,
        "layer": np.repeat(np.arange(1, len(hidden) + 1), hidden)[unit],
        "unit": np.concatenate([np.arange(size) for size in hidden])[unit],
        "task": pd.Categorical.from_codes(task, run.env.tasks),
    }
    return pd.DataFrame(columns | {name: values.ravel() for name, values in arrays.items()})
