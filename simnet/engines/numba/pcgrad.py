"""PCGrad (Yu and colleagues 2020) between the response groups' gradients on one pattern.

The projected gradients are weighted sums of the original ones. So it is enough to find the groups' Gram matrix,
and scale each group's output deltas before the ordinary backward pass.
"""

import itertools

from simnet.engines.numba import layout as at
from simnet.engines.numba.passes import Frame, Passes
from simnet.engines.numba.vector import Register, Vector, fold, loop

MAX_GROUPS = 8
_NEGLIGIBLE = 1e-30
"""A squared norm below this is a zero gradient, onto which nothing is projected."""


def project(passes: Passes, frame: Frame) -> None:
    layout, space, top = passes.layout, passes.space, passes.layout.layers[-1]
    for group in loop(passes.builder, len(layout.members), unroll=2):
        members = layout.members[0] + group * (layout.members[1] - layout.members[0])
        messages = [first + group * (second - first) for first, second in zip(*layout.messages[:2])]
        for span in passes.each_vector(top):
            space[messages[-1] + span] = space[layout.delta[-1] + span] * space[members + span]
        passes.backward(messages, frame)
    gram, groups = _gram(passes, frame), range(len(layout.members))
    scales = [passes.one for _ in groups]
    for i in groups:
        added = [passes.zero for _ in groups]
        for j in (j for j in groups if j != i):
            dot = gram[i, j]
            for k in (k for k in range(j) if k != i):
                dot = added[k].fma(gram[k, j], dot)
            ratio = (0.0 - dot).at_least(0.0) / gram[j, j].at_least(_NEGLIGIBLE)
            added[j] = gram[j, j].if_above(_NEGLIGIBLE, ratio, 0.0)
            scales[j] = added[j].fma(passes.setting(at.PROJECTION), scales[j])
    for span in passes.each_vector(top):
        scale = passes.zero
        for members, each in zip(layout.members, scales):
            scale = space[members + span].if_above(0.0, each, scale)
        space[layout.delta[-1] + span] = space[layout.delta[-1] + span] * scale


def _gram(passes: Passes, frame: Frame) -> dict[tuple[int, int], Vector]:
    """Dot products of the groups' gradients. A weight's gradient is `delta * input`, so inputs enter as squares."""
    layout, space = passes.layout, passes.space
    pairs = itertools.combinations_with_replacement(range(len(layout.members)), 2)
    dots = {pair: Register(passes.zero) for pair in pairs}
    for index, layer in enumerate(layout.layers):
        for tile in passes.tiles(layer):
            squares = [Register(passes.zero) for _ in range(tile.width if layer.mask else 1)]
            for row, (x,) in passes.rows(index, frame):
                for vector, total in enumerate(squares):
                    plastic = x * space[tile.weight(row, vector) + layer.mask] if layer.mask else x
                    total.set(plastic.fma(x, total.get()))
            for vector in range(tile.width):
                deltas = [space[tile.spans(messages[index])[vector]] for messages in layout.messages]
                for (i, j), dot in dots.items():
                    dot.set((deltas[i] * deltas[j]).fma(squares[vector % len(squares)].get(), dot.get()))
    gram = {pair: fold([dot.get()] * layout.units, layout.networks) for pair, dot in dots.items()}
    return gram | {(j, i): dot for (i, j), dot in gram.items()}
