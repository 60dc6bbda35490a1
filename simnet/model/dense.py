"""Dense layers: their parameters, and their activity in NumPy."""

import itertools
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from curricula.coding import Scale
from simnet.formulas import NUMPY, Formula
from simnet.model.activations import ACTIVATIONS, Activation
from simnet.model.base import Activity, Model
from simnet.model.initialisers import Initialiser
from simnet.model.outputs import OUTPUTS, Output
from simnet.model.shape import Shape

LEARNED, NONE = "learned", "none"


@dataclass(frozen=True)
class Dense(Model):
    """`layer` counts units from 0, the inputs, and `index` counts layers of weights from 0."""

    shape: Shape
    activation: Activation
    output: Output
    groups: tuple[int, ...] = ()
    clip: float = 0.0
    biases: tuple[str | float, ...] = (LEARNED,)
    control_biases: bool = False

    most_stacked = 10

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def dense(self) -> "Dense":
        return self

    @property
    def sizes(self) -> tuple[int, ...]:
        """Each layer's count of units."""
        return self.shape.sizes

    @property
    def size(self) -> int:
        return self.shape.size

    @property
    def units(self) -> int:
        return sum(self.sizes[1:])

    @property
    def inputs(self) -> int:
        return self.sizes[0]

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Late inputs, and then control units, are the last rows of the weights."""
        return [(matrix[..., :-1, :], matrix[..., -1, :]) for matrix in self.shape.split(flat)]

    def fan_in(self) -> np.ndarray:
        """Each parameter's, where the control units count apart."""
        fan_in, controls = np.empty(self.size), self.shape.controls
        for matrix in self.shape.split(fan_in):
            matrix[:] = len(matrix) - controls - 1
            matrix[len(matrix) - controls - 1 : -1] = controls
        return fan_in

    def initial(self, keys: np.ndarray, init: Initialiser) -> np.ndarray:
        return self.with_fixed_biases(init.draw(keys, self.layers, self.fan_in()))

    def with_fixed_biases(self, flat: np.ndarray) -> np.ndarray:
        """Sets the biases that are fixed at a number."""
        for (_, biases), kind in zip(self.layers(flat), itertools.cycle(self.biases)):
            if not isinstance(kind, str):
                biases[:] = kind
        return flat

    def for_inputs(self, flat: np.ndarray, scale: Scale) -> np.ndarray:
        if not scale.changed.any():
            return flat
        for index, matrix in enumerate(self.shape.split(flat := flat.copy())):
            inputs, first = (list(self.shape.entering(index)), self.sizes[index]) if index else (slice(None), 0)
            rows = matrix[:, first : first + len(scale.span[inputs])]
            matrix[:, -1] += scale.offset[inputs].astype(float) @ rows
            rows *= scale.span[inputs, None]
        return flat

    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        return self.onward(flat, 0, stimuli[None, None], stimuli, controls)

    def onward(
        self, flat: np.ndarray, layer: int, below: np.ndarray, stimuli: np.ndarray, controls: np.ndarray
    ) -> Activity:
        """The activity above `layer`, given its own."""
        above = []
        for index, matrix in list(enumerate(self.shape.split(flat)))[layer:]:
            rows = below.reshape(len(below), -1, self.sizes[index])
            drive = (rows @ matrix[:, : self.sizes[index]]).reshape(len(flat), *below.shape[1:-1], -1)
            below = self.activate(index + 1, drive + self.offset(index, matrix, stimuli, controls))
            above.append(below)
        return Activity(above[:-1], drive, above[-1])

    def offset(self, index: int, matrix: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """A layer's input from its late inputs, the control units and its bias."""
        late, first = list(self.shape.entering(index)), self.sizes[index]
        offset = (controls @ matrix[:, first + len(late) : -1] + matrix[:, -1:])[:, :, None]
        return offset + (stimuli[:, late] @ matrix[:, first : first + len(late)])[:, None] if late else offset

    def units_of(self, layer: int) -> Activation:
        """A layer's activation."""
        return self.activation if layer < len(self.sizes) - 1 else self.output.activation

    def activate(self, layer: int, net: np.ndarray) -> np.ndarray:
        """A layer's activity, from its net input."""
        if self.groups and layer == len(self.sizes) - 1:
            powers = [np.exp(each - each.max(-1, keepdims=True)) for each in np.split(net, self.groups[1:-1], -1)]
            activity = np.concatenate([each / each.sum(-1, keepdims=True) for each in powers], axis=-1)
        else:
            activity = self.units_of(layer).formula(NUMPY, x=net)
        return self.units_of(layer).clipped(NUMPY, activity, np.float32(self.clip)) if self.clip else activity

    def stack(self) -> Any:
        from simnet.model.stacks.dense import DenseStack

        return DenseStack(self)

    def header(self) -> dict[str, Any]:
        """A user's activation is kept as its formula, so the file opens without running the plug-in."""
        own = self.activation.name if self.activation.built_in else asdict(self.activation)
        rest = {name: getattr(self, name) for name in ("groups", "clip", "biases", "control_biases")}
        return {**asdict(self.shape), "activation": own, "output": self.output.name, **rest}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "Dense":
        given = {name: as_tuples(value) for name, value in header.items()}
        shape = Shape(given.pop("sizes"), given.pop("controls"), given.pop("late", ()))
        if isinstance(own := given.pop("activation"), dict):
            own = Activation(formula=Formula(**own.pop("formula")), slope=Formula(**own.pop("slope")), **own)
        return Dense(shape, ACTIVATIONS[own], OUTPUTS[given.pop("output", "logistic")], **given)


def as_tuples(value: Any) -> Any:
    """What JSON gave, with tuples for its lists."""
    if isinstance(value, dict):
        return {name: as_tuples(each) for name, each in value.items()}
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
