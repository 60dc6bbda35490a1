"""Chunks of work, and what running one gives. A chunk depends on nothing but its own description."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

import simnet
from curricula import Environment
from evolve.checkpoints import joined
from evolve.generations import Generation, Runs
from evolve.running import Evolution
from simnet.diagnostics.table import NAMES, OF_A_MOMENT
from simnet.model import wiring
from simnet.results import tables
from simnet.results.tables import Columns
from simnet.runtime import threads
from simnet.training import train_cohorts
from studies.spec.conditions import Job, diagnostic_names

Tables = dict[str, Columns]
"""Every table has a column `replication`: a network's, or a run's, position in the chunk."""

MAX_DRAWN = 20_000
"""The most connections for which a wiring is kept to draw."""


class Piece(NamedTuple):
    job: Job
    start: int
    stop: int


@dataclass(frozen=True)
class Chunk:
    pieces: list[Piece]
    device: str | None
    part: int = 0
    generations: range = range(0)
    """In evolution, a chunk is one piece, and part of its generations."""
    previous: Columns | None = None
    """The generation before those."""

    def __len__(self) -> int:
        return sum(piece.stop - piece.start for piece in self.pieces)


def execute(env: Environment, chunk: Chunk, workers: int = 1) -> Tables:
    with threads.serial_libraries:
        return _evolve(env, chunk, workers) if chunk.pieces[0].job.search else _train(env, chunk, workers)


def _columns(table: pd.DataFrame) -> Columns:
    """Without Python objects, which would need pickles."""
    plain = {name: column.astype(float) if column.dtype == "boolean" else column for name, column in table.items()}
    return {str(name): c.to_numpy() if c.dtype.kind in "biuf" else c.to_numpy(str) for name, c in plain.items()}


def _train(env: Environment, chunk: Chunk, workers: int) -> Tables:
    cohorts, job = [piece.job.networks(piece.start, piece.stop) for piece in chunk.pieces], chunk.pieces[0].job
    outcome = train_cohorts(env, cohorts, job.engine, workers, chunk.device)
    found = {"networks": tables.networks(env, outcome, cohorts), "tasks": tables.final(env, outcome, cohorts)}
    if job.diagnose:
        ends, parts = np.cumsum([len(each) for each in cohorts]).tolist(), []
        for piece, cohort, end in zip(chunk.pieces, cohorts, ends):
            first = end - len(cohort)
            run = simnet.Run(env, cohort, outcome.between(first, end), job.engine, chunk.device, first)
            parts.append(_diagnose(run, piece, workers))
        names = dict.fromkeys(name for part in parts for name in part)
        found = {name: pd.concat([part[name] for part in parts if name in part]) for name in names}
    found["phases"] = tables.phases(env, outcome, cohorts)
    records = {"replication": outcome.network.astype(np.int32), "phase": outcome.phase, "epoch": outcome.epoch}
    records |= {"presentations": outcome.presentations, "values": outcome.values}
    return {name: _columns(table) for name, table in found.items()} | {"records": records}


def _diagnose(run: simnet.Run, piece: Piece, workers: int) -> dict[str, pd.DataFrame]:
    asked, tracked = piece.job.diagnose, run.cohort.keep_weights
    assert asked
    names, along = diagnostic_names(asked.names), diagnostic_names(asked.along, along=True) if tracked else []
    result = simnet.diagnose(run, names, along=along, draws=asked.draws, workers=workers)
    networks = result.networks
    if asked.early and tracked:
        wanted = ["sse", *(name for name in names if name in OF_A_MOMENT)]
        early = simnet.diagnose(run, [], along=wanted, epochs=[asked.early], draws=asked.draws, workers=workers).history
        early = early.drop_duplicates("replication").set_index("replication")
        kept = [name for name in early if name in (*NAMES, "sse", "mae", "mistaken")]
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
    return {name: table for name, table in found.items() if len(table)}


def _projections(run: simnet.Run) -> pd.DataFrame:
    """The first held-out stimulus, and the first network's drive to its outputs in each context."""
    stimulus = run.env.split(True).stimuli[:1]
    drive = run.networks[0].activity(stimulus, run.env.controls).drive[0, :, 0]
    rows = {"input": stimulus[0], **{"+".join(tasks): each for tasks, each in zip(run.env.contexts, drive)}}
    parts = [pd.DataFrame({"replication": run.first, "context": name, "value": each}) for name, each in rows.items()]
    return pd.concat(parts).assign(images=len(run.env.groups))


def _evolve(env: Environment, chunk: Chunk, workers: int) -> Tables:
    ((job, start, stop),) = chunk.pieces
    assert job.search
    runs, history = Runs(env, job.search, job.seed, range(start, stop), workers), []
    last = chunk.previous and Generation.from_arrays(chunk.generations.start - 1, chunk.previous)
    for _ in chunk.generations:
        last, rows = runs.advance(last or None)
        history.append(rows)
    assert isinstance(last, Generation)
    found = {"generations": pd.DataFrame(joined(history))}
    if chunk.generations.stop == job.search.generations:
        found |= _champions(env, job, Evolution(runs, last, found["generations"]), workers)
    result = {name: _columns(table.assign(replication=table["replication"] - start)) for name, table in found.items()}
    return result | {"state": {"replication": np.arange(stop - start), **last.arrays()}}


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
                run, diagnostic_names(job.diagnose.names), draws=job.diagnose.draws, workers=workers
            ).networks
            diagnosed.append(table[[name for name in table if name in NAMES]].mean())
    found = {
        "networks": final.join(pd.DataFrame(diagnosed)) if diagnosed else final,
        "population": evolution.population,
    }
    return found | ({"wiring": pd.concat(edges)} if edges else {})
