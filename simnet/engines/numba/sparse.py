"""A first layer that touches only the rows of inputs that are on, as most are not in one-hot patterns.

Momentum moves every weight at every step, but along a known path. With `k = m / (1 - m)`, the point
`rest = w + k v` at which a weight would come to rest moves only when it gets a gradient `g`, by `g / (1 - m)`.
So does `trace = k v / scale`, by `k g / scale`, if `scale` shrinks by `m` at each step. A row holds its rests and
then its traces, and `w = rest - scale * trace`. This is the same rule as the dense layer's, up to rounding.

Networks see different patterns, so here each has a table of its own, and vectors run along a row.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simnet.engines.numba import layout as at
from simnet.engines.numba.changes import own_delta
from simnet.engines.numba.passes import Passes
from simnet.engines.numba.vector import WIDTH, Memory, Offset, Register, Vector, blocks, deinterleave, loop, on_stack

_ON_STACK = 48
"""The most vectors that are kept on the stack, in the hope of registers."""


class Stimulus(NamedTuple):
    """One network's pattern. For a sparse layer, `inputs` holds a count, that many rows' offsets, and their values."""

    inputs: Memory
    controls: Memory
    row: Memory
    """Its whole lesson."""


class SparseLayer:
    def __init__(self, passes: Passes) -> None:
        self.passes, self.layout, self.layer = passes, passes.layout, passes.layout.layers[0]
        size = self.layout.chunks * self.layout.networks
        self.together, self.apart = (
            on_stack(passes.builder, size) if size <= _ON_STACK else passes.space.beyond(self.layout.rows + i * WIDTH)
            for i in (0, size)
        )
        """A row for every network: with the networks interleaved, and one after another."""
        self.traces = self.together.beyond(self.layer.vectors * WIDTH)

    def net_input(self, span: Offset) -> Vector:
        return self.traces[span].fma(0.0 - self.passes.lanes(at.SCALE), self.together[span])

    def present(self, stimuli: Sequence[Stimulus], previous: Sequence[Stimulus] = ()) -> None:
        """Sum the rows that are on. Given the `previous` patterns, each network makes its update first."""
        if previous:
            self._work_out_steps()
        for network, stimulus in enumerate(stimuli):
            if previous:
                self._update(network, previous[network])
            for spans in self._stretches():
                sums = [Register(self.passes.zero) for _ in spans]
                for row, x in self._rows(network, stimulus):
                    for span, total in zip(spans, sums):
                        total.set(row[span].fma(x, total.get()))
                for span, total in zip(spans, sums):
                    self._own(network)[span] = total.get()
        rows = [self._own(network) for network in range(len(stimuli))]
        self.passes.gather(rows, 2 * self.layer.vectors * self.layout.units, self.together)

    def _own(self, network: int) -> Memory:
        return self.apart.beyond(network * self.layout.chunks * WIDTH)

    def _work_out_steps(self) -> None:
        """What an input of 1 adds to its row."""
        passes, networks = self.passes, self.layout.networks
        momentum = passes.setting("momentum")
        scale = passes.space[at.SCALE * WIDTH] = passes.lanes(at.SCALE) * momentum.if_above(0.0, momentum, 1.0)
        to_rest = 1.0 / (1.0 - momentum)
        to_trace = momentum * to_rest / scale
        for span in passes.each_vector(self.layer):
            delta = own_delta(passes, 0, self.layout.delta[0] + span)
            self.together[span], self.traces[span] = delta * to_rest, delta * to_trace
        for chunk in loop(passes.builder, self.layout.chunks, unroll=4):
            vectors = [self.together[(chunk * networks + i) * WIDTH] for i in range(networks)]
            for network, vector in enumerate(deinterleave(vectors)):
                self._own(network)[chunk * WIDTH] = vector

    def _update(self, network: int, stimulus: Stimulus) -> None:
        for spans in self._stretches():
            steps = [self._own(network)[span] for span in spans]
            for row, x in self._rows(network, stimulus, not self.passes.design.still_biases[0]):
                for span, step in zip(spans, steps):
                    allowed = step * row[span + self.layer.mask] if self.layer.mask else step
                    row[span] = allowed.fma(x, row[span])

    def _rows(self, network: int, stimulus: Stimulus, bias: bool = True) -> Iterator[tuple[Memory, Vector]]:
        """Each row in use, with its input."""
        builder, layout, most = self.passes.builder, self.layout, self.layout.design.sparse
        table = self.passes.space.beyond(self.layer.start + network * layout.table_size)
        if bias:
            yield table.beyond((self.layer.rows - 1) * layout.row_size), self.passes.one
        for control in loop(builder, layout.shape.controls):
            yield table.beyond((self.layer.below + control) * layout.row_size), stimulus.controls.repeated(control, 1)
        for i in loop(builder, most if most <= at.SHORT_LIST else stimulus.inputs.integer(0), unroll=at.SHORT_LIST):
            yield table.beyond(stimulus.inputs.integer(1 + i)), stimulus.inputs.repeated(1 + most + i, 1)

    def _stretches(self) -> Iterator[list[Offset]]:
        """A row, in pieces that fit the registers."""
        width = 2 * self.layout.design.registers.tile
        for i, count in blocks(self.passes.builder, self.layout.chunks, width):
            yield [(i * width + j) * WIDTH for j in range(count)]
