"""Layers, and who feeds whom."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from curricula import Connections, Environment, InputError, Phase, Units, checks
from simnet.model.activations import ACTIVATIONS
from simnet.model.base import ABSENT, FROZEN, PLASTIC, BaseArchitecture, boundaries
from simnet.model.dense import LEARNED, NONE, Dense
from simnet.model.outputs import OUTPUTS
from simnet.model.shape import Shape

MAX_PARAMETERS = 50_000_000


@dataclass(frozen=True)
class Architecture(BaseArchitecture):
    """A dense feed-forward network. Make one with `nonmodular`, `modular` or `masked`, which take these options:

    `activation` is that of the hidden units: "logistic", "tanh", "relu", "elu", "linear", or a plug-in's.
    `output` is "logistic", "linear", or "softmax" within each response group.
    `biases` is `True` if they learn, `False` for none, "fixed" at their initial values, or a number to fix them at.
    A list has one of those for each layer of weights.
    `late_inputs` maps a later layer to the inputs that enter there, by name or by index from 0.
    `control_biases` gives the control units' map a bias of its own, as in the multitask paper. Under Adam, two biases
    do not act as one.

    `serves[layer][unit]` names the tasks or response groups that a hidden unit feeds, and `None` means all.
    `masks[layer][from][to]` says which connections exist, and `None` means all.
    The last `added` hidden units are fed by every unit of the layer below.

    >>> simnet.nonmodular(20, 10, activation="tanh").hidden
    (20, 10)
    """

    hidden: tuple[int, ...]
    serves: tuple[tuple[tuple[str, ...] | None, ...], ...] | None = None
    masks: tuple[tuple[bytes, ...] | None, ...] | None = None
    activation: Any = "logistic"
    _: KW_ONLY
    output: Any = "logistic"
    biases: Any = (LEARNED,)
    late_inputs: Any = ()
    control_biases: bool = False
    added: int = 0

    def __post_init__(self) -> None:
        checks.settle(self, hidden=tuple(checks.integer("hidden size", size, 1) for size in self.hidden))
        if not self.hidden:
            raise InputError("an architecture needs at least one hidden layer")
        checks.settle(
            self,
            activation=ACTIVATIONS[self.activation],
            output=OUTPUTS[self.output],
            biases=_biases(self.biases, len(self.hidden) + 1),
            late_inputs=_late_inputs(self.late_inputs, len(self.hidden) + 1),
            control_biases=checks.flag("control_biases", self.control_biases),
        )

    @property
    def dense(self) -> "Architecture":
        return self

    @property
    def centres_inputs(self) -> bool:  # type: ignore[override]
        return set(self.biases) == {LEARNED}

    def __repr__(self) -> str:
        parts = ["masked" if self.masks else "modular" if self.serves else "nonmodular", f"hidden={self.hidden}"]
        for names in dict.fromkeys(itertools.chain(*self.serves or ())):
            sizes = [layer.count(names) for layer in self.serves or ()]
            parts.append(f"{'+'.join(names or ['shared'])}={sizes if len(sizes) > 1 else sizes[0]}")
        outputs = f", {self.output} outputs" * (self.output != "logistic")
        return f"Architecture({', '.join(parts)}, {self.activation}{outputs})"

    def shape(self, env: Environment) -> Shape:
        """How its parameters lie, in this environment."""
        entering = {layer: env.input_units("late_inputs", names) for layer, names in self.late_inputs}
        late = tuple(entering.get(layer + 1, ()) for layer in range(len(self.hidden) + 1)) if entering else ()
        if len(moved := set(itertools.chain(*late))) == env.n_inputs or len(moved) < sum(map(len, late)):
            raise InputError("late_inputs must name each input once at most, and leave some for the first layer")
        shape = Shape((env.n_inputs, *self.hidden, env.n_outputs), env.controls.shape[1], late)
        if shape.size > MAX_PARAMETERS:
            raise InputError(f"hidden sizes {self.hidden} make {shape.size:,} weights; the limit is {MAX_PARAMETERS:,}")
        return shape

    def model(self, env: Environment, clip: float = 0.0, device: str | None = None) -> Dense:
        if clip and not (self.activation.bounds or self.output.activation.bounds):
            raise InputError(f"clip needs units with bounds, which {self.activation} and {self.output} units lack")
        two_biases = self.control_biases and env.cued
        return Dense(
            self.shape(env), self.activation, self.output, boundaries(env, self.output), clip, self.biases, two_biases
        )

    def wiring(self, env: Environment) -> np.ndarray:
        """Which parameters exist, as a flat boolean vector."""
        shape = self.shape(env)
        flat = np.ones(shape.size, bool)
        layers = shape.connections(flat)
        layers[0][list(itertools.chain(*shape.late))] = False
        for matrix, biases in zip(shape.split(flat), itertools.cycle(self.biases)):
            matrix[-1] = biases != NONE
        if self.serves:
            served = [self._served(env, layer) for layer in range(1, len(shape.sizes))]
            for matrix, (below, above) in zip(layers[1:], itertools.pairwise(served)):
                matrix &= feeds(below, above)
            layers[-2][:, self.hidden[-1] - self.added :] |= len(self.hidden) > 1
            if not (fed := served[-2].any(0)).all():
                raise InputError(f"no hidden unit feeds {list(env.groups)[fed.argmin()]!r}: give it a module")
            self._check_connected(layers)
        for i, (matrix, rows) in enumerate(zip(layers, self.masks or ())):
            if rows is not None:
                mask = np.array([list(row) for row in rows], bool)
                if mask.shape != matrix.shape:
                    raise InputError(f"masks[{i}] has shape {mask.shape}, but this environment needs {matrix.shape}")
                matrix &= mask
        return flat

    def _check_connected(self, layers: list[np.ndarray]) -> None:
        for layer, (units, into, out) in enumerate(zip(self.serves or (), layers, layers[1:]), 1):
            for lack, connected in (("inputs", into.any(0)), ("outputs", out.any(1))):
                if not connected.all():
                    name = "+".join(units[connected.argmin()] or ["shared"])
                    advice = "a module feeds only itself, so give it units in every layer, or use masks"
                    raise InputError(f"the {name!r} units of hidden layer {layer} would have no {lack}: {advice}")

    def _served(self, env: Environment, layer: int) -> np.ndarray:
        """Which response groups each unit of a layer serves, as (unit, group)."""
        if layer > len(self.hidden):
            return output_groups(env)
        units = self.serves[layer - 1] if self.serves else [None] * self.hidden[layer - 1]
        groups = {names: env.groups if names is None else [_group(env, n) for n in names] for names in set(units)}
        return np.array([[group in groups[names] for group in env.groups] for names in units])

    def grown(self, phases: Sequence[Phase]) -> "Architecture":
        """With the phases' added units, fully connected, at the end of the last hidden layer."""
        if not (extra := sum(phase.add_units for phase in phases)):
            return self
        serves = self.serves and (*self.serves[:-1], self.serves[-1] + (None,) * extra)
        masks = None
        if self.masks:
            *lower, into, out = self.masks
            into = into and tuple(row + b"\1" * extra for row in into)
            masks = (*lower, into, out and out + (b"\1" * len(out[0]),) * extra)
        hidden = (*self.hidden[:-1], self.hidden[-1] + extra)
        return replace(self, hidden=hidden, serves=serves, masks=masks, added=self.added + extra)

    def states(self, env: Environment, phases: Sequence[Phase]) -> list[np.ndarray | None]:
        fixed = [each not in (LEARNED, NONE) for each in self.biases]
        if not any(fixed) and not any(phase.add_units or phase.freeze or phase.lesion for phase in phases):
            return [None] * len(phases)
        shape, waiting, size = self.shape(env), sum(phase.add_units for phase in phases), self.hidden[-1]
        usual, lesioned = np.full(shape.size, PLASTIC, np.uint8), np.zeros(shape.size, bool)
        for matrix in itertools.compress(shape.split(usual), itertools.cycle(fixed)):
            matrix[-1] = FROZEN
        result: list[np.ndarray | None] = []
        for phase in phases:
            states, waiting = usual.copy(), waiting - phase.add_units
            for part in phase.freeze:
                states[self._select(env, part, outgoing=False)] = FROZEN
            for part in phase.lesion:
                lesioned |= self._select(env, part, outgoing=True)
            unborn = self._select(env, Units(len(self.hidden), range(size - waiting, size)), outgoing=True)
            states[lesioned | unborn] = ABSENT
            result.append(states)
        return result

    def _select(self, env: Environment, part: Units | Connections, outgoing: bool) -> np.ndarray:
        """The parameters of a part, as a flat mask. Units stand for what enters them, and with `outgoing` leaves."""
        shape = self.shape(env)
        flat = np.zeros(shape.size, bool)
        layers = shape.split(flat)
        layer = checks.integer("layer", part.layer, 0, len(layers))

        def within(field: str, indices: Sequence[int] | None, at: int) -> list[int]:
            chosen = range(shape.sizes[at]) if indices is None else indices
            return [checks.integer(f"{field} in layer {at}", i, 0, shape.sizes[at] - 1) for i in chosen]

        if isinstance(part, Connections):
            sources, targets = within("sources", part.sources, layer - 1), within("targets", part.targets, layer)
            layers[layer - 1][np.ix_(sources, targets)] = True
            return flat
        units = within("indices", part.indices, layer)
        if part.module is not None:
            served = self._served(env, layer) if layer else np.zeros((0, len(env.groups)), bool)
            alone = served[:, list(env.groups).index(_group(env, part.module))] & (served.sum(1) == 1)
            if not (units := np.flatnonzero(alone).tolist()):
                raise InputError(f"layer {layer} has no units that serve {part.module!r} alone")
        if layer:
            layers[layer - 1][:, units] = True
        if layer < len(layers) and (outgoing or not layer):
            layers[layer][units] = True
        for matrix, below, late in zip(layers, shape.sizes, shape.late if not layer else ()):
            matrix[below : below + len(late)] |= np.isin(late, units)[:, None]
        return flat


def _biases(given: Any, layers: int) -> tuple[str | float, ...]:
    """One entry, if all layers are alike."""

    def entry(each: Any) -> str | float:
        if isinstance(each, bool | np.bool_):
            return LEARNED if each else NONE
        if isinstance(each, str):
            return checks.one_of("kind of biases", each, (LEARNED, NONE, "fixed"))
        return checks.number("biases", each, -1e5, 1e5)

    entries = tuple(map(entry, _sizes(given)))
    if len(entries) not in (1, layers):
        raise InputError(f"biases lists {len(entries)} layers, but the architecture has {layers} layers of weights")
    return entries if len(set(entries)) > 1 else entries[:1]


def _late_inputs(given: Any, layers: int) -> tuple[tuple[int, tuple[str | int, ...]], ...]:
    if not isinstance(given, Mapping | tuple):
        raise InputError(f'late_inputs must map a layer to its inputs, as in {{2: "relation"}}, not {given!r}')
    found = {}
    for key, inputs in dict(given).items():
        layer = checks.integer("a layer in late_inputs", int(key) if str(key).isdigit() else key, 2, layers)
        found[layer] = tuple(
            each if isinstance(each, str) else checks.integer("late_inputs", each) for each in _sizes(inputs)
        )
    return tuple(sorted(found.items()))


def _group(env: Environment, name: str) -> str:
    return name if name in env.groups else env.group_of[checks.one_of("task", name, {**env.groups, **env.group_of})]


def output_groups(env: Environment) -> np.ndarray:
    """Each output unit's response group, as a boolean (output, group)."""
    return np.repeat(np.eye(len(env.groups), dtype=bool), [c.stop - c.start for c in env.groups.values()], axis=0)


def feeds(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A unit feeds another only if it serves every group that the other does, so no module leaks into a stranger."""
    return (~below).astype(np.float32) @ np.swapaxes(above, -1, -2).astype(np.float32) == 0


OPTIONS = ("activation", "output", "biases", "late_inputs", "control_biases")


def _options(given: dict[str, Any]) -> dict[str, Any]:
    return {checks.one_of("option", name, OPTIONS): value for name, value in given.items()}


def nonmodular(*hidden: int | Sequence[int], **options: Any) -> Architecture:
    """Fully connected hidden layers of these sizes. `Architecture` lists the options.

    >>> nonmodular(100, activation="relu", output="linear", biases=False)
    Architecture(nonmodular, hidden=(100,), relu, linear outputs)
    """
    return Architecture(tuple(size for each in hidden for size in _sizes(each)), **_options(options))


def modular(
    modules: Mapping[str, int | Sequence[int]] | None = None,
    /,
    *,
    shared: int | Sequence[int] = 0,
    **named: Any,
) -> Architecture:
    """A module of hidden units per task, plus `shared` units that feed every task. A list gives one size per layer.

    `Architecture` lists the options. A task with an option's name goes in the mapping `modules`.

    >>> simnet.modular(what=12, where=3, shared=3).hidden
    (18,)
    """
    options = {name: named.pop(name) for name in OPTIONS if name in named}
    sizes: dict[Any, list[int]] = {(name,): _sizes(size) for name, size in {**(modules or {}), **named}.items()}
    if not sizes:
        raise InputError("a modular architecture needs the size of at least one module")
    sizes[None] = _sizes(shared)
    depth = max(map(len, sizes.values()))
    serves: list[tuple[tuple[str, ...] | None, ...]] = [() for _ in range(depth)]
    for names, layers in sizes.items():
        field = f"the size of module {names[0]!r}" if names else "shared"
        if len(layers) not in (1, depth):
            raise InputError(f"{field} lists {len(layers)} layers, but another module has {depth}")
        for i in range(depth):
            serves[i] += (names,) * checks.integer(field, layers[i % len(layers)], 0, MAX_PARAMETERS)
    return Architecture(tuple(map(len, serves)), tuple(serves), **options)


def masked(masks: Sequence[Any], activation: Any = "logistic", **options: Any) -> Architecture:
    """Any wiring: one 0/1 matrix (from, to) per layer of weights. `None` connects a layer fully.

    `Architecture` lists the options.

    >>> simnet.masked([None, np.eye(3)]).hidden
    (3,)
    """
    arrays = [None if mask is None else checks.matrix(f"masks[{i}]", mask) for i, mask in enumerate(masks)]
    for i, array in enumerate(arrays):
        if array is not None and not np.isin(array, (0, 1)).all():
            raise InputError(f"masks[{i}] must hold only 0 and 1")
    hidden: list[int] = []
    for i, (into, out) in enumerate(itertools.pairwise(arrays)):
        sizes = {*([] if into is None else [into.shape[1]]), *([] if out is None else [len(out)])}
        if len(sizes) != 1:
            raise InputError(f"masks[{i}] and masks[{i + 1}] must give one size for the layer between them")
        hidden += sizes
    rows = tuple(None if array is None else tuple(map(bytes, array.astype(np.uint8))) for array in arrays)
    return Architecture(tuple(hidden), masks=rows, activation=activation, **_options(options))


def _sizes(sizes: Any) -> list[int]:
    return list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
