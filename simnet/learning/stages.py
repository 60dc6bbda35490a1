"""A phase as the engines take it: its lessons, its rule, and the state of each weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from curricula import Environment, Phase
from simnet.learning.rules import Rule
from simnet.learning.schedules import Lottery
from simnet.model.measures import MEASURES

ENDLESS = 2**62
"""A count of trials or epochs that is never reached."""
NOT_DRAWN = Lottery()


class View(NamedTuple):
    """A way to teach the patterns: in a context, on some tasks, and with a phase's `loss_weights`."""

    context: int
    tasks: frozenset[str]
    loss_weights: Any = None

    def weights(self, env: Environment) -> np.ndarray:
        """Each pattern's."""
        return np.ones(len(env)) if self.loss_weights is None else env.per_pattern("loss_weights", self.loss_weights)


@dataclass(frozen=True, eq=False)
class Teaching:
    """What an epoch presents. A lesson is `view * len(env) + pattern`."""

    entries: np.ndarray
    """(entry, 3): the usual lesson, the lesson if rehearsed, and the stratum of rehearsal. -1 is none."""
    strata: np.ndarray
    """(stratum, score): a stratum holds the entries that would rehearse just these scores."""
    offsets: np.ndarray
    """If contexts share out each batch, their views' first lessons. The entries are then just patterns,
    and if each is shown in all those contexts, empty entries stand for its copies."""
    watched: np.ndarray
    """Which of the environment's scores are the phase's own, and count towards its criterion."""
    rehearsed: np.ndarray
    """Which scores are only rehearsed."""
    odds: Lottery = NOT_DRAWN

    @property
    def repeats(self) -> bool:
        """Whether each batch shows the same patterns in all its contexts."""
        return bool(len(self.offsets) and self.entries[-1, 0] < 0)

    @cached_property
    def lessons(self) -> np.ndarray:
        """All that it can present, in rising order."""
        listed = self.entries[:, :2][self.entries[:, :2] >= 0]
        return np.unique(listed + self.offsets[:, None] if len(self.offsets) else listed)


@dataclass(frozen=True, eq=False)
class Stage:
    """A phase, resolved. Stage 0 has no epochs: it is the network before learning."""

    phase: Phase
    rule: Rule
    teaching: Teaching
    states: np.ndarray | None
    """ABSENT, FROZEN or PLASTIC for each parameter. `None` leaves them all plastic."""
    consolidates: bool = False
    """Whether a later phase has a remedy that needs what this one leaves behind."""
    earlier: Any = False
    """Which scores the earlier phases taught."""
    before: tuple[Teaching, ...] = ()
    """What they presented."""

    @property
    def old(self) -> np.ndarray:
        """Those of them that this one does not."""
        return self.earlier & ~self.taught

    @property
    def rehearses(self) -> bool:
        """Whether a remedy gives each network a memory of old tasks."""
        return bool(self.rule.rehearsal and self.phase.epochs and self.old.any())

    def kept(self, count: int) -> int:
        """Of so many trials in an epoch, those that are shown."""
        return count - count % self.batch if self.rule.drop_last and count > self.batch else count

    @property
    def batch(self) -> int:
        """The lessons in a full batch."""
        size, contexts = min(self.rule.batch, len(self.teaching.entries)), len(self.teaching.offsets) or 1
        return max(1, size // contexts) * contexts

    @property
    def shuffles(self) -> bool:
        """Whether each epoch has a random order."""
        return self.rule.shuffle and self.phase.order is None

    @property
    def adapts_to(self) -> tuple[int, int]:
        """The measure by which a task is worst, and 1 if more of it is worse, or -1. (0, 0) is for no adapting."""
        by = self.phase.adaptive
        return (MEASURES.index(by), -1 if by == "accuracy" else 1) if isinstance(by, str) else (0, 0)

    @cached_property
    def lengths(self) -> tuple[int, int]:
        """The fewest and the most trials that a whole epoch can have."""
        fewest, most = self._drawn()
        return self.kept(fewest), self.kept(most)

    def _drawn(self) -> tuple[int, int]:
        entries, tasks = self.teaching.entries, self.teaching.odds.tasks
        if self.phase.adaptive:
            return int(min(sizes := tasks[:, 1] - tasks[:, 0])), int(max(sizes))
        if len(self.teaching.offsets):
            return (len(entries) + -len(entries) % self.batch,) * 2
        only_rehearsed = entries[entries[:, 0] < 0, 2]  # the rest are shown whether or not they are rehearsed
        extra, (rehearsed, sizes) = np.bincount(only_rehearsed, minlength=len(self.quotas)), self.quotas.T
        usual = len(entries) - len(only_rehearsed)
        return usual + int((rehearsed - sizes + extra).clip(min=0).sum()), usual + int(
            np.minimum(rehearsed, extra).sum()
        )

    @property
    def most_epochs(self) -> int:
        """Those that the whole phase can take."""
        phase = self.phase
        return phase.epochs if phase.trials is None else min(phase.epochs, -(-phase.trials // self.lengths[0]))

    @property
    def most_trials(self) -> int:
        """Likewise."""
        return min(self.phase.epochs * self.lengths[1], ENDLESS if self.phase.trials is None else self.phase.trials)

    @cached_property
    def quotas(self) -> np.ndarray:
        """(stratum, 2): how many entries are rehearsed, and of how many.

        Each old task gets its share, rounded to the nearest count. Any share above 0 rehearses one of its patterns.
        """
        share, strata, own = self.phase.share, self.teaching.strata, self.teaching.entries[:, 2]
        if not len(strata):
            return np.zeros((0, 2), np.int64)
        sizes = np.bincount(own[own >= 0], minlength=len(strata))
        counts = (share * sizes).astype(np.int64)
        for members in strata.T[strata.any(0)]:
            while counts[members].sum() < max(int(share * sizes[members].sum() + 0.5), share > 0):
                counts[np.where(members, share * sizes - counts, -np.inf).argmax()] += 1
        return np.stack([counts, sizes], axis=1)

    @property
    def taught(self) -> np.ndarray:
        """Which scores get any teaching."""
        return (self.teaching.watched | (self.teaching.rehearsed & (self.phase.share > 0))) & (self.phase.epochs > 0)
