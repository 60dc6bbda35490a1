"""Each network's trials, as the Numba engine draws them."""

import numpy as np
from torch import Tensor

from curricula import Environment, Phase
from simnet.learning import schedules
from simnet.learning.stages import Stage
from simnet.learning.syllabus import Syllabus
from simnet.runtime import streams


class Order:
    """One network's way through its stages. `epochs` counts those that it has begun."""

    def __init__(self, syllabus: Syllabus, stages: list[Stage], key: np.uint64, clock: int) -> None:
        self.syllabus, self.stages, self.key, self.clock, self.epochs = syllabus, stages, key, clock, 0
        self.drawn = np.zeros(0, np.int32)
        """The lessons of its last epoch, whether or not all were shown."""
        self._last: np.ndarray | None = None

    def enter(self, index: int) -> None:
        """Start a stage."""
        self.stage, self._start, self._task = self.stages[index], self.epochs, -1

    def epoch(self, measures: np.ndarray) -> np.ndarray:
        """The next one's lessons. An adaptive stage chooses by the `measures` (score, measure)."""
        stage, epoch = self.stage, self.clock + self.epochs
        entries, offsets, odds, count = (
            stage.teaching.entries,
            stage.teaching.offsets,
            stage.teaching.odds,
            len(stage.teaching.entries),
        )
        row = np.empty(2 * count + len(odds.tasks) + stage.batch, np.int32)
        if stage.phase.adaptive:
            self._task = schedules.worst(odds, measures, *stage.adapts_to)
            count = odds.tasks[self._task, 1] - odds.tasks[self._task, 0]
        if len(odds.tasks):
            self._task = schedules.fill_drawn(self.key, epoch, entries, odds, self._task, count, stage.shuffles, row)
        else:
            sample = epoch if stage.phase.resample else self.clock + self._start
            count = streams.fill_epoch(self.key, epoch, sample, entries, stage.quotas.copy(), stage.shuffles, row)
            if len(offsets):
                count = streams.share_out(row, count, stage.batch, offsets, len(entries) // count)
        self.drawn, self.epochs = row[:count], self.epochs + 1
        return row[: stage.kept(count)]

    def whole_stage(self) -> np.ndarray:
        """All its epochs' lessons, end to end."""
        return np.concatenate([self.epoch(np.zeros(0)) for _ in range(self.stage.most_epochs)])[
            : self.stage.most_trials
        ]

    def present(self, phase: Phase, lessons: np.ndarray) -> np.ndarray:
        """These lessons' inputs and control units (trial, unit) in a sluggish phase, and otherwise just the last's."""
        env, contexts = self.syllabus.env, np.array([view.context for view in self.syllabus.views])
        views, rows = np.divmod(lessons if phase.sluggish else lessons[-1:], len(env))
        shown = np.hstack([env.stimuli[rows], env.controls[contexts[views]]])
        lagging = [*self.syllabus.cues(phase), *range(env.n_inputs, shown.shape[1])]
        for trial in shown:
            if self._last is not None:
                trial[lagging] = schedules.lag(trial[lagging], self._last[lagging], np.float32(phase.sluggish))
            self._last = trial
        return shown


def batches(env: Environment, stage: Stage, order: Tensor) -> list[Tensor]:
    """From lessons (network, trial) to each batch as (network, context, sample)."""
    even, split = len(stage.teaching.offsets), order.split(stage.batch, dim=1)
    if len(env.contexts) == 1 or (not env.cued and stage.taught.sum() == 1):
        return [each[:, None] for each in split]
    return [
        each.reshape(len(order), even if even and not each.shape[1] % even else each.shape[1], -1) for each in split
    ]
