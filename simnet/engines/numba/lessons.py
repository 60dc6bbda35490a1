"""From an environment to the rows that the kernels read."""

from collections.abc import Collection, Sequence

import numpy as np

from curricula import Environment, InputError
from simnet.engines.numba.layout import Layout
from simnet.engines.numba.tables import Lessons
from simnet.learning.stages import View
from simnet.model.measures import sides

MAX_LESSON_BYTES = 2**32


def lessons(draws: Sequence[Environment], taught: Collection[View], layout: Layout, targets: str, room: int) -> Lessons:
    """A block for each of the `draws`, which are scored on the same rows, and `room` for lanes' own lessons.

    In a block the `taught` views come first, so that their lessons keep their numbers. Those that are measured follow.
    """
    env, output = draws[0], layout.design.output
    targets = targets if output.squashed else "plain"
    views = {(False, view, targets): number for number, view in enumerate(taught)}

    def measured_view(held_out: bool, context: int) -> int:
        view = View(context, frozenset(env.contexts[context]))
        return views.setdefault((held_out, view, output.measured(targets)), len(views))

    scored = [(measured_view(held, score.context), score) for held in env.splits for score in env.scores(held)]
    starts = np.cumsum([0] + [len(env.split(held_out)) for held_out, *_ in views])
    nothing, inputs = len(draws) * int(starts[-1]), _inputs(draws, layout, room)
    if nothing * layout.lesson_stride * 4 > MAX_LESSON_BYTES:
        raise InputError("patterns × contexts × outputs is too large for the Numba engine: use engine 'torch'")
    rows, patterns = (
        np.zeros((nothing + 1 + room, layout.lesson_stride), np.float32),
        np.zeros(nothing + 1 + room, "i4"),
    )
    rows[: nothing + 1, : layout.bound_stride], rows[: nothing + 1, layout.bound_stride : 2 * layout.bound_stride] = (
        -np.inf,
        np.inf,
    )
    blocks, firsts = (
        rows[:nothing].reshape(len(draws), starts[-1], -1),
        np.arange(len(draws))[:, None] * sum(len(env.split(held)) for held in env.splits),
    )
    measured, judged = {number for number, _ in scored}, {}
    for number, (held_out, view, coding) in enumerate(views):
        place = slice(*starts[number : number + 2])
        own, wanted = blocks[:, place], np.concatenate([draw.wanted(view.context, held_out=held_out) for draw in draws])
        limits = output.limits(env, wanted, np.tile(env.taught(view.tasks, held_out), (len(draws), 1)), coding)
        for start, limit in zip((0, layout.bound_stride), limits):
            own[..., start : start + env.n_outputs] = limit.reshape(len(draws), -1, env.n_outputs)
        controls = own[..., 2 * layout.bound_stride :]
        controls[..., : layout.shape.controls] = env.controls[view.context]
        if layout.design.weighted and not held_out:
            controls[..., layout.shape.controls] = [view.weights(draw) for draw in draws]
        patterns[:nothing].reshape(len(draws), -1)[:, place] = firsts + np.arange(own.shape[1]) + held_out * len(env)
        if env.permutations is not None:
            own.view(np.int32)[..., layout.permutation] = len(inputs) - room - len(env.permutations) + view.context
        if number in measured:
            judged[number] = sides(env, view.context, wanted).reshape(len(draws), -1, env.n_outputs)
            _write_answers(layout, judged[number], own)
    rows[nothing, layout.permutation :] = rows[0, layout.permutation :]
    probes: list[np.ndarray] = []
    scores, end = [], 0
    for number, score in scored:
        if not probes or not np.array_equal(probes[-1], starts[number] + score.rows):
            probes.append(starts[number] + score.rows)
            end += len(score.rows)
        answers = np.count_nonzero(judged[number][0, score.rows, score.columns])
        scores.append((end - len(score.rows), end, score.columns.start, score.columns.stop, answers))
    return Lessons(inputs, rows, patterns, np.concatenate(probes).astype("i4"), np.array(scores), nothing)


def _write_answers(layout: Layout, signs: np.ndarray, rows: np.ndarray) -> None:
    if layout.design.sided:
        rows[..., layout.sides : layout.sides + signs.shape[-1]] = signs
    for number, (start, stop) in enumerate(layout.design.classes):
        rows.view(np.int32)[..., layout.right + 2 * number] = start + signs[..., start:stop].argmax(-1)
        rows[..., layout.right + 2 * number + 1] = signs[..., start:stop].max(-1)
        if layout.design.sided:
            rows[..., layout.sides + start : layout.sides + stop] = 0


def _inputs(draws: Sequence[Environment], layout: Layout, room: int) -> np.ndarray:
    parts = [draw.split(held_out).stimuli for draw in draws for held_out in draw.splits]
    count, most = sum(map(len, parts)), layout.design.sparse
    permutations = np.zeros((0, draws[0].n_inputs)) if draws[0].permutations is None else draws[0].permutations
    whole = np.zeros((count + len(permutations) + room, layout.input_stride), np.float32)
    if not most:
        whole.view(np.int32)[count : count + len(permutations), : draws[0].n_inputs] = permutations
        np.concatenate(parts, out=whole[:count, : draws[0].n_inputs])
        return whole
    dense, table = np.concatenate(parts), whole[:count]
    on = dense != 0
    counts, filled = table.view(np.int32), np.arange(most) < on.sum(1)[:, None]
    counts[:, 0], counts[:, 1 : 1 + most][filled] = on.sum(1), on.nonzero()[1] * layout.row_size
    table[:, 1 + most :][filled] = dense[on]
    return whole
