"""Chunks of work, and what running one gives. A chunk depends on nothing but its own description."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import simnet
from curricula import Environment
from evolve.generations import Generation, Runs, State
from evolve.running import Evolution
from simnet import engines
from simnet.diagnostics.catalogue import DIAGNOSTICS, NAMES
from simnet.diagnostics.representations import Points
from simnet.model import wiring
from simnet.model.ports import Ports
from simnet.results import tables
from simnet.results.tables import Columns
from simnet.runtime import threads
from studies.spec.conditions import Job, diagnostic_names

Tables = dict[str, Columns]
"""Every table has a column `replication`: a network's, or a run's, position in the chunk."""

MOST_MATRICES = 10
"""The first so many replications of a condition keep their distance matrices."""

MAX_DRAWN = 20_000
"""The most connections for which a wiring is kept to draw."""


class Piece(NamedTuple):
    """Some consecutive replications of one job."""

    job: Job
    start: int
    stop: int


@dataclass(frozen=True)
class Chunk:
    """Work that is done, and stored, at once."""

    pieces: list[Piece]
    generations: range = range(0)
    """In evolution, a chunk is one piece, and these of its generations. With none, it judges the champions."""
    previous: Tables | None = None
    """The checkpoint before those."""

    def __len__(self) -> int:
        return sum(piece.stop - piece.start for piece in self.pieces)


def execute(env: Environment, chunk: Chunk, workers: int = 1) -> Tables:
    """Train or evolve it."""
    with threads.serial_libraries:
        return _evolve(env, chunk, workers) if chunk.pieces[0].job.search else _train(env, chunk, workers)


def _columns(table: pd.DataFrame) -> Columns:
    """Without Python objects, which would need pickles."""
    plain = {name: column.astype(float) if column.dtype == "boolean" else column for name, column in table.items()}
    return {str(name): c.to_numpy() if c.dtype.kind in "biuf" else c.to_numpy(str) for name, c in plain.items()}


def _train(env: Environment, chunk: Chunk, workers: int) -> Tables:
    cohorts, job = [piece.job.networks(piece.start, piece.stop) for piece in chunk.pieces], chunk.pieces[0].job
    outcome = engines.train(env, cohorts, job.engine, workers, job.device)
    found = {"networks": tables.networks(env, outcome, cohorts), "tasks": tables.final(env, outcome, cohorts)}
    if job.diagnose:
        ends, parts = np.cumsum([len(each) for each in cohorts]).tolist(), []
        for piece, cohort, end in zip(chunk.pieces, cohorts, ends):
            first = end - len(cohort)
            run = simnet.Run(env, cohort, outcome.between(first, end), job.engine, job.device, first, workers)
            parts.append(_diagnose(run, piece, workers))
        names = dict.fromkeys(name for part in parts for name in part)
        found = {name: pd.concat([part[name] for part in parts if name in part]) for name in names}
    found["phases"] = tables.phases(env, outcome, cohorts)
    if job.items:
        found["items"] = tables.items(
            env,
            simnet.Networks(cohorts[0].model(env, job.device), Ports.of(env), outcome.weights),
            np.concatenate([each.keys for each in cohorts]),
        )
    kept = {"replication": np.arange(len(outcome.weights)), "parameters": outcome.weights}
    records = {"replication": outcome.network.astype(np.int32), "phase": outcome.phase, "epoch": outcome.epoch}
    records |= {"presentations": outcome.presentations, "values": outcome.values}
    return (
        {name: _columns(table) for name, table in found.items()}
        | {"records": records}
        | ({"weights": kept} if job.keep_networks else {})
    )


def _diagnose(run: simnet.Run, piece: Piece, workers: int) -> dict[str, pd.DataFrame]:
    asked, tracked = piece.job.diagnose, run.cohort.keep_weights
    assert asked
    names, along = diagnostic_names(asked.names), diagnostic_names(asked.along, along=True) if tracked else []
    options: dict[str, Any] = {"draws": asked.draws, "layer": asked.layer, "workers": workers}
    result = simnet.diagnose(run, names, along=along, **options)
    networks = result.networks
    if asked.early and tracked:
        wanted = ["sse", *(name for name in names if name in DIAGNOSTICS.parts)]
        early = simnet.diagnose(run, [], along=wanted, epochs=[asked.early], **options).history
        early = early.drop_duplicates("replication").set_index("replication")
        kept = [name for name in early if name in (*DIAGNOSTICS.parts, "sse", "mae", "mistaken")]
        networks = networks.join(early[kept].add_prefix("early_"), on="replication")
    absent = pd.DataFrame(
        {"replication": run.first, "diagnostic": list(result.absent), "reason": list(result.absent.values())}
    )
    found = {
        "networks": networks,
        "tasks": result.tasks,
        "units": result.units,
        "along": result.history,
        "absent": absent,
    }
    if asked.projections and piece.start == 0:
        found["projections"] = _projections(run)
    if asked.distances and piece.start < MOST_MATRICES:
        found |= _distances(run.between(0, MOST_MATRICES - piece.start), asked.layer)
    return {name: table for name, table in found.items() if len(table)}


def _distances(run: simnet.Run, layer: int) -> dict[str, pd.DataFrame]:
    """Each network's distance matrix as each phase ends, above its diagonal, and what its rows stand for."""
    cohort = replace(run.cohort, keep_weights=True, record_every=None, record_trials=None, measures=())
    outcome, pairs, rows = engines.train(run.env, [cohort], run.engine, run.workers, run.device), [], []
    for i in np.flatnonzero(~outcome.diverged).tolist():
        env, own = run.environment(run.first + i), outcome.between(i, i + 1)
        points, networks = Points.of(env), replace(run.networks, parameters=own.snapshots, clocks=None)
        first, second = np.triu_indices(len(points.rows), 1)
        for phase, matrix in zip(own.phase, points.distances(env, networks, networks.layer_index(layer))):
            columns = {"phase": phase, "first": first, "second": second, "distance": matrix[first, second]}
            pairs.append(pd.DataFrame({"replication": run.first + i, **columns}))
        rows.append(pd.DataFrame({"replication": run.first + i, "label": points.labels(env), "task": points.tasks}))
    return {"distances": pd.concat(pairs), "points": pd.concat(rows)} if rows else {}


def _projections(run: simnet.Run) -> pd.DataFrame:
    """The first held-out stimulus, and the first network's drive to its outputs in each context."""
    stimulus = run.environment(run.first).split(True).stimuli[:1]
    drive = run.networks[0].activity(stimulus, run.env.controls).drive[0, :, 0]
    rows = {"input": stimulus[0], **{"+".join(tasks): each for tasks, each in zip(run.env.contexts, drive)}}
    parts = [pd.DataFrame({"replication": run.first, "context": name, "value": each}) for name, each in rows.items()]
    return pd.concat(parts).assign(images=len(run.env.groups))


def _evolve(env: Environment, chunk: Chunk, workers: int) -> Tables:
    ((job, start, stop),) = chunk.pieces
    assert job.search
    runs, state = Runs(env, job.search, job.seed, range(start, stop), workers), None
    if chunk.previous:
        rows = chunk.previous["course"] | {"replication": chunk.previous["course"]["replication"] + start}
        state = State(Generation.from_arrays(chunk.generations.start - 1, chunk.previous["state"]), [rows])
    for state in runs.evolve(state, chunk.generations.stop):  # noqa: B007, B020
        pass
    assert state
    evolution = Evolution.of(runs, state)
    if chunk.generations:
        found, own = (
            {"course": evolution.generations},
            {"state": {"replication": np.arange(stop - start), **state.last.arrays()}},
        )
    else:
        found, own = {"generations": evolution.generations, **_champions(runs.world.env, job, evolution, workers)}, {}
    return {
        name: _columns(table.assign(replication=table["replication"] - start)) for name, table in found.items()
    } | own


def _champions(env: Environment, job: Job, evolution: Evolution, workers: int) -> dict[str, pd.DataFrame]:
    search, final, edges, diagnosed = evolution.runs.search, evolution.final, [], []
    for replication, champion in zip(evolution.runs.replications, evolution.champions):
        if champion.architecture.shape(env).size <= MAX_DRAWN:
            edges.append(wiring.edges(env, champion.architecture).assign(replication=replication))
        if job.diagnose:
            run = simnet.train(
                env,
                champion.architecture,
                champion.curriculum,
                rule=champion.rule,
                weights=champion.weights,
                replications=search.trials,
                seed=job.seed,
                first=replication * search.trials,
                workers=workers,
                record_every=None,
            )
            table = simnet.diagnose(
                run,
                diagnostic_names(job.diagnose.names),
                draws=job.diagnose.draws,
                layer=job.diagnose.layer,
                workers=workers,
            ).networks
            diagnosed.append(table[[name for name in table if name in (*NAMES, *DIAGNOSTICS.parts)]].mean())
    found = {
        "networks": final.join(pd.DataFrame(diagnosed)) if diagnosed else final,
        "population": evolution.population,
    }
    return found | ({"wiring": pd.concat(edges)} if edges else {})
