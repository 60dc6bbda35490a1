"""The result of `simnet.train`."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from curricula import Curriculum, Environment, InputError, Phase, checks
from simnet import engines
from simnet.engines.costs import bytes_per_network, check_memory
from simnet.learning import defaults, starting
from simnet.learning.cohort import Cohort, Outcome
from simnet.learning.rules import Rule
from simnet.learning.stages import Stage
from simnet.learning.syllabus import Syllabus
from simnet.model.base import ABSENT
from simnet.model.networks import Networks, Weights
from simnet.model.ports import Ports
from simnet.results import tables


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Trained networks and their tables. `final`, `history`, `ends`, `phases` and `items` are DataFrames.

    `simnet.train` makes one. `plot` draws it, `outputs` and `hidden` ask its networks, and `extend` trains on.

    >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)], replications=3)
    >>> run.final[["replication", "task"]].values.tolist()[:2]
    [[0, 'what'], [0, 'where']]
    """

    env: Environment
    cohort: Cohort
    outcome: Outcome
    engine: str
    device: str = "cpu"
    first: int = 0
    workers: int | None = None
    asked: tuple[Curriculum, Rule] | None = None
    """The phases and the rule as they were given, before any rate was chosen."""
    whole: "Run | None" = None
    """The run that this is part of, which is replayed once for all its parts."""

    def between(self, start: int, stop: int) -> "Run":
        """The run of some consecutive networks, counted from 0."""
        parts: dict[str, Any] = {name: getattr(self, name).between(start, stop) for name in ("cohort", "outcome")}
        return replace(self, first=self.first + start, whole=self.whole or self, **parts)

    def numbered(self, table: pd.DataFrame) -> pd.DataFrame:
        """With positions in the run turned into replication numbers."""
        return table.assign(replication=table["replication"] + self.first) if self.first else table

    @cached_property
    def final(self) -> pd.DataFrame:
        """One row per replication and task. A network that diverged has NaN measures."""
        return self.numbered(tables.final(self.env, self.outcome, [self.cohort]))

    @cached_property
    def history(self) -> pd.DataFrame:
        """The same measures by phase and epoch. Epoch 0, in phase 0, is before learning."""
        return self.numbered(tables.history(self.env, self.outcome))

    @cached_property
    def ends(self) -> pd.DataFrame:
        """The rows of `history` at which a phase ended."""
        return self.numbered(tables.ends(self.env, self.outcome))

    @cached_property
    def accuracies(self) -> pd.DataFrame:
        """Each task's mean accuracy as each phase ended, and their `average`, below a row for `chance`.

        It is on the held-out patterns, if there are any.
        """
        return tables.accuracies(self.ends, tables.chance(self.env))

    @cached_property
    def items(self) -> pd.DataFrame:
        """One row per replication, task, `item` (a pattern's row) and output `unit`, with its `output` and `target`."""
        cells = len(self.env.inputs[: self.env.measured]) * len(self.env.contexts) * self.env.n_outputs
        check_memory(100 * cells * len(self.cohort), "use run.outputs, which gives an array")
        return self.numbered(tables.items(self.env, self.networks, self.cohort.keys))

    @cached_property
    def _with_trials(self) -> Outcome:
        if self.whole:
            start = self.first - self.whole.first
            return self.whole._with_trials.between(start, start + len(self.cohort))
        cohort = replace(
            self.cohort, keep_trials=True, keep_weights=False, measures=(), record_every=None, record_trials=None
        )
        return self._trained(cohort, "lower replications, or take run.at(phase=...)").outcome

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per replication and `trial`, counted from 1: its `phase`, `task` and `item`. The run is replayed."""
        return self.numbered(tables.trials(self.env, self._with_trials))

    @cached_property
    def responses(self) -> np.ndarray:
        """(replication, trial, output): each trial's outputs before its update. Past a network's last, they are NaN."""
        outcome = self._with_trials
        assert outcome.trials
        counts = outcome.presentations[outcome.last]
        responses = np.full((len(counts), counts.max(), self.env.n_outputs), np.nan, np.float32)
        responses[np.arange(counts.max()) < counts[:, None]] = self.env.target_scale.values(outcome.trials.responses)
        return responses

    def environment(self, replication: int) -> Environment:
        """The one in which a replication learned. They differ only if each drew its own."""
        checks.integer("replication", replication, self.first, self.first + len(self.cohort) - 1)
        return self.env.drawn(self.cohort.keys[replication - self.first])

    def extend(self, phases: Curriculum | Sequence[Phase] | Phase) -> "Run":
        """The run with further phases: the same bits as one call with them all. The earlier ones are trained again.

        >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase("what", 5)])
        >>> run.extend([curricula.Phase("where", 3)]).phases["epochs"].tolist()
        [5, 3]
        """
        cohort, more = self.cohort, Curriculum([phases] if isinstance(phases, Phase) else list(phases))
        if cohort.last_epoch < math.inf:
            raise InputError("this run stops at an epoch, not at the end of a phase: extend run.at(phase=...) instead")
        given = self.asked or (cohort.curriculum, cohort.rule)
        done = given[0].phases[: int(min(cohort.last_phase, len(cohort.curriculum)))]
        asked = Curriculum([*done, *more]), given[1]
        curriculum, rule = defaults.with_rates(self.env, cohort.architecture, *asked)
        longer = replace(cohort, curriculum=curriculum, rule=rule, last_phase=math.inf)
        if cohort.weights is not None:
            starting.check_start(self.env, longer)
        return replace(self._trained(longer), asked=asked)

    def at(self, epoch: int | None = None, phase: int | None = None) -> "Run":
        """The run as it was once an `epoch`, or a `phase` counted from 1, was complete. It is trained again to there.

        A network that had ended before that epoch is as it ended.

        >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)])
        >>> set(run.at(epoch=4).final["epochs"])
        {4}
        """
        if (epoch is None) == (phase is None):
            raise InputError("give either epoch or phase")
        if phase is not None:
            reached = int(min(self.cohort.last_phase, len(self.cohort.curriculum)))
            return self._trained(replace(self.cohort, last_phase=checks.integer("phase", phase, 0, reached)))
        most = int(min(self.cohort.last_epoch, max(sum(self.cohort.most_epochs(self.env)), self.outcome.epoch.max())))
        return self._trained(replace(self.cohort, last_epoch=checks.integer("epoch", epoch, 0, most)))

    def _trained(self, cohort: Cohort, advice: str = "lower replications, or raise record_every") -> "Run":
        engines.choose(cohort, self.engine, self.device)
        check_memory(len(cohort) * bytes_per_network(self.env, cohort), advice)
        return replace(
            self,
            cohort=cohort,
            whole=None,
            outcome=engines.train(self.env, [cohort], self.engine, self.workers, self.device),
        )

    @cached_property
    def phases(self) -> pd.DataFrame:
        """One row per replication and phase: the epochs taken, and whether the criterion was `reached`."""
        return self.numbered(tables.phases(self.env, self.outcome, [self.cohort]))

    @cached_property
    def stages(self) -> list[Stage]:
        """Stage 0, and one for each phase that any network reached."""
        return self.cohort.stages(Syllabus(self.env))[: max(self.outcome.phase.max(), 1) + 1]

    @cached_property
    def networks(self) -> Networks:
        """The trained networks alone."""
        model = self.cohort.model(self.env, self.device)
        clocks = self.cohort.starts + self.outcome.epoch[self.outcome.last].astype(np.int64)
        return Networks(model, Ports.of(self.env), self.outcome.weights, clocks, self._lesioned())

    def _lesioned(self) -> np.ndarray | None:
        """What this run removed, or found removed."""
        cohort, states = self.cohort, self.stages[self.outcome.phase.max()].states
        removed = [] if states is None else [states == ABSENT]
        if cohort.wiring is not None and cohort.full.dense:
            removed.append(cohort.full.dense.wiring(self.env) & ~cohort.wiring[0])
        return np.logical_or.reduce(removed) if removed else None

    @property
    def curriculum(self) -> Curriculum:
        """The phases as they ran, with any rate that was chosen for one alone."""
        return self.cohort.curriculum

    @property
    def rule(self) -> Rule:
        """The rule as it ran, with any `rate` and `scale` that were chosen for it."""
        return self.cohort.rule

    @property
    def scaling(self) -> pd.DataFrame:
        """One row per input or target that was scaled. Its value is `offset + span * activity`."""
        return tables.scaling(self.env)

    @property
    def weights(self) -> Weights:
        """Per layer, (weights[replication, from, to], biases[replication, to]). Absent connections are 0."""
        return self.networks.weights

    def outputs(
        self, inputs: Any = None, task: str | None = None, *, context: Sequence[str] | None = None
    ) -> np.ndarray:
        """See `Networks.outputs`. The inputs default to each network's own environment's."""
        return np.concatenate([each.outputs(x, task, context=context) for each, x in self._asked(inputs)])

    def hidden(self, inputs: Any = None, layer: int = -1, *, context: Sequence[str] | None = None) -> np.ndarray:
        """See `Networks.hidden`. The inputs default to each network's own environment's."""
        return np.concatenate([each.hidden(x, layer, context=context) for each, x in self._asked(inputs)])

    def _asked(self, inputs: Any) -> Iterator[tuple[Networks, Any]]:
        if inputs is None and self.env.source:
            return ((self.networks[i], self.env.drawn(key).inputs) for i, key in enumerate(self.cohort.keys))
        return iter([(self.networks, self.env.inputs if inputs is None else inputs)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the trained networks, for `simnet.load`."""
        self.networks.save(path)

    def summary(self) -> pd.DataFrame:
        """Each task's mean final measures, over the networks that did not diverge, and the count `at_chance`."""
        return self.final.groupby("task", sort=False).agg(
            dict.fromkeys(self.outcome.measures, "mean") | {"at_chance": "sum"}
        )

    def plot(self, measure: str = "sse", axes: Any = None) -> Any:
        """A Matplotlib figure of each task's mean `measure` along training, with the middle half of the networks.

        Dotted lines mark where phases end. It is drawn on the `axes`, if they are given.

        >>> run = simnet.train(curricula.what_where(), simnet.nonmodular(18), [curricula.Phase(epochs=9)])
        >>> run.plot("mae").savefig("curves.pdf")
        """
        from simnet.results import plots

        checks.one_of("measure", measure, tables.measure_names(self.env, self.outcome.measures))
        return plots.curves(self.history, measure, self.cohort.counts_trials, axes)

    def _headline(self) -> str:
        unlearned = tables.at_chance(self.env, self.outcome, [self.cohort]).sum()
        counts = f"{len(self.cohort)} networks, {self.outcome.diverged.sum()} diverged, {unlearned} at chance"
        scaled = "".join(f"; {count} {side}s scaled" for side, count in self.scaling["side"].value_counts().items())
        rates = ", then ".join(list(tables.rates(self.cohort).values())[:3])
        return f"Run of {counts}. Rate {rates}{scaled}. Final means:"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.summary().to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._headline()}</p>{self.summary().to_html(float_format='{:.4g}'.format)}"
