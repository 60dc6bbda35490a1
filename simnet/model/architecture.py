"""Layers, and who feeds whom."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from curricula import Connections, Environment, InputError, Units, checks

MAX_PARAMETERS = 50_000_000
ACTIVATIONS = ("logistic", "elu", "relu")


@dataclass(frozen=True)
class Shape:
    """How a dense network's parameters lie in one flat vector.

    Each layer is a matrix (from, to) whose rows are the units below, then the control units, then the bias.
    """

    sizes: tuple[int, ...]
    controls: int

    @cached_property
    def blocks(self) -> tuple[tuple[int, int], ...]:
        return tuple((below + self.controls + 1, above) for below, above in itertools.pairwise(self.sizes))

    @cached_property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.blocks)

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of the layers' matrices, for parameters on the last axis."""
        ends = itertools.accumulate(rows * columns for rows, columns in self.blocks)
        return [
            flat[..., end - math.prod(block) : end].reshape(*flat.shape[:-1], *block)
            for end, block in zip(ends, self.blocks)
        ]

    def connections(self, flat: np.ndarray) -> list[np.ndarray]:
        """The same, without the rows of control units and biases."""
        return [matrix[..., :below, :] for matrix, below in zip(self.split(flat), self.sizes)]


@dataclass(frozen=True)
class Architecture:
    """A dense feed-forward network with logistic outputs. Make one with `nonmodular`, `modular` or `masked`.

    `serves[layer][unit]` names the tasks or response groups that a hidden unit feeds, and `None` means all.
    `masks[layer][from][to]` says which connections exist, and `None` means all.
    The last `added` hidden units are fed by every unit of the layer below.
    """

    hidden: tuple[int, ...]
    serves: tuple[tuple[tuple[str, ...] | None, ...], ...] | None = None
    masks: tuple[tuple[bytes, ...] | None, ...] | None = None
    activation: str = "logistic"
    added: int = 0

    def __post_init__(self) -> None:
        checks.settle(self, hidden=tuple(checks.integer("hidden size", size, 1) for size in self.hidden))
        checks.one_of("activation", self.activation, ACTIVATIONS)
        if not self.hidden:
            raise InputError("an architecture needs at least one hidden layer")

    def __repr__(self) -> str:
        parts = ["masked" if self.masks else "modular" if self.serves else "nonmodular", f"hidden={self.hidden}"]
        for names in dict.fromkeys(itertools.chain(*self.serves or ())):
            sizes = [layer.count(names) for layer in self.serves or ()]
            parts.append(f"{'+'.join(names or ['shared'])}={sizes if len(sizes) > 1 else sizes[0]}")
        return f"Architecture({', '.join(parts)}, {self.activation})"

    def shape(self, env: Environment) -> Shape:
        shape = Shape((env.n_inputs, *self.hidden, env.n_outputs), env.controls.shape[1])
        if shape.size > MAX_PARAMETERS:
            raise InputError(f"hidden sizes {self.hidden} make {shape.size:,} weights; the limit is {MAX_PARAMETERS:,}")
        return shape

    def wiring(self, env: Environment) -> np.ndarray:
        """Which parameters exist, as a flat boolean vector."""
        shape = self.shape(env)
        flat = np.ones(shape.size, bool)
        layers = shape.connections(flat)
        if self.serves:
            served = [self._served(env, layer) for layer in range(1, len(shape.sizes))]
            for matrix, (below, above) in zip(layers[1:], itertools.pairwise(served)):
                matrix &= feeds(below, above)
            layers[-2][:, self.hidden[-1] - self.added :] = True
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

    def widened(self, extra: int) -> "Architecture":
        """With `extra` fully connected units at the end of the last hidden layer."""
        if not extra:
            return self
        serves = self.serves and (*self.serves[:-1], self.serves[-1] + (None,) * extra)
        masks = None
        if self.masks:
            *lower, into, out = self.masks
            into = into and tuple(row + b"\1" * extra for row in into)
            masks = (*lower, into, out and out + (b"\1" * len(out[0]),) * extra)
        hidden = (*self.hidden[:-1], self.hidden[-1] + extra)
        return replace(self, hidden=hidden, serves=serves, masks=masks, added=self.added + extra)

    def select(self, env: Environment, part: Units | Connections, outgoing: bool) -> np.ndarray:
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
        return flat


def _group(env: Environment, name: str) -> str:
    return name if name in env.groups else env.group_of[checks.one_of("task", name, {**env.groups, **env.group_of})]


def output_groups(env: Environment) -> np.ndarray:
    """Each output unit's response group, as a boolean (output, group)."""
    return np.repeat(np.eye(len(env.groups), dtype=bool), [c.stop - c.start for c in env.groups.values()], axis=0)


def feeds(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A unit feeds another only if it serves every group that the other does, so no module leaks into a stranger."""
    return (~below).astype(np.float32) @ np.swapaxes(above, -1, -2).astype(np.float32) == 0


@dataclass(frozen=True)
class Autoencoder:
    """The multitask paper's convolutional network, for a `Routing` environment of square images."""

    channels: int
    output_bias: float = -2.0
    """Added to the outputs' initial bias. Without it, wide networks tend to collapse to a blank image."""

    def __post_init__(self) -> None:
        checks.settle(self, channels=checks.integer("channels", self.channels, 1, 1024))
        checks.settle(self, output_bias=checks.number("output_bias", self.output_bias, -100, 100))


def nonmodular(*hidden: int | Sequence[int], activation: str = "logistic") -> Architecture:
    """Fully connected hidden layers of these sizes."""
    return Architecture(tuple(size for each in hidden for size in _sizes(each)), activation=activation)


def modular(
    modules: Mapping[str, int | Sequence[int]] | None = None,
    /,
    *,
    shared: int | Sequence[int] = 0,
    activation: str = "logistic",
    **named: int | Sequence[int],
) -> Architecture:
    """A module of hidden units per task, plus `shared` units that feed every task. A list gives one size per layer."""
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
    return Architecture(tuple(map(len, serves)), tuple(serves), activation=activation)


def masked(masks: Sequence[Any], activation: str = "logistic") -> Architecture:
    """Any wiring: one 0/1 matrix (from, to) per layer of weights. `None` connects a layer fully."""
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
    return Architecture(tuple(hidden), masks=rows, activation=activation)


def _sizes(sizes: Any) -> list[int]:
    return list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
