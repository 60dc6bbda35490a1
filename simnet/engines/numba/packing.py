"""From cohorts to the driver's plan, and to the design of their kernels."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding
from numba import config

from curricula import Environment, InputError
from simnet.engines.numba.arrangement import Arrangement, choose
from simnet.engines.numba.layout import SHORT_LIST, Design, Layout, Registers, settings_of
from simnet.engines.numba.pcgrad import MAX_GROUPS
from simnet.engines.numba.tables import NETWORK, STAGE, Plan
from simnet.learning.cohort import Cohort
from simnet.learning.criteria import criterion
from simnet.learning.syllabus import Stage, Syllabus, Teaching
from simnet.learning.update import Update
from simnet.model.architecture import Architecture
from simnet.model.base import PLASTIC

_LEAST_SCALE = 1e-24
_LEAST_MOMENTUM, _MOST_MOMENTUM = 0.3, 0.99
"""For a sparse layer. With less its scale would be reset all the time, and with more its rests would cost digits."""
_NEVER = 2**62
_RECTIFIED = 0.3
"""The share of rectified units that is taken to be on."""


@functools.cache
def _registers() -> Registers:
    """A tile has a delta and a sum for each vector. NEON has as much room as AVX2."""
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
    return Registers(32, 1, 10) if "+avx512f" in features else Registers(16, 2, 2)


_layout = functools.lru_cache(maxsize=64)(Layout)


def _dense(cohort: Cohort) -> Architecture:
    assert cohort.full.dense
    return cohort.full.dense


def formula_of(cohort: Cohort) -> Update | None:
    """Its update, unless the fused step makes the same one."""
    update = cohort.update
    return (
        None
        if update.optimiser.specialisation == "momentum" and not update.remedies and cohort.rule.batch == 1
        else update
    )


def arrangement(env: Environment, cohort: Cohort) -> Arrangement:
    """Cohorts train together only if this agrees."""
    shape, update, (mean, most) = _dense(cohort).shape(env), formula_of(cohort), env.inputs_on
    momentum, *others = {rule.momentum for rule in (cohort.rule, *cohort.rules)}
    steady = not others and (momentum == 0 or _LEAST_MOMENTUM <= momentum <= _MOST_MOMENTUM)
    plain = not update and not shape.late and not any(rule.pcgrad for rule in cohort.rules)
    inputs_on = (most if most <= SHORT_LIST else mean) if steady and plain else None
    hidden_on = _RECTIFIED if _dense(cohort).activation.rectified else 1.0
    shares_on = (round(mean / env.n_inputs, 2), *[hidden_on] * (len(shape.sizes) - 2))
    return choose(
        shape, inputs_on, 1 + len(cohort.update.state), min(cohort.rule.batch, len(env) * len(env.contexts)), shares_on
    )


class Packing:
    """Cohorts with one `batch_key`, ready to train side by side."""

    def __init__(self, env: Environment, cohorts: Sequence[Cohort], workers: int) -> None:
        self.env, self.cohorts, self.syllabus = env, cohorts, Syllabus(env)
        self.shape, self.update = _dense(cohorts[0]).shape(env), formula_of(cohorts[0])
        self._rules = list(dict.fromkeys(rule for cohort in cohorts for rule in cohort.rules))
        self._losses = sorted({rule.loss for rule in self._rules}, key=str)
        self._teachings: dict[Teaching, tuple[int, int, int, int, int]] = {}
        self._states = {np.full(self.shape.size, PLASTIC, np.uint8).tobytes(): 0}
        self._stages: list[tuple[Any, ...]] = []
        self._settings: list[list[float]] = []
        self._quotas: list[np.ndarray] = []
        self._counts = {"entries": 0, "quotas": 0, "offsets": 0}
        self.plan = self._plan()
        self.layout = _layout(self._design(workers))

    def _plan(self) -> Plan:
        wirings: list[np.ndarray] = []
        known: dict[Architecture, int] = {}
        rows, n_wirings = [], 0
        for cohort in self.cohorts:
            first, own = len(self._stages), cohort.wiring is not None
            self._add_stages(cohort)
            wiring = n_wirings if own else known.setdefault(_dense(cohort), n_wirings)
            if wiring == n_wirings:
                wirings.append(_dense(cohort).wiring(self.env)[None] if cohort.wiring is None else cohort.wiring)
                n_wirings += len(wirings[-1])
            shrinking = math.log(min(max(cohort.rule.momentum, _LEAST_MOMENTUM), _MOST_MOMENTUM))
            lifetime = math.log(_LEAST_SCALE) / shrinking if cohort.rule.momentum and not self.update else _NEVER
            recording = (cohort.record_every or 0, cohort.max_records, cohort.keep_weights)
            rows.append((first, len(self._stages), wiring, own, *recording, min(cohort.last_epoch, _NEVER), lifetime))
        counts = np.array([len(cohort) for cohort in self.cohorts])
        first, end, wiring, own, every, records, keeps, last, lifetime = np.array(rows, np.int64).repeat(counts, 0).T
        networks = np.empty(len(wiring), NETWORK)
        networks["key"] = np.concatenate([cohort.keys for cohort in self.cohorts])
        networks["clock"] = np.concatenate([cohort.starts for cohort in self.cohorts])
        networks["first_stage"], networks["end_stage"], networks["record_every"] = first, end, every
        networks["last_epoch"], networks["lifetime"] = last, lifetime
        networks["wiring"] = wiring + own * (np.arange(len(wiring)) - np.repeat(np.cumsum(counts) - counts, counts))
        networks["record"] = np.cumsum(records) - records
        networks["snapshot"] = np.where(keeps, np.cumsum(records * keeps) - records, -1)
        self.n_records, self.n_snapshots = int(records.sum()), int((records * keeps).sum())
        with np.errstate(over="ignore"):
            settings = np.array(self._settings, np.float32)
        return Plan(
            networks,
            np.array(self._stages, STAGE),
            settings,
            np.concatenate(wirings),
            np.array([np.frombuffer(each, np.uint8) for each in self._states]),
            np.concatenate([teaching.entries for teaching in self._teachings]),
            np.concatenate(self._quotas),
            np.concatenate([teaching.offsets for teaching in self._teachings]),
            np.array([teaching.watched for teaching in self._teachings]),
        )

    def _next(self, table: str, rows: np.ndarray) -> tuple[int, int]:
        """Where these rows will lie in one of the plan's tables."""
        self._counts[table] += len(rows)
        return self._counts[table] - len(rows), self._counts[table]

    def _add_stages(self, cohort: Cohort) -> None:
        consolidated = False
        for stage in cohort.stages(self.syllabus):
            remedied = not all(each.rests(each in stage.rule.remedies, consolidated) for each in cohort.update.remedies)
            consolidated |= stage.consolidates and stage.phase.epochs > 0
            teaching, phase, rule = stage.teaching, stage.phase, stage.rule
            if teaching not in self._teachings:
                places = (*self._next("entries", teaching.entries), *self._next("offsets", teaching.offsets))
                self._teachings[teaching] = (len(self._teachings), *places)
            number, *places = self._teachings[teaching]  # type: ignore[assignment]
            states = 0 if stage.states is None else self._states.setdefault(stage.states.tobytes(), len(self._states))
            self._quotas.append(stage.quotas)
            self._settings.append(self._settings_of(stage, cohort.update))
            ranges = (*places[:2], *self._next("quotas", stage.quotas), *places[2:])
            flags = (phase.has_criterion, rule.shuffle, phase.resample, rule.restart, stage.consolidates, remedied)
            self._stages.append((phase.epochs, stage.batch, number, states, *ranges, *criterion(phase), *flags))

    def _settings_of(self, stage: Stage, update: Update) -> list[float]:
        rule, rates = stage.rule, stage.rule.rates(len(self.shape.blocks))
        unit = 1.0 if self.update else max(rates)
        own = {f"rate {i}": each / unit if unit else 1.0 for i, each in enumerate(rates)}
        loss = self._losses.index(rule.loss) if rule.loss in self._losses else 0
        own |= {"rate": unit, "loss": loss, "batch": stage.batch, "noise": rule.noise * math.sqrt(12)}
        return [
            own[name] if name in own else update.setting(rule, name) for name in settings_of(len(rates), self.update)
        ]

    def _design(self, workers: int) -> Design:
        env, plan, architecture = self.env, self.plan, _dense(self.cohorts[0])
        plastic = plan.states == PLASTIC
        always, ever = (
            self.shape.split(each)
            for each in (plan.wirings.all(0) & plastic.all(0), plan.wirings.any(0) & plastic.any(0))
        )
        still = tuple(not layer[-1].any() for layer in ever)
        # A user's formula could make anything of the lanes past a layer's last unit, so those are masked off.
        guarded = bool(self.update and not self.update.built_in)
        projected = any(rule.pcgrad for rule in self._rules) and len(env.groups) > 1
        if projected and len(env.groups) > MAX_GROUPS:
            raise InputError(f"pcgrad takes at most {MAX_GROUPS} response groups, not {len(env.groups)}")
        chosen, spans = arrangement(env, self.cohorts[0]), {name: (c.start, c.stop) for name, c in env.groups.items()}
        batch = int(plan.stages["batch"][plan.stages["epochs"] > 0].max(initial=1))
        networks = chosen.usual if projected else chosen.networks(len(plan.networks), workers)
        return Design(
            self.shape,
            architecture.activation,
            architecture.output,
            tuple(self._losses),
            self.update,
            batch=batch,
            networks=networks,
            sparse=max(1, *(env.split(held_out).inputs_on[1] for held_out in env.splits)) if chosen.sparse else 0,
            skipping=chosen.skipping(networks) if batch > 1 else (False,) * len(still),
            registers=_registers(),
            masked=tuple(guarded or not layer[: len(layer) - fixed].all() for layer, fixed in zip(always, still)),
            still_biases=still,
            layered=not self.update and any(len(set(rule.rates(len(still)))) > 1 for rule in self._rules),
            clip=any(rule.clip for rule in self._rules),
            noise=any(rule.noise for rule in self._rules),
            projected=projected,
            groups=tuple(spans.values()) if projected or architecture.output.grouped else (),
            classes=tuple(spans[name] for name in env.classes),
            sided=any(env.binary[columns].any() for name, columns in env.groups.items() if name not in env.classes),
        )
