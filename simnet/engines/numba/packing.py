"""From cohorts to the driver's plan, and to the design of their kernels."""

import collections
import functools
import itertools
import math
from collections.abc import Hashable, Sequence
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
from simnet.learning.schedules import Lottery
from simnet.learning.stages import ENDLESS, Stage, Teaching, View
from simnet.learning.syllabus import Syllabus
from simnet.learning.update import Update
from simnet.model.architecture import Architecture
from simnet.model.base import PLASTIC

_LEAST_SCALE = 1e-24
_LEAST_MOMENTUM, _MOST_MOMENTUM = 0.3, 0.99
"""For a sparse layer. With less its scale would be reset all the time, and with more its rests would cost digits."""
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
    alone = not update.remedies and not cohort.rehearsal and cohort.rule.batch == 1
    return None if update.optimiser.specialisation == "momentum" and alone else update


def arrangement(env: Environment, cohort: Cohort) -> Arrangement:
    """Cohorts train together only if this agrees."""
    shape, update, (mean, most) = _dense(cohort).shape(env), formula_of(cohort), env.inputs_on
    momentum, *others = {rule.momentum for rule in (cohort.rule, *cohort.rules)}
    steady = not others and (momentum == 0 or _LEAST_MOMENTUM <= momentum <= _MOST_MOMENTUM)
    plain = not update and not shape.late and not any(rule.pcgrad for rule in cohort.rules)
    plain = plain and env.permutations is None and not any(phase.sluggish and phase.cues for phase in cohort.curriculum)
    inputs_on = (most if most <= SHORT_LIST else mean) if steady and plain else None
    hidden_on = _RECTIFIED if _dense(cohort).activation.rectified else 1.0
    shares_on = (round(mean / env.n_inputs, 2), *[hidden_on] * (len(shape.sizes) - 2))
    return choose(
        shape,
        inputs_on,
        1 + len(cohort.update.state),
        min(cohort.rule.batch, len(env) * len(env.contexts)) * (1 + bool(cohort.rehearsal)),
        shares_on,
    )


def _schedule_key(draw: Environment) -> Hashable:
    """Draws that have the same items, and for which this is equal, have the same stages."""
    return (*draw.orders.values(), *(each.tobytes() for each in draw.attributes.values()))


class Packing:
    """Cohorts with one `batch_key`, ready to train side by side. There may be a draw of `env` for each network."""

    def __init__(self, env: Environment, cohorts: Sequence[Cohort], workers: int, draws: Sequence[Environment]) -> None:
        self.env, self.draws, self.views = env, draws, dict[View, int]()
        self.shape, self.update = _dense(cohorts[0]).shape(env), formula_of(cohorts[0])
        self.cohorts, self._syllabi = list(cohorts), [Syllabus(env, self.views)] * len(cohorts)
        if draws:
            (cohort,), alike = cohorts, [list(each) for _, each in itertools.groupby(draws, _schedule_key)]
            ends = list(itertools.accumulate(map(len, alike), initial=0))
            self.cohorts = [cohort.between(*each) for each in itertools.pairwise(ends)]
            self._syllabi = [Syllabus(each[0], self.views) for each in alike]
        self._rules = list(dict.fromkeys(rule for cohort in cohorts for rule in cohort.rules))
        self._losses = sorted({rule.loss for rule in self._rules}, key=str)
        self._teachings: dict[Teaching, dict[str, int]] = {}
        self._states = {np.full(self.shape.size, PLASTIC, np.uint8).tobytes(): 0}
        self._stages: list[tuple[Any, ...]] = []
        self._settings: list[list[float]] = []
        self._courses: list[tuple[Syllabus, list[Stage]]] = []
        self._tables: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self._counts: collections.Counter[str] = collections.Counter()
        self.plan = self._plan()
        self.layout = _layout(self._design(workers))

    def _plan(self) -> Plan:
        wirings: list[np.ndarray] = []
        known: dict[Architecture, int] = {}
        rows, n_wirings = [], 0
        for cohort, syllabus in zip(self.cohorts, self._syllabi):
            first, own, stages = len(self._stages), cohort.wiring is not None, cohort.stages(syllabus)
            self._add_stages(cohort, syllabus, stages)
            self._courses += [(syllabus, stages)] * len(cohort)
            wiring = n_wirings if own else known.setdefault(_dense(cohort), n_wirings)
            if wiring == n_wirings:
                wirings.append(_dense(cohort).wiring(self.env)[None] if cohort.wiring is None else cohort.wiring)
                n_wirings += len(wirings[-1])
            shrinking = math.log(min(max(cohort.rule.momentum, _LEAST_MOMENTUM), _MOST_MOMENTUM))
            lifetime = math.log(_LEAST_SCALE) / shrinking if cohort.rule.momentum and not self.update else ENDLESS
            trials = sum(stage.most_trials for stage in stages) if cohort.keep_trials or cohort.record_trials else 0
            records = cohort.records_in(sum(stage.most_epochs for stage in stages), trials)
            recording = (cohort.record_every or 0, cohort.record_trials or ENDLESS, records, cohort.keep_weights)
            ending = (trials * cohort.keep_trials, min(cohort.last_epoch, ENDLESS), lifetime)
            rows.append((first, len(self._stages), wiring, own, *recording, *ending))
        counts = np.array([len(cohort) for cohort in self.cohorts])
        first, end, wiring, own, every, by_trials, records, keeps, trials, last, lifetime = (
            np.array(rows, np.int64).repeat(counts, 0).T
        )
        networks = np.zeros(len(wiring), NETWORK)
        networks["key"] = np.concatenate([cohort.keys for cohort in self.cohorts])
        networks["clock"] = np.concatenate([cohort.starts for cohort in self.cohorts])
        networks["first_stage"], networks["end_stage"], networks["record_every"] = first, end, every
        networks["last_epoch"], networks["lifetime"], networks["record_trials"] = last, lifetime, by_trials
        networks["wiring"] = wiring + own * (np.arange(len(wiring)) - np.repeat(np.cumsum(counts) - counts, counts))
        networks["record"], networks["trial"] = np.cumsum(records) - records, np.cumsum(trials) - trials
        networks["snapshot"] = np.where(keeps, np.cumsum(records * keeps) - records, -1)
        self.n_records, self.n_snapshots, self.n_trials = (
            int(each.sum()) for each in (records, records * keeps, trials)
        )
        with np.errstate(over="ignore"):
            settings = np.array(self._settings, np.float32)
        joined = {name: np.concatenate(parts) for name, parts in self._tables.items()}
        return Plan(
            networks,
            np.array(self._stages, STAGE),
            settings,
            np.concatenate(wirings),
            np.array([np.frombuffer(each, np.uint8) for each in self._states]),
            joined["entry"],
            joined["quota"],
            joined["offset"],
            Lottery(joined["task"], joined["link"], joined["share"]),
            joined["cue"],
            np.array([teaching.watched for teaching in self._teachings]),
        )

    def course_of(self, network: int) -> tuple[Syllabus, list[Stage]]:
        """A network's syllabus, in its own environment, and its stages."""
        syllabus, stages = self._courses[network]
        return Syllabus(self.draws[network], self.views) if self.draws else syllabus, stages

    def _added(self, **tables: np.ndarray) -> dict[str, int]:
        """Put rows into the plan's tables, and say where each lot lies."""
        places = {}
        for name, rows in tables.items():
            self._tables[name].append(rows)
            places[f"first_{name}"] = self._counts[name]
            places[f"end_{name}"] = self._counts[name] = self._counts[name] + len(rows)
        return places

    def _add_stages(self, cohort: Cohort, syllabus: Syllabus, stages: list[Stage]) -> None:
        consolidated = False
        for stage in stages:
            teaching, phase, rule = stage.teaching, stage.phase, stage.rule
            if teaching not in self._teachings:
                (tasks, chain, shares), entries = teaching.odds, teaching.entries
                drawn = {"task": tasks, "link": chain, "share": shares if len(tasks) else np.zeros(len(entries))}
                places = self._added(entry=entries, offset=teaching.offsets, **drawn)
                self._teachings[teaching] = {"teaching": len(self._teachings), **places}
            states = 0 if stage.states is None else self._states.setdefault(stage.states.tobytes(), len(self._states))
            row: dict[str, Any] = {
                **self._teachings[teaching],
                **self._added(quota=stage.quotas, cue=np.array(syllabus.cues(phase), np.int64)),
                **dict(
                    zip(("most_sse", "least_accuracy", "adapts_to", "worse"), (*criterion(phase), *stage.adapts_to))
                ),
                "epochs": phase.epochs,
                "trials": ENDLESS if phase.trials is None else phase.trials,
                "batch": stage.batch,
                "states": states,
                "sluggish": phase.sluggish,
                "criterion": phase.has_criterion,
                "shuffle": stage.shuffles,
                "resample": phase.resample,
                "restart": rule.restart,
                "drop_last": rule.drop_last,
                "rehearses": stage.rehearses,
                "consolidate": stage.consolidates,
                "remedied": not all(each.rests(each in rule.remedies, consolidated) for each in cohort.update.remedies),
            }
            consolidated |= stage.consolidates and phase.epochs > 0
            self._stages.append(tuple(map(row.get, STAGE.names or ())))
            self._settings.append(self._settings_of(stage, cohort.update))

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
        rehearsal = self.cohorts[0].rehearsal
        project = rehearsal.project if rehearsal else None
        networks = chosen.usual if projected or project is not None else chosen.networks(len(plan.networks), workers)
        return Design(
            self.shape,
            architecture.activation,
            architecture.output,
            tuple(self._losses),
            self.update,
            batch=batch,
            networks=networks,
            sparse=self._most_on() if chosen.sparse else 0,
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
            weighted=any(view.loss_weights is not None for view in self.views),
            drawn=bool(self.draws) and networks > 1,
            logged=self.cohorts[0].keep_trials,
            permuted=env.permutations is not None,
            rehearses=rehearsal is not None,
            project=project,
        )

    def _most_on(self) -> int:
        """Draws may differ in it, so a long list of theirs is given all the room that it could need."""
        most = max(1, *(draw.split(held).inputs_on[1] for draw in (self.env, *self.draws) for held in draw.splits))
        return self.env.n_inputs if self.draws and most > SHORT_LIST else most
