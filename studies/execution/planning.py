"""What remains of a study, cut into chunks, and what it will cost."""

import math
import shutil
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from curricula import Environment, InputError
from evolve.lives import world_of
from evolve.running import bytes_per_run
from simnet import engines
from simnet.diagnostics.catalogue import DIAGNOSTICS
from simnet.diagnostics.representations import MOST_POINTS
from simnet.engines import costs
from simnet.learning.cohort import Cohort
from studies.execution.chunks import MOST_MATRICES, Chunk, Piece
from studies.execution.store import Store
from studies.spec.conditions import Condition
from studies.spec.study import Study

_CHUNK_SECONDS = (0.25, 60.0)
"""The range of a chunk's time on one core. A longer study has longer chunks, so that its files stay few."""
_CHUNK_BYTES = 2**27
_RUNS_PER_CHUNK = 4
_BYTES_PER_ROW = 600
"""Of the tables with a row per network or per task, which are the only ones held whole."""


@dataclass(frozen=True)
class Estimate:
    networks: int
    """Still to train."""
    total: int
    seconds: float
    """On one core."""


class Planner:
    """For some or all of a study's conditions."""

    def __init__(self, study: Study, chosen: list[Condition]) -> None:
        longest: dict[str, Condition] = {}
        for each in sorted(chosen, key=lambda each: each.replications):
            longest[each.job.key] = each
        self.study = study
        self.conditions = [each for each in chosen if longest[each.job.key] is each]
        self.seconds = {each: _seconds(each) for each in self.conditions}
        """For one replication; in evolution, for one of its generations."""
        total = sum(self.seconds[each] * each.replications for each in self.conditions)
        self.chunk_seconds = min(max(total / 2000, _CHUNK_SECONDS[0]), _CHUNK_SECONDS[1])

    def estimate(self, store: Store) -> Estimate:
        """What remains to be done."""
        networks = total = 0
        seconds = 0.0
        for each in self.conditions:
            search, missing = each.job.search, _numbers(store.missing(each.job.key, 0, each.replications))
            steps, lives = (search.generations, search.population * search.lives) if search else (1, 1)
            left = (
                int((steps - store.lived(each.job.lineage, steps, each.replications)[missing]).sum())
                if search
                else len(missing)
            )
            networks, seconds = networks + left * lives, seconds + left * self.seconds[each]
            total += each.replications * steps * lives
        return Estimate(networks, total, seconds)

    def check_room(self, folder: Path, share: float, workers: int) -> None:
        """Refuse at once a study that cannot fit. `share` of it is still to do."""
        chunk = disk = rows = 0
        for each in self.conditions:
            env, cohort, search = each.env, each.job.cohort, each.job.search
            if search:
                chunk = max(chunk, _RUNS_PER_CHUNK * bytes_per_run(env, search))
                disk += (
                    each.replications
                    * (1 + search.generations // _between_checkpoints(each))
                    * search.population
                    * 8
                    * search.architecture.shape(env).size
                )
                rows += each.replications * (search.generations + search.population)
            else:
                chunk = max(chunk, costs.bytes_per_network(env, cohort))
                tracked = each.replications if each.job.recorded is None else min(each.job.recorded, each.replications)
                disk += tracked * costs.stored_bytes_per_network(env, cohort) + each.replications * 1000
                per_unit = cohort.model(env).units if _examines_units(each) else 0
                rows += each.replications * (1 + len(cohort.curriculum) + len(env.tasks) * (1 + per_unit // 4))
                rows += each.replications * (1 + len(cohort.curriculum)) * (1 + len(env.tasks)) // 4
                rows += each.job.items * each.replications * len(env.inputs[: env.measured]) * env.n_outputs // 2
                if each.job.diagnose and each.job.diagnose.distances:
                    pairs = min(len(env) * len(env.contexts), MOST_POINTS) ** 2 // 2
                    rows += min(each.replications, MOST_MATRICES) * (1 + len(cohort.curriculum)) * pairs // 5
                rows += each.job.keep_networks * each.replications * cohort.model(env).size // 60
        costs.check_memory(
            workers * chunk, "lower evolution.population" if self.study.evolves else "raise record_every"
        )
        costs.check_memory(rows * _BYTES_PER_ROW, "lower replications, or split the study")
        free = shutil.disk_usage(next(each for each in (folder, *folder.resolve().parents) if each.exists())).free
        if disk * share > free:
            advice = "raise record_every, set recorded, or lower replications"
            raise InputError(
                f"{folder} needs {disk * share / 2**30:,.2f} GB of disk, and {free / 2**30:,.2f} is free: {advice}"
            )

    def ready(self, store: Store) -> list[tuple[Environment, Chunk]]:
        """The missing chunks that wait for no other."""
        if self.study.evolves:
            return [(each.env, chunk) for each in self.conditions for chunk in self._next_generations(each, store)]
        chunks, filling = [], defaultdict[Hashable, list[Piece]](list)
        room: dict[Hashable, float] = defaultdict(float)
        for each in self.conditions:
            job, spans = each.job, store.missing(each.job.key, 0, each.replications)
            if not spans:
                continue
            group = (
                each.env,
                engines.batch_key(each.env, job.cohort, job.engine),
                repr(job.diagnose),
                (
                    job.items,
                    job.keep_networks,
                    *(bool(getattr(job.cohort.rule, name)) for name in ("clip", "noise", "pcgrad")),
                ),
            )
            cost = max(
                self.seconds[each] / self.chunk_seconds, costs.bytes_per_network(each.env, job.cohort) / _CHUNK_BYTES
            )
            if job.engine == "torch":
                together = self._stack(each)
            else:
                together = _lanes(cost, engines.numba.arrangement(each.env, job.cohort).usual)
            for span in _cut(spans, job.recorded, together):
                if job.engine == "torch" or not filling[group] or room[group] < cost * len(span):
                    filling[group], room[group] = [], 1.0
                    chunks.append((each.env, Chunk(filling[group])))
                filling[group].append(Piece(job, span.start, span.stop))
                room[group] -= cost * len(span)
        return chunks

    def _stack(self, condition: Condition) -> int:
        """Stacks are the same however often a study is stopped, so their rounding is too."""
        return min(32, engines.torch.stack_size(condition.env, condition.job.cohort, condition.job.device))

    def _next_generations(self, condition: Condition, store: Store) -> Iterator[Chunk]:
        """Each run goes on from its latest checkpoint, and is judged once that is of the last generation."""
        job, missing = condition.job, _numbers(store.missing(condition.job.key, 0, condition.replications))
        assert job.search
        lived, step = (
            store.lived(job.lineage, job.search.generations, condition.replications),
            _between_checkpoints(condition),
        )
        for done in np.unique(lived[missing]).tolist():
            for span in _cut(_spans(missing[lived[missing] == done].tolist()), None, _RUNS_PER_CHUNK):
                previous = store.checkpoint(job.lineage, done, span) if done else None
                generations = range(done, min(done - done % step + step, job.search.generations))
                yield Chunk([Piece(job, span.start, span.stop)], generations, previous)


def _numbers(spans: list[range]) -> np.ndarray:
    return np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for span in spans)])


def _between_checkpoints(condition: Condition) -> int:
    search = condition.job.search
    assert search
    return max(1, min(search.generations // 10, 10**8 // (search.population * len(condition.env) * 100)))


def _examines_units(condition: Condition) -> bool:
    asked = condition.job.diagnose
    return bool(
        asked and {"all", "selectivity", "specialisation", "task_variance", "variance_selectivity"} & set(asked.names)
    )


def _seconds(condition: Condition) -> float:
    env, job = condition.env, condition.job
    if job.search:
        life = Cohort(job.cohort.architecture, world_of(env, job.search).curriculum, job.cohort.rule, job.cohort.keys)
        return job.search.population * job.search.lives * (engines.numba.seconds_per_network(env, life) + 7e-5)
    seconds = engines.ENGINES[job.engine].seconds_per_network(env, job.cohort)
    if job.diagnose and job.engine == "numba":
        of_weights = any(name == "all" or name in DIAGNOSTICS.parts for name in job.diagnose.names)
        examined = 8 * of_weights + job.cohort.most_records(env) * len(job.diagnose.along)
        seconds += examined * 1e-9 * job.cohort.model(env).size * len(env) * len(env.contexts)
    return seconds


def _lanes(cost: float, fewest: int) -> int:
    """As many networks as make a chunk, in whole vectors where memory allows. A vector holds the `fewest`."""
    count = math.floor(1 / cost)
    return count - count % 16 if count >= 16 else max(count - count % 4, min(4, fewest))


def _spans(numbers: list[int]) -> list[range]:
    starts = [i for i, number in enumerate(numbers) if i == 0 or number != numbers[i - 1] + 1]
    return [range(numbers[a], numbers[b - 1] + 1) for a, b in zip(starts, [*starts[1:], len(numbers)])]


def _cut(spans: list[range], edge: int | None, size: int) -> Iterator[range]:
    """Cut at `edge`, and at every multiple of `size`."""
    for span in spans:
        cuts = {span.start, span.stop, *range(span.start + -span.start % size, span.stop, size)}
        edges = sorted(cuts | ({edge} if edge is not None and edge in span else set()))
        yield from map(range, edges, edges[1:])
