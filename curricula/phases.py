"""What is taught, and when."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from curricula import checks
from curricula.checks import InputError
from curricula.orders import trials_of


class _Default(int):
    """A number that can be told from the same one when it is given."""


_USUAL = _Default(300)
_EXCLUDED = {
    "order": ("mixture", "switch", "adaptive", "frequencies", "rehearse", "interleave", "arity"),
    "adaptive": ("mixture", "switch", "rehearse", "arity"),
    "mixture": ("rehearse", "arity"),
    "switch": ("rehearse", "arity"),
}
_LONG = ("order", "frequencies", "loss_weights")


def _per_pattern(field: str, values: Any) -> str | tuple[float, ...] | None:
    if isinstance(values, str | None):
        return values
    if isinstance(values, Mapping | set) or not isinstance(values, Iterable):
        raise InputError(f"{field} must list a number for each pattern, or name an attribute of the environment")
    return tuple(checks.number(field, each) for each in values)


def _indices(field: str, values: Any) -> tuple[int, ...] | None:
    if values is None:
        return None
    return tuple(checks.integer(field, each) for each in (values if isinstance(values, Iterable) else [values]))


@dataclass(frozen=True)
class Units:
    """Units of one layer (0 is the input, 1 the first hidden layer): all, some by index, or one module's.

    >>> curricula.Phase("where", 10, lesion=[curricula.Units(1, indices=range(3))]).lesion[0].indices
    (0, 1, 2)
    """

    layer: int = 1
    indices: Sequence[int] | None = None
    module: str | None = None

    def __post_init__(self) -> None:
        checks.settle(self, layer=checks.integer("layer", self.layer), indices=_indices("indices", self.indices))
        if self.indices is not None and self.module is not None:
            raise InputError("give units by indices or by module, not both")


@dataclass(frozen=True)
class Connections:
    """The connections into one layer, from `sources` to `targets`. Left out, either means every unit.

    >>> curricula.Phase("where", 10, freeze=[curricula.Connections(2, sources=[0, 1])]).freeze[0].sources
    (0, 1)
    """

    layer: int = 1
    sources: Sequence[int] | None = None
    targets: Sequence[int] | None = None

    def __post_init__(self) -> None:
        checks.settle(self, layer=checks.integer("layer", self.layer, 1))
        checks.settle(self, sources=_indices("sources", self.sources), targets=_indices("targets", self.targets))


def _parts(field: str, parts: Any) -> tuple[Units | Connections, ...]:
    listed = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
    if not all(isinstance(each, Units | Connections) for each in listed):
        raise InputError(f"{field} must list Units or Connections, not {parts!r}")
    return listed


@dataclass(frozen=True)
class Phase:
    """A stretch of teaching. `tasks=None` teaches them all. It lasts 300 `epochs`, unless they or `trials` are given.

    `trials` counts presentations. Given both, the phase ends with whichever comes first.
    `until_sse` ends the phase, for each network on its own, once its tasks' summed SSE is that low, and
    `until_accuracy` once their mean accuracy is that high. With both, it needs both. `epochs` is then the cap.
    `arity` is the most tasks cued at once.
    `interleave` presents a pattern once for each of its tasks, instead of teaching them together.
    `rehearse` names old tasks, each taught on a `share` of its patterns. Each network keeps its own random
    sample through the phase, or draws a new one every epoch if `resample` is set.
    `learning` overrides settings of the rule. `freeze` holds weights still during this phase.
    `lesion` removes units or connections for good, and `add_units` widens the last hidden layer, as the phase starts.

    These schedule single trials:
    `tasks` as a mapping, such as `{"what": 0.7, "where": 0.3}`, is a `mixture`: each trial's task is drawn.
    `switch` is the chance that a trial's task differs from the last one's.
    `adaptive` gives each epoch to the network's worst task, by "sse" (or `True`), "aae" or "accuracy".
    `order` lists an epoch's trials, each an item or a (task, item) pair, or names one of the environment's `orders`.
    `frequencies` says how often each pattern is shown, relative to the others, and `loss_weights` how much its error
    counts. Each is a number for every pattern, or the name of one of the environment's `attributes`.
    `sluggish` is the share of the last trial's cue that lingers in the next. The cue is the control units, or else the
    inputs that `cues` names.

    >>> Phase({"what": 0.7, "where": 0.3}, trials=1000, switch=0.1)
    Phase({'what': 0.7, 'where': 0.3}, trials=1000, switch=0.1)
    """

    tasks: Sequence[str] | Mapping[str, float] | None = None
    epochs: int = _USUAL
    _: KW_ONLY
    trials: int | None = None
    until_sse: float | None = None
    until_accuracy: float | None = None
    arity: int | None = None
    interleave: bool = False
    rehearse: Sequence[str] = ()
    share: float = 1.0
    resample: bool = False
    learning: Mapping[str, Any] | tuple[tuple[str, Any], ...] = ()
    freeze: Sequence[Units | Connections] = ()
    lesion: Sequence[Units | Connections] = ()
    add_units: int = 0
    mixture: tuple[float, ...] | None = None
    switch: float | None = None
    adaptive: bool | str = False
    order: Any = None
    frequencies: Any = None
    loss_weights: Any = None
    sluggish: float = 0.0
    cues: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        self._settle_schedule()
        trials = None if self.trials is None else checks.integer("trials", self.trials)
        checks.settle(
            self,
            tasks=None if self.tasks is None else checks.names("tasks", self.tasks),
            epochs=(int(_USUAL) if trials is None else trials)
            if self.epochs is _USUAL
            else checks.integer("epochs", self.epochs),
            trials=trials,
            until_sse=None if self.until_sse is None else checks.number("until_sse", self.until_sse),
            until_accuracy=self.until_accuracy and checks.number("until_accuracy", self.until_accuracy, 0, 1),
            arity=None if self.arity is None else checks.integer("arity", self.arity, 1),
            interleave=checks.flag("interleave", self.interleave),
            rehearse=checks.names("rehearse", self.rehearse),
            share=checks.number("share", self.share, 0, 1),
            resample=checks.flag("resample", self.resample),
            learning=tuple(sorted(dict(self.learning).items())),
            freeze=_parts("freeze", self.freeze),
            lesion=_parts("lesion", self.lesion),
            add_units=checks.integer("add_units", self.add_units),
        )
        checks.settle(self, epochs=self.epochs * (trials != 0))
        if self.tasks == ():
            raise InputError("tasks is empty: a phase must teach something")
        if self.rehearse and (self.tasks is None or set(self.rehearse) & set(self.tasks)):
            raise InputError("rehearse must name tasks that the phase's own tasks leave out")
        if (self.share != 1 or self.resample) and not self.rehearse:
            raise InputError("share and resample need rehearse, which names the tasks to rehearse")

    def _settle_schedule(self) -> None:
        if isinstance(self.tasks, Mapping):
            shares = {task: checks.number(f"the share of {task!r}", each) for task, each in self.tasks.items()}
            taught = {task: each / sum(shares.values()) for task, each in shares.items() if each}
            checks.settle(self, tasks=tuple(taught), mixture=tuple(taught.values()))
        if self.mixture is not None and len(self.mixture) != len(checks.names("tasks", self.tasks or ())):
            raise InputError('give a mixture as tasks = {"what": 0.7, "where": 0.3}')
        adaptive = self.adaptive if isinstance(self.adaptive, str) else checks.flag("adaptive", self.adaptive) and "sse"
        cues = self.cues if isinstance(self.cues, Iterable) and not isinstance(self.cues, str) else [self.cues]
        checks.settle(
            self,
            switch=None if self.switch is None else checks.number("switch", self.switch, 0, 1),
            adaptive=adaptive and checks.one_of("measure for adaptive", adaptive, ("sse", "aae", "accuracy")),
            order=self.order if isinstance(self.order, str | None) else trials_of("order", self.order),
            frequencies=_per_pattern("frequencies", self.frequencies),
            loss_weights=_per_pattern("loss_weights", self.loss_weights),
            sluggish=checks.number("sluggish", self.sluggish, below=1),
            cues=tuple(each if isinstance(each, str) else checks.integer("cues", each) for each in cues),
        )
        for name, others in _EXCLUDED.items():
            given = (each for each in (name, *others) if getattr(self, each) is not Phase.__dict__[each])
            if len(both := [each for each in given if getattr(self, each) != ()]) > 1 and both[0] == name:
                raise InputError(f"{name} and {both[1]} cannot both decide what a phase presents")

    @property
    def draws_tasks(self) -> bool:
        """Whether each trial has one task, which is drawn or chosen for it."""
        return self.mixture is not None or self.switch is not None or bool(self.adaptive)

    @property
    def has_criterion(self) -> bool:
        """Whether a network may end it early."""
        return self.until_sse is not None or self.until_accuracy is not None

    def __repr__(self) -> str:
        given = [each.name for each in fields(self)[2:] if getattr(self, each.name) != each.default]
        options = "".join(
            f", {name}={reprlib.repr(getattr(self, name)) if name in _LONG else repr(getattr(self, name))}"
            for name in given
            if name != "mixture"
        )
        tasks = dict(zip(self.tasks or (), self.mixture)) if self.mixture else self.tasks and list(self.tasks)
        return f"Phase({tasks}{f', {self.epochs}' * (self.epochs != self.trials)}{options})"


@dataclass(frozen=True)
class Curriculum:
    """Its `phases`, in order. A list of phases does as well wherever one is asked for.

    >>> curricula.Curriculum([curricula.Phase("what", 100), curricula.Phase(["what", "where"], 200)]).epochs
    300
    """

    phases: Sequence[Phase]

    def __post_init__(self) -> None:
        phases = tuple(self.phases) if isinstance(self.phases, Iterable) else ()
        if not phases or not all(isinstance(each, Phase) for each in phases):
            raise InputError("a curriculum must be a list of at least one Phase")
        checks.settle(self, phases=phases)
        checks.integer("the total of epochs", self.epochs)

    def __iter__(self) -> Iterator[Phase]:
        return iter(self.phases)

    def __len__(self) -> int:
        return len(self.phases)

    @property
    def epochs(self) -> int:
        """The most epochs that a network can take."""
        return sum(phase.epochs for phase in self.phases)


def simultaneous(tasks: Sequence[str] | None = None, epochs: int = 300) -> Curriculum:
    """The `tasks`, by default all, together for so many `epochs`.

    >>> list(curricula.simultaneous(epochs=50))
    [Phase(None, 50)]
    """
    return Curriculum([Phase(tasks, epochs)])


def interleaved(tasks: Sequence[str] | None = None, epochs: int = 300) -> Curriculum:
    """One of the `tasks` at each presentation, for so many `epochs`, with all their patterns shuffled together.

    >>> list(curricula.interleaved(["what", "where"], epochs=50))
    [Phase(['what', 'where'], 50, interleave=True)]
    """
    return Curriculum([Phase(tasks, epochs, interleave=True)])


def sequential(tasks: Sequence[str], epochs: int | Sequence[int], rehearsal: float = 1.0) -> Curriculum:
    """One new task per phase. Earlier tasks go on being taught on a share `rehearsal` of their patterns.

    `epochs` is one length, or one for each of the `tasks`.

    >>> [phase.epochs for phase in curricula.sequential(["what", "where"], epochs=[100, 200], rehearsal=0.1)]
    [100, 200]
    """
    if isinstance(tasks, set | frozenset) or isinstance(epochs, set | frozenset | Mapping):
        raise InputError("tasks and epochs must be lists, in the order of teaching")
    tasks, share = checks.names("tasks", tasks), checks.number("rehearsal", rehearsal, 0, 1)
    lengths = list(epochs) if isinstance(epochs, Iterable) else [epochs] * len(tasks)
    if len(lengths) != len(tasks):
        raise InputError(f"epochs has {len(lengths)} entries for {len(tasks)} tasks")

    def phase(i: int) -> Phase:
        if share == 1:
            return Phase(tasks[: i + 1], lengths[i])
        if share == 0 or i == 0:
            return Phase(tasks[i], lengths[i])
        return Phase(tasks[i], lengths[i], rehearse=tasks[:i], share=share)

    return Curriculum([phase(i) for i in range(len(tasks))])


def forgetting(tasks: Sequence[str], epochs: int | Sequence[int]) -> Curriculum:
    """The `tasks` one after another, with no rehearsal. `epochs` is one length, or one for each task.

    >>> list(curricula.forgetting(["what", "where"], epochs=[100, 200]))
    [Phase(['what'], 100), Phase(['where'], 200)]
    """
    return sequential(tasks, epochs, rehearsal=0)


def blocked(tasks: Sequence[str], epochs: int | Sequence[int], cycles: int = 1) -> Curriculum:
    """A block of each of the `tasks` in turn, `cycles` times over. `epochs` is one length, or one for each task.

    >>> len(curricula.blocked(["what", "where"], epochs=20, cycles=5))
    10
    """
    return Curriculum(list(forgetting(tasks, epochs)) * checks.integer("cycles", cycles, 1, 100_000))
