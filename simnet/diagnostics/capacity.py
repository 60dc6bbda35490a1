"""How many tasks a network can perform at once (Musslick and colleagues 2016)."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from simnet.diagnostics.case import Absent, Case, Findings

SHARED = 0.8
"""Tasks share a representation if their mean activities correlate above this."""
PERFORMED = 0.9
"""A multitask is performed if all its responses are right on this share of the stimuli."""


def shared_representations(means: np.ndarray) -> list[int]:
    """From each task's mean activity (task, unit), a label per task that is equal for tasks that are merged.

    >>> shared_representations(np.array([[0, 1, 2], [0, 2, 4], [2, 1, 0]]))
    [0, 0, 1]
    """
    from scipy.sparse.csgraph import connected_components

    with np.errstate(invalid="ignore", divide="ignore"):
        return connected_components(np.atleast_2d(np.corrcoef(means)) > SHARED)[1].tolist()


def predicted_capacity(tasks: Sequence[tuple[Hashable, Hashable]]) -> int:
    """The largest independent set of the dependency graph, for tasks given as (hidden, output) representations.

    >>> predicted_capacity([("word", "say"), ("ink", "point")])
    2
    """
    import networkx as nx

    tasks = [(hidden, output) for hidden, output in tasks]
    compatible = nx.Graph()
    compatible.add_nodes_from(tasks)
    compatible.add_edges_from(
        ((a, b), (c, d))
        for (a, b), (c, d) in itertools.combinations(tasks, 2)
        if (a, d) not in tasks and (c, b) not in tasks
    )
    return nx.max_weight_clique(compatible, weight=None)[1]


def capacity(case: Case) -> Findings:
    env, shown = case.env, case.tested
    if not env.cued or not (env.binary.all() and (env.answers.sum(2) == 1).all()):
        return dict.fromkeys(("capacity", "predicted_capacity"), Absent("capacity needs cues and one-hot responses"))
    measured = np.zeros(len(case.networks))
    for context, tasks in enumerate(env.contexts):
        outputs, wanted = shown.outputs[:, context], case.wanted(context, True)
        right = [outputs[..., env.columns(t)].argmax(2) == wanted[:, env.columns(t)].argmax(1) for t in tasks]
        measured[np.all(right, axis=0).mean(1) >= PERFORMED] = len(tasks)  # contexts come in order of arity
    means = zip(shown.hidden[-1][:, case.alone].mean(2), shown.outputs[:, case.alone].mean(2))
    predicted = [predicted_capacity(list(zip(*map(shared_representations, layers)))) for layers in means]
    return {"capacity": measured, "predicted_capacity": np.array(predicted, float)}
