"""From cohorts to the driver's tables."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding
from numba import config

from curricula import Environment, InputError
from simnet.engines.numba.arrangement import Arrangement, choose
from simnet.engines.numba.layout import MOMENTUM, SHORT_LIST, Design, Layout
from simnet.engines.numba.pcgrad import MAX_GROUPS
from simnet.engines.numba.tables import NETWORK, STAGE, Lessons, Plan
from simnet.learning.cohort import Cohort
from simnet.learning.rules import Backprop, during, rates
from simnet.learning.syllabus import PLASTIC, Stage, Syllabus, Teaching
from simnet.model.architecture import Architecture, Shape
from simnet.model.measures import bounds
from simnet.runtime import streams

MAX_LESSON_BYTES = 2**32
_LEAST_SCALE = 1e-24
_LEAST_MOMENTUM, _MOST_MOMENTUM = 0.3, 0.99
"""For a sparse layer. With less its scale would be reset all the time, and with more its rests would cost digits."""


@functools.cache
def _tile() -> int:
    """As many vectors as the registers hold, with a delta and a sum for each."""
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
    return 10 if "+avx512f" in features else 2


@functools.lru_cache(maxsize=64)
def _layout(design: Design) -> Layout:
    return Layout(design)


def arrangement(env: Environment, cohort: Cohort) -> Arrangement:
    """Cohorts train together only if this agrees."""
    assert isinstance(cohort.full, Architecture)
    rules = [
        rule
        for rule in (cohort.rule, *(during(cohort.rule, p) for p in cohort.curriculum))
        if isinstance(rule, Backprop)
    ]
    momentum, *others = {rule.momentum for rule in rules}
    steady = not others and (momentum == 0 or _LEAST_MOMENTUM <= momentum <= _MOST_MOMENTUM)
    plain = not any(rule.ewc or rule.pcgrad for rule in rules)
    mean, most = env.inputs_on
    return choose(cohort.full.shape(env), (most if most <= SHORT_LIST else mean) if steady and plain else None)


class Packing:
    """Cohorts of one shape, arrangement and reading of the targets, ready to train side by side."""

    def __init__(self, env: Environment, cohorts: Sequence[Cohort], workers: int) -> None:
        self.env, self.cohorts, self.syllabus = env, cohorts, Syllabus(env)
        first = cohorts[0].full
        assert isinstance(first, Architecture)
        self.shape: Shape = first.shape(env)
        self._teachings: dict[Teaching, tuple[int, int, int]] = {}
        self._parts = [env.split(held_out) for held_out in env.splits]
        self._n_entries = self._n_quotas = 0
        self._quotas: list[np.ndarray] = []
        self._gains: list[list[float]] = []
        self._states = {np.full(self.shape.size, PLASTIC, np.uint8).tobytes(): 0}
        self._rules: set[Backprop] = set()
        self.plan = self._plan()
        self.layout = _layout(self._design(workers))
        self.material = self._material()

    def initial_weights(self) -> np.ndarray:
        weights, start = np.empty((len(self.plan.networks), self.shape.size), np.float32), 0
        for cohort in self.cohorts:
            assert isinstance(cohort.rule, Backprop)
            rows, start = weights[start : start + len(cohort)], start + len(cohort)
            if cohort.weights is None:
                streams.fill_uniform(cohort.keys, cohort.rule.spread, rows)
            else:
                rows[:] = cohort.weights
        return weights

    def _plan(self) -> Plan:
        stages: list[tuple[Any, ...]] = []
        wirings: list[np.ndarray] = []
        known: dict[Architecture, int] = {}
        rows, n_wirings = [], 0
        for cohort in self.cohorts:
            assert isinstance(cohort.full, Architecture)
            resolved = self.syllabus.stages(cohort.architecture, cohort.curriculum, cohort.rule)
            last_ewc = max((i for i, stage in enumerate(resolved) if getattr(stage.rule, "ewc", 0)), default=0)
            stages += [self._stage(stage, i < last_ewc) for i, stage in enumerate(resolved)]
            own = cohort.wiring is not None
            wiring = n_wirings if own else known.setdefault(cohort.full, n_wirings)
            if wiring == n_wirings:
                wirings.append(cohort.full.wiring(self.env)[None] if cohort.wiring is None else cohort.wiring)
                n_wirings += len(wirings[-1])
            every = int(cohort.record_every or 0)
            rows.append(
                (len(stages) - len(resolved), len(stages), wiring, own, every, cohort.max_records, cohort.keep_weights)
            )
        counts = np.array([len(cohort) for cohort in self.cohorts])
        first, end, wiring, own, every, records, keeps = np.repeat(np.array(rows, np.int64), counts, axis=0).T
        networks = np.empty(len(first), NETWORK)
        networks["key"] = np.concatenate([cohort.keys for cohort in self.cohorts])
        networks["clock"] = np.concatenate([cohort.starts for cohort in self.cohorts])
        networks["first_stage"], networks["end_stage"], networks["record_every"] = first, end, every
        networks["wiring"] = wiring + own * (np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts))
        networks["record"] = np.cumsum(records) - records
        networks["snapshot"] = np.where(keeps, np.cumsum(records * keeps) - records, -1)
        momentum = np.array([stage[0][MOMENTUM] for stage in stages])[first]
        shrinking = np.log(momentum.clip(_LEAST_MOMENTUM, _MOST_MOMENTUM))
        networks["lifetime"] = np.where(momentum > 0, math.log(_LEAST_SCALE) / shrinking, 2**62)
        self.n_records, self.n_snapshots = int(records.sum()), int((records * keeps).sum())
        states = np.array([np.frombuffer(each, np.uint8) for each in self._states])
        quotas, gains = np.concatenate(self._quotas), np.array(self._gains, np.float32)
        with np.errstate(over="ignore"):
            return Plan(networks, np.array(stages, STAGE), np.concatenate(wirings), states, quotas, gains)

    def _stage(self, stage: Stage, consolidate: bool) -> tuple[object, ...]:
        rule, phase = stage.rule, stage.phase
        assert isinstance(rule, Backprop)
        self._rules.add(rule)
        if stage.teaching not in self._teachings:
            start, self._n_entries = self._n_entries, self._n_entries + len(stage.teaching.entries)
            self._teachings[stage.teaching] = (start, self._n_entries, len(self._teachings))
        start, end, teaching = self._teachings[stage.teaching]
        states = 0 if stage.states is None else self._states.setdefault(stage.states.tobytes(), len(self._states))
        entropy, noise = rule.loss == "cross-entropy", rule.noise * math.sqrt(12)
        rate = max(own := rates(rule, len(self.shape.blocks)))
        self._gains.append([each / rate if rate else 1.0 for each in own])
        settings = (rate, rule.momentum, entropy, rule.clip, noise, rate * rule.ewc, rule.pcgrad)
        until = -1.0 if phase.until_sse is None else phase.until_sse
        self._quotas.append(stage.quotas)
        self._n_quotas += len(stage.quotas)
        return (
            settings,
            phase.epochs,
            until,
            start,
            end,
            self._n_quotas - len(stage.quotas),
            self._n_quotas,
            teaching,
            states,
            rule.shuffle,
            phase.resample,
            consolidate,
        )

    def _design(self, workers: int) -> Design:
        free = self.plan.wirings.all(0) & (self.plan.states == PLASTIC).all(0)
        chosen = arrangement(self.env, self.cohorts[0])
        projected: tuple[int, ...] = ()
        if any(rule.pcgrad for rule in self._rules) and len(self.env.groups) > 1:
            if len(self.env.groups) > MAX_GROUPS:
                raise InputError(f"pcgrad takes at most {MAX_GROUPS} response groups, not {len(self.env.groups)}")
            projected = (0, *(columns.stop for columns in self.env.groups.values()))
        networks = chosen.usual if projected else chosen.networks(len(self.plan.networks), workers)
        return Design(
            self.shape.sizes,
            self.shape.controls,
            networks,
            max(1, *(part.inputs_on[1] for part in self._parts)) if chosen.sparse else 0,
            _tile(),
            masked=tuple(not layer.all() for layer in self.shape.split(free)),
            layered=bool((self.plan.gains != 1).any()),
            entropy=any(rule.loss == "cross-entropy" for rule in self._rules),
            clip=any(rule.clip for rule in self._rules),
            noise=any(rule.noise for rule in self._rules),
            ewc=bool(self.plan.stages["consolidate"].any()),
            projected=projected,
        )

    def _inputs(self) -> np.ndarray:
        dense, most = np.concatenate([part.stimuli for part in self._parts]), self.layout.design.sparse
        table = np.zeros((len(dense), self.layout.input_stride), np.float32)
        if not most:
            table[:, : dense.shape[1]] = dense
            return table
        on = dense != 0
        whole, filled = table.view(np.int32), np.arange(most) < on.sum(1)[:, None]
        whole[:, 0], whole[:, 1 : 1 + most][filled] = on.sum(1), on.nonzero()[1] * self.layout.row_size
        table[:, 1 + most :][filled] = dense[on]
        return table

    def _material(self) -> Lessons:
        env, layout = self.env, self.layout
        whole = [self.syllabus.view(i, tasks) for i, tasks in enumerate(env.contexts)]
        views = [(False, context, tasks) for context, tasks in self.syllabus.views]
        views += [(True, i, frozenset(tasks)) for i, tasks in enumerate(env.contexts) if env.test is not None]
        starts = np.cumsum([0] + [len(env.split(held_out)) for held_out, _, _ in views])
        if starts[-1] * layout.lesson_stride * 4 > MAX_LESSON_BYTES:
            raise InputError("patterns × contexts × outputs is too large for the Numba engine: use the rule Adam")
        lessons, patterns = np.zeros((starts[-1], layout.lesson_stride), np.float32), np.empty(starts[-1], np.int32)
        low, high, controls = np.split(lessons, [layout.bound_stride, 2 * layout.bound_stride], axis=1)
        low[:], high[:] = -np.inf, np.inf
        for (held_out, context, tasks), rows in zip(views, map(slice, starts, starts[1:])):
            wanted, taught = env.wanted(context, held_out=held_out), env.taught(tasks, held_out)
            outputs = slice(env.n_outputs)
            low[rows, outputs], high[rows, outputs] = bounds(env, wanted, taught, self.cohorts[0].rule.targets)
            controls[rows, : self.shape.controls] = env.controls[context]
            patterns[rows] = np.arange(len(wanted)) + held_out * len(env)
        probes: list[np.ndarray] = []
        scores, end = [], 0
        for held_out in env.splits:
            for score in env.scores(held_out):
                view = len(self.syllabus.views) + score.context if held_out else whole[score.context]
                if not probes or not np.array_equal(probes[-1], starts[view] + score.rows):
                    probes.append(starts[view] + score.rows)
                    end += len(score.rows)
                scores.append((end - len(score.rows), end, score.columns.start, score.columns.stop))
        entries = np.concatenate([teaching.entries for teaching in self._teachings])
        watched = np.array([teaching.watched for teaching in self._teachings])
        return Lessons(
            self._inputs(), lessons, patterns, entries, np.concatenate(probes).astype("i4"), np.array(scores), watched
        )
