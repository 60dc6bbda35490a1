"""PCGrad, as vector code: the Gram matrix of the response groups' gradients on one pattern."""

import itertools

from simnet.engines.numba.passes import Frame, Passes
from simnet.engines.numba.vector import Register, Vector, fold, loop
from simnet.learning import pcgrad

MAX_GROUPS = 8


def project(passes: Passes, frame: Frame) -> None:
    """Scale a frame's output deltas."""
    layout, space, top = passes.layout, passes.space, passes.layout.layers[-1]
    deltas = passes.deltas(frame)[-1]
    for group in loop(passes.builder, len(layout.members), unroll=2):
        members = layout.members[0] + group * (layout.members[1] - layout.members[0])
        messages = [first + group * (second - first) for first, second in zip(*layout.messages[:2])]
        for span in passes.each_vector(top):
            space[messages[-1] + span] = space[deltas + span] * space[members + span]
        passes.backward(messages, frame)
    scales = pcgrad.scales(len(layout.members), passes.ops, _gram(passes, frame), passes.setting("pcgrad"))
    for span in passes.each_vector(top):
        scale = passes.zero
        for members, each in zip(layout.members, scales):
            scale = space[members + span].if_above(0.0, each, scale)
        space[deltas + span] = space[deltas + span] * scale


def _gram(passes: Passes, frame: Frame) -> dict[tuple[int, int], Vector]:
    """Dot products of the groups' gradients. A weight's gradient is `delta * input`, so inputs enter as squares."""
    layout, space = passes.layout, passes.space
    pairs = itertools.combinations_with_replacement(range(len(layout.members)), 2)
    dots = {pair: Register(passes.zero) for pair in pairs}
    for index, layer in enumerate(layout.layers):
        for tile in passes.tiles(layer):
            squares = [Register(passes.zero) for _ in range(tile.width if layer.mask else 1)]
            for rows in (each for each in passes.rows(layer) if each.learns):
                for unit in loop(passes.builder, rows.length):
                    x = rows.source(frame, unit)
                    for vector, total in enumerate(squares):
                        plastic = x * space[tile.weight(rows.first + unit, vector) + layer.mask] if layer.mask else x
                        total.set(plastic.fma(x, total.get()))
            for vector in range(tile.width):
                deltas = [space[tile.spans(messages[index])[vector]] for messages in layout.messages]
                for (i, j), dot in dots.items():
                    dot.set((deltas[i] * deltas[j]).fma(squares[vector % len(squares)].get(), dot.get()))
    return {pair: fold([dot.get()] * layout.units, layout.networks) for pair, dot in dots.items()}
