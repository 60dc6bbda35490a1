"""Environments that need no data."""

import itertools
from collections.abc import Sequence

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.environments.cued import CuedEnvironment
from curricula.environments.environment import Environment

SHAPES = (
    "111/010/010", "101/110/100", "010/111/010", "001/001/111", "110/010/011",
    "101/010/101", "010/101/101", "101/111/000", "011/000/111",
)  # fmt: skip
"""The shapes of Rueckl, Cave and Kosslyn (1989) as transcribed in the repository JoostHuizinga/cmoea_experiments."""

MAX_STIMULI = 100_000


def what_where() -> Environment:
    """A 5×5 retina that shows one of nine shapes (`what`) in one of nine places (`where`).

    >>> curricula.what_where()
    Environment(81 patterns, 25 inputs, tasks ['what', 'where'])
    """
    retina = np.zeros((9, 9, 5, 5))
    for what, where in itertools.product(range(9), repeat=2):
        down, across = divmod(where, 3)
        retina[what, where, down : down + 3, across : across + 3] = [list(map(int, r)) for r in SHAPES[what].split("/")]
    targets = {"what": np.repeat(np.eye(9), 9, axis=0), "where": np.tile(np.eye(9), (9, 1))}
    return Environment(retina.reshape(81, 25), targets)


def cued_what_where() -> CuedEnvironment:
    """The retina with cues: shape or place is routed to the `left` or the `right` group of nine outputs.

    >>> curricula.cued_what_where().tasks
    ('what>left', 'what>right', 'where>left', 'where>right')
    """
    retina = what_where()
    return CuedEnvironment(retina.inputs, retina.targets)


def dimensions(
    stimulus: int = 3,
    response: int = 3,
    values: int = 3,
    tasks: Sequence[str] | None = None,
    max_arity: int | None = None,
) -> CuedEnvironment:
    """One-hot stimulus dimensions `s1, s2, ...` by response dimensions `r1, r2, ...` (Musslick and colleagues 2016).

    There are so many `stimulus` and `response` dimensions, each of so many `values`. `tasks` and `max_arity` are as
    in `CuedEnvironment`.

    >>> curricula.dimensions(stimulus=2, response=1).tasks
    ('s1>r1', 's2>r1')
    """
    if checks.integer("values", values, 2) ** checks.integer("stimulus", stimulus, 1, 64) > MAX_STIMULI:
        raise InputError(f"values ** stimulus must be at most {MAX_STIMULI:,}")
    grid = np.eye(values)[np.array(list(itertools.product(range(values), repeat=stimulus)))]
    features = {f"s{i + 1}": grid[:, i] for i in range(stimulus)}
    responses = [f"r{j + 1}" for j in range(checks.integer("response", response, 1, 64))]
    return CuedEnvironment(grid, features, responses, tasks=tasks, max_arity=max_arity)


def teacher_pair(
    rng: np.random.Generator,
    similarity: float = 0.5,
    inputs: int = 20,
    hidden: int = 2,
    patterns: int = 100,
    shared_outputs: bool = False,
) -> Environment:
    """The tasks `a` and `b`, each the answers of a random tanh network, after Lee, Goldt and Saxe (2021).

    Inputs are standard normal. Each task has so many `patterns` of its own, and as many held out. Each of a teacher's
    `hidden` units has weights of length 1, whose cosine with those of the other teacher's unit is the `similarity`.
    The two have the same readout. Give it to `Drawn`, so that each replication has teachers of its own.
    With `shared_outputs`, both tasks are answered on one output.

    >>> teacher_pair(np.random.default_rng(0), similarity=0.9)
    Environment(200 patterns, 20 inputs, tasks ['a', 'b'])
    """
    hidden, patterns = checks.integer("hidden", hidden, 1), checks.integer("patterns", patterns, 1, MAX_STIMULI)
    similarity, inputs = (
        checks.number("similarity", similarity, -1, 1),
        checks.integer("inputs", inputs, 2 * hidden, 10_000),
    )
    first, apart = np.hsplit(np.linalg.qr(rng.normal(size=(inputs, 2 * hidden)))[0], 2)
    teachers = {"a": first, "b": similarity * first + np.sqrt(1 - similarity**2) * apart}
    readout, own = rng.choice([-1.0, 1.0], hidden) / np.sqrt(hidden), np.arange(2 * patterns) < patterns
    outputs = dict.fromkeys(teachers, "answer") if checks.flag("shared_outputs", shared_outputs) else None

    def sample(test: Environment | None) -> Environment:
        x = rng.standard_normal((2 * patterns, inputs), np.float32)
        targets = {task: np.tanh(x @ weights) @ readout for task, weights in teachers.items()}
        return Environment(x, targets, items={"a": own, "b": ~own}, outputs=outputs, test=test)

    return sample(sample(None))
