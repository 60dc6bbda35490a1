"""The result of `simnet.train`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from curricula import Environment
from simnet.learning.cohort import Cohort, Outcome
from simnet.learning.rules import Rule
from simnet.learning.syllabus import ABSENT, Stage, Syllabus
from simnet.model.architecture import Architecture
from simnet.model.measures import MEASURES
from simnet.model.models import model_of
from simnet.model.networks import Networks, Weights
from simnet.model.ports import Ports
from simnet.results import tables


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Trained networks and their tables. `final`, `history` and `phases` are DataFrames."""

    env: Environment
    cohort: Cohort
    outcome: Outcome
    engine: str
    device: str | None = None
    first: int = 0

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
    def phases(self) -> pd.DataFrame:
        """One row per replication and phase: the epochs taken, and whether the criterion was `reached`."""
        return self.numbered(tables.phases(self.env, self.outcome, [self.cohort]))

    @cached_property
    def stages(self) -> list[Stage]:
        return Syllabus(self.env).stages(self.cohort.architecture, self.cohort.curriculum, self.cohort.rule)

    @cached_property
    def networks(self) -> Networks:
        model = model_of(self.env, self.cohort.full, self.cohort.rule.clip, self.device)
        clocks = self.cohort.starts + self.outcome.epoch[self.outcome.last].astype(np.int64)
        return Networks(model, Ports.of(self.env), self.outcome.weights, clocks, self._lesioned())

    def _lesioned(self) -> np.ndarray | None:
        """What this run removed, or found removed."""
        cohort, states = self.cohort, self.stages[-1].states
        removed = [] if states is None else [states == ABSENT]
        if cohort.wiring is not None and isinstance(cohort.full, Architecture):
            removed.append(cohort.full.wiring(self.env) & ~cohort.wiring[0])
        return np.logical_or.reduce(removed) if removed else None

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
        """See `Networks.outputs`. The inputs default to the environment's."""
        return self.networks.outputs(self.env.inputs if inputs is None else inputs, task, context=context)

    def hidden(self, inputs: Any = None, layer: int = -1, *, context: Sequence[str] | None = None) -> np.ndarray:
        """See `Networks.hidden`. The inputs default to the environment's."""
        return self.networks.hidden(self.env.inputs if inputs is None else inputs, layer, context=context)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the trained networks, for `simnet.load`."""
        self.networks.save(path)

    def summary(self) -> pd.DataFrame:
        """Each task's mean final measures, over the networks that did not diverge, and the count `at_chance`."""
        return self.final.groupby("task", sort=False).agg(dict.fromkeys(MEASURES, "mean") | {"at_chance": "sum"})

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
