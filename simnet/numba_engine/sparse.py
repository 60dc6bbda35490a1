"""A first layer that touches only the rows of inputs that are on, as most are not in one-hot patterns.

Momentum moves every weight at every step, but along a known path. With `k = m / (1 - m)`, the point
`rest = w + k v` at which a weight would come to rest moves only when it gets a gradient `g`, by `g / (1 - m)`.
So does `trace = k v / scale`, by `k g / scale`, if `scale` shrinks by `m` at each step. A row holds its rests and
then its traces, and `w = rest - scale * trace`. This is the same rule as the dense layer's, up to rounding.

Networks see different patterns, so here each has a table of its own, and vectors run along a row.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simnet.numba_engine import layout as at
from simnet.numba_engine.passes import Passes
from simnet.numba_engine.vector import WIDTH, Memory, Offset, Register, Vector, deinterleave, loop


class Stimulus(NamedTuple):
    """One network's pattern. Its row of `inputs` holds a count, that many rows' offsets, and their values."""

    inputs: Memory
    pattern: Offset
    lessons: Memory
    controls: Offset


def _rows(passes: Passes, network: int, stimulus: Stimulus) -> Iterator[tuple[Offset, Vector]]:
    """Where each row in use starts, with its input."""
    layout, most = passes.layout, passes.design.sparse
    layer, start = layout.layers[0], layout.layers[0].start + network * layout.table_size
    yield start + (layer.rows - 1) * layout.row_size, passes.one
    for control in loop(passes.builder, passes.design.controls):
        row = start + (layer.below + control) * layout.row_size
        yield row, stimulus.lessons.repeated(stimulus.controls + control, 1)
    # A short list is padded with zeros to its full length, which spares a mispredicted branch.
    for i in loop(passes.builder, most if most <= 8 else stimulus.inputs.whole(stimulus.pattern), unroll=8):
        row = start + stimulus.inputs.whole(stimulus.pattern + 1 + i)
        yield row, stimulus.inputs.repeated(stimulus.pattern + 1 + most + i, 1)


def _stretches(passes: Passes) -> Iterator[list[Offset]]:
    """A row, in pieces that fit the registers."""
    width = 2 * passes.design.tile
    whole, rest = divmod(passes.layout.chunks, width)
    for i in loop(passes.builder, whole):
        yield [(i * width + j) * WIDTH for j in range(width)]
    if rest:
        yield [(whole * width + j) * WIDTH for j in range(rest)]


def net_input(passes: Passes, stimuli: Sequence[Stimulus]) -> None:
    layout, space = passes.layout, passes.space
    for network, stimulus in enumerate(stimuli):
        for spans in _stretches(passes):
            sums = [Register(passes.zero) for _ in spans]
            for row, x in _rows(passes, network, stimulus):
                for span, total in zip(spans, sums):
                    total.set(space[row + span].fma(x, total.get()))
            for span, total in zip(spans, sums):
                space[layout.apart[network] + span] = total.get()
    traces = layout.together + layout.layers[0].vectors * WIDTH
    passes.gather(space, list(layout.apart), 2 * layout.layers[0].vectors * layout.units, layout.together)
    for span in passes.each_vector(layout.layers[0]):
        space[layout.net + span] = space[traces + span].fma(
            0.0 - passes.setting(at.SCALE), space[layout.together + span]
        )


def update(passes: Passes, stimuli: Sequence[Stimulus]) -> None:
    layout, space, layer = passes.layout, passes.space, passes.layout.layers[0]
    momentum = passes.setting(at.MOMENTUM)
    scale = space[at.SCALE * WIDTH] = passes.setting(at.SCALE) * momentum.if_above(0.0, momentum, 1.0)
    to_rest = 1.0 / (1.0 - momentum)
    to_trace = momentum * to_rest / scale
    for span in passes.each_vector(layer):
        space[layout.together + span] = space[layout.delta[0] + span] * to_rest
        space[layout.together + layer.vectors * WIDTH + span] = space[layout.delta[0] + span] * to_trace
    for chunk in loop(passes.builder, layout.chunks, unroll=4):
        vectors = [space[layout.together + (chunk * layout.networks + i) * WIDTH] for i in range(layout.networks)]
        for start, vector in zip(layout.apart, deinterleave(vectors)):
            space[start + chunk * WIDTH] = vector
    for network, stimulus in enumerate(stimuli):
        for spans in _stretches(passes):
            steps = [space[layout.apart[network] + span] for span in spans]
            for row, x in _rows(passes, network, stimulus):
                for span, step in zip(spans, steps):
                    allowed = step * space[row + span + layer.mask] if layer.mask else step
                    space[row + span] = allowed.fma(x, space[row + span])
