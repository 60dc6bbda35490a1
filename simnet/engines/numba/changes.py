"""How weights change, as vector code: the fused step, and any other update from its formula."""

from collections.abc import Iterator

from simnet.engines.numba.layout import CHOSEN, STEP, Layer
from simnet.engines.numba.passes import Change, Frame, Passes, Tile
from simnet.engines.numba.vector import WIDTH, Offset, Register, Vector, constant, fold, loop
from simnet.formulas import Formula
from simnet.learning.optimisers import FLOOR


def own_delta(passes: Passes, index: int, place: Offset) -> Vector:
    """In the fused step, a delta at its own layer's rate."""
    return passes.space[place] * passes.setting(f"rate {index}") if passes.design.layered else passes.space[place]


def after_pattern(passes: Passes, tile: Tile, frame: Frame) -> Change:
    """The change that one pattern makes to a tile. If a Hebbian step follows, that is it, and the rest is made now."""
    layer, space = tile.layer, passes.space
    places = tile.spans(passes.deltas(frame)[layer.index])
    if update := passes.update:
        step, slopes = Step(passes, layer, update.step), [-space[place] for place in places]
        posts = [space[place] for place in tile.spans(passes.activity(layer.index, frame)) if update.is_local]

        def by_formula(row: Offset, vector: int, x: Vector) -> Vector:
            local = {"pre": x, "post": posts[vector]} if posts else {}
            return step(tile.weight(row, vector), gradient=slopes[vector] * x, **local)

        if not update.hebbian.results:
            return by_formula
        bias, *others = passes.rows(layer)
        passes.net_inputs(tile, [bias], [frame], (frame, by_formula))
        (drives,), hebbian = (
            passes.net_inputs(tile, others, [frame], (frame, by_formula)),
            Step(passes, layer, update.hebbian),
        )

        def afterwards(row: Offset, vector: int, x: Vector) -> Vector:
            place = tile.weight(row, vector)
            return (
                space[place] if row == bias.first else hebbian(place, pre=x, post=posts[vector], drive=drives[vector])
            )

        return afterwards
    deltas, momentum = [own_delta(passes, layer.index, place) for place in places], passes.setting("momentum")

    def fused(row: Offset, vector: int, x: Vector) -> Vector:
        place = tile.weight(row, vector)
        weight = space[place]
        velocity = deltas[vector].fma(x, space[place + WIDTH].fma(momentum, FLOOR))
        if layer.mask:
            velocity = velocity * space[place + layer.mask]
        space[place] = weight = weight + velocity
        space[place + WIDTH] = velocity
        return weight

    return fused


class Step:
    """A formula for one layer's weights. Settings are read once, so what depends on them alone leaves the loops."""

    def __init__(self, passes: Passes, layer: Layer, formula: Formula) -> None:
        update = passes.update
        assert update
        self.passes, self.mask, self.formula = passes, layer.mask, update.masked(formula) if layer.mask else formula
        self.settings = {name: passes.setting(name) for name in update.settings}
        self.settings |= {"rate": passes.setting(f"rate {layer.index}"), "step": passes.lanes(STEP)}
        self.settings["layer"] = constant(passes.builder, layer.index + 1)

    def evaluate(self, formula: Formula, place: Offset, **given: Vector) -> dict[str, Vector]:
        """For the weights at `place`."""
        layout, space = self.passes.layout, self.passes.space
        kept = {name: space[place + layout.plane(name)] for name in layout.planes if name in formula.variables}
        kept |= {"plastic": space[place + self.mask]} if self.mask else {}
        return formula.evaluate(self.passes.ops, {**self.settings, **kept, **given})

    def __call__(self, place: Offset, **given: Vector) -> Vector:
        """Make the update, and return the new weights."""
        results = self.evaluate(self.formula, place, **given)
        for name, value in results.items():
            self.passes.space[place + self.passes.layout.plane(name)] = value
        return results.get("value") or self.passes.space[place]


def count_step(passes: Passes) -> None:
    """Before each update."""
    if passes.design.update and "step" in passes.design.update.variables:
        passes.space[STEP * WIDTH] = passes.lanes(STEP) + 1.0


def each_weight(passes: Passes, layer: Layer) -> Iterator[Offset]:
    """A loop over the places of the weights that can learn."""
    for tile in passes.tiles(layer):
        for row in loop(passes.builder, layer.rows - passes.design.still_biases[layer.index]):
            yield from (tile.weight(row, vector) for vector in range(tile.width))


def projected_step(passes: Passes) -> None:
    """Update from the batch's gradient, plus the multiple of the memory's that the design's formula gives."""
    assert passes.update and passes.design.project is not None
    layout, space, dots = passes.layout, passes.space, {name: Register(passes.zero) for name in ("dot", "norm")}
    own, other = layout.plane("gradient"), layout.plane("reference")
    for layer in layout.layers:
        for place in each_weight(passes, layer):
            reference = space[place + other] * space[place + layer.mask] if layer.mask else space[place + other]
            for total, plane in zip(dots.values(), (own, other)):
                total.set(reference.fma(space[place + plane], total.get()))
    sums = {name: fold([total.get()] * layout.units, layout.networks) for name, total in dots.items()}
    multiple = sums["norm"].if_above(0.0, Formula.of({"multiple": passes.design.project})(passes.ops, **sums), 0.0)
    for layer in layout.layers:
        step = Step(passes, layer, passes.update.step)
        for place in each_weight(passes, layer):
            step(place, gradient=space[place + other].fma(multiple, space[place + own]))
            space[place + own] = space[place + other] = passes.zero


def hook(passes: Passes, moment: str) -> None:
    """Set the state of every weight, by the update's formula for this moment, in the lanes that are chosen."""
    chosen, formula = passes.lanes(CHOSEN), getattr(passes.design.update, moment)
    for layer in passes.layout.layers:
        step = Step(passes, layer, formula)
        for place in each_weight(passes, layer):
            for name, value in step.evaluate(formula, place).items():
                own = place + passes.layout.plane(name)
                passes.space[own] = chosen.if_above(0.0, value, passes.space[own])
