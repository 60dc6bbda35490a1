"""From an environment to the rows that the kernels read."""

import numpy as np

from curricula import Environment, InputError
from simnet.engines.numba.layout import Layout
from simnet.engines.numba.tables import Lessons
from simnet.learning.syllabus import Syllabus
from simnet.model.measures import sides

MAX_LESSON_BYTES = 2**32


def lessons(syllabus: Syllabus, layout: Layout, targets: str) -> Lessons:
    """The syllabus's views come first, so that its lessons keep their numbers. Those that are measured follow."""
    env, output = syllabus.env, layout.design.output
    targets = targets if output.squashed else "plain"
    views = {(False, context, tasks, targets): number for (context, tasks), number in syllabus.views.items()}

    def view(held_out: bool, context: int) -> int:
        return views.setdefault(
            (held_out, context, frozenset(env.contexts[context]), output.measured(targets)), len(views)
        )

    scored = [(view(held_out, score.context), score) for held_out in env.splits for score in env.scores(held_out)]
    starts = np.cumsum([0] + [len(env.split(held_out)) for held_out, *_ in views])
    if starts[-1] * layout.lesson_stride * 4 > MAX_LESSON_BYTES:
        raise InputError("patterns × contexts × outputs is too large for the Numba engine: use engine 'torch'")
    rows, patterns = np.zeros((starts[-1] + 1, layout.lesson_stride), np.float32), np.zeros(starts[-1] + 1, np.int32)
    low, high, controls = np.split(rows, [layout.bound_stride, 2 * layout.bound_stride], axis=1)
    low[:], high[:], outputs = -np.inf, np.inf, slice(env.n_outputs)
    measured, judged = {number for number, _ in scored}, {}
    for number, (held_out, context, tasks, coding) in enumerate(views):
        own, wanted = slice(*starts[number : number + 2]), env.wanted(context, held_out=held_out)
        low[own, outputs], high[own, outputs] = output.limits(env, wanted, env.taught(tasks, held_out), coding)
        controls[own, : layout.shape.controls] = env.controls[context]
        patterns[own] = np.arange(len(wanted)) + held_out * len(env)
        if number in measured:
            judged[number] = sides(env, context, wanted)
            _write_answers(layout, judged[number], rows[own])
    probes: list[np.ndarray] = []
    scores, end = [], 0
    for number, score in scored:
        if not probes or not np.array_equal(probes[-1], starts[number] + score.rows):
            probes.append(starts[number] + score.rows)
            end += len(score.rows)
        answers = np.count_nonzero(judged[number][score.rows, score.columns])
        scores.append((end - len(score.rows), end, score.columns.start, score.columns.stop, answers))
    return Lessons(_inputs(env, layout), rows, patterns, np.concatenate(probes).astype("i4"), np.array(scores))


def _write_answers(layout: Layout, signs: np.ndarray, rows: np.ndarray) -> None:
    if layout.design.sided:
        rows[:, layout.sides : layout.sides + signs.shape[1]] = signs
    for number, (start, stop) in enumerate(layout.design.classes):
        rows.view(np.int32)[:, layout.right + 2 * number] = start + signs[:, start:stop].argmax(1)
        rows[:, layout.right + 2 * number + 1] = signs[:, start:stop].max(1)
        if layout.design.sided:
            rows[:, layout.sides + start : layout.sides + stop] = 0


def _inputs(env: Environment, layout: Layout) -> np.ndarray:
    dense, most = np.concatenate([env.split(held_out).stimuli for held_out in env.splits]), layout.design.sparse
    table = np.zeros((len(dense), layout.input_stride), np.float32)
    if not most:
        table[:, : dense.shape[1]] = dense
        return table
    on = dense != 0
    counts, filled = table.view(np.int32), np.arange(most) < on.sum(1)[:, None]
    counts[:, 0], counts[:, 1 : 1 + most][filled] = on.sum(1), on.nonzero()[1] * layout.row_size
    table[:, 1 + most :][filled] = dense[on]
    return table
