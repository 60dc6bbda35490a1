"""Backpropagation through dense networks in NumPy, with the weights held still."""

import itertools

import numpy as np

from simnet.formulas import NUMPY
from simnet.model.dense import Dense


class Messages:
    """A message to a weight is `delta * input`. Arrays are (network, pattern, unit), for one row of control units."""

    def __init__(
        self,
        model: Dense,
        flat: np.ndarray,
        stimuli: np.ndarray,
        control: np.ndarray,
        layers: list[np.ndarray] | None = None,
    ) -> None:
        """`layers` has the activity above the inputs, if that is known already."""
        if layers is None:
            hidden, _, outputs = model.activity(flat, stimuli, control[None])
            layers = [each[:, 0] for each in (*hidden, outputs)]
        self.model, self.matrices, self.outputs = model, model.shape.split(flat), layers[-1]
        self.inputs = []
        for index, below in enumerate([stimuli[None], *layers[:-1]]):
            others = stimuli[:, list(model.shape.entering(index))], control, np.ones(1, np.float32)
            beside = (np.broadcast_to(each, (*below.shape[:2], each.shape[-1])) for each in others)
            self.inputs.append(np.concatenate([below, *beside], axis=2))
        self.slopes = []
        for activity, x, matrix in zip(layers[:-1], self.inputs, self.matrices):
            slope = model.activation.slope(
                NUMPY, activity=activity, x=x @ matrix if model.activation.needs_net else None
            )
            self.slopes.append(np.broadcast_to(slope, activity.shape))  # a linear unit's is one number

    def deltas(self, top: np.ndarray, columns: slice) -> list[np.ndarray]:
        """Each layer's deltas, from those of some `columns` of the outputs."""
        deltas = [top]
        for index in range(len(self.matrices) - 1, 0, -1):
            weights = self.matrices[index][:, : self.model.sizes[index], columns]
            deltas.insert(0, deltas[0] @ weights.mT * self.slopes[index - 1])
            columns = slice(None)
        return deltas

    def fisher(self, taught: np.ndarray) -> np.ndarray:
        """(network, parameter): the Fisher information of `taught` (pattern, output) cells, summed over patterns."""
        model, outputs = self.model, self.outputs
        variance = model.output.variance(outputs) * taught
        # A unit with no slope on any pattern, as many ReLUs have, passes nothing on.
        live = [*(np.flatnonzero(each.any((0, 1))) for each in self.slopes), np.arange(outputs.shape[2])]
        slopes = [each[..., own] for each, own in zip(self.slopes, live)]
        backward = [each[:, below][..., above].mT for each, below, above in zip(self.matrices[1:], live, live[1:])]
        squares = [np.zeros(each.shape, np.float32) for each in slopes]
        for start, stop in itertools.pairwise(model.groups or range(outputs.shape[2] + 1)):
            for k in start + np.flatnonzero(taught[:, start:stop].any(0)):
                delta = np.sqrt(variance[..., k : k + 1])  # a column of a root of the information about the net inputs
                if model.groups:
                    chosen = np.arange(start, stop) == k
                    delta = np.sqrt(outputs[..., k : k + 1] * taught[:, k, None]) * (chosen - outputs[..., start:stop])
                for total, slope, weights in zip(
                    squares[::-1], slopes[::-1], [backward[-1][:, start:stop], *backward[-2::-1]]
                ):
                    delta = delta @ weights
                    delta *= slope
                    total += np.square(delta)
        flat = np.zeros((len(outputs), model.size), np.float32)
        for matrix, x, each, own in zip(model.shape.split(flat), self.inputs, [*squares, variance], live):
            matrix[..., own] = np.square(x).mT @ each
        return flat
