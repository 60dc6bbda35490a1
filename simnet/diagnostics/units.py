"""Single units: what each hidden one is for, and how few outputs carry the error."""

import numpy as np

from simnet.bodies import Dense
from simnet.diagnostics.activity import mean_of_known, ratio, squares
from simnet.diagnostics.case import Absent, Case, Findings

_NOT_DENSE = Absent("single units are examined in dense networks only")


def specialisation_index(amounts: np.ndarray) -> np.ndarray:
    """From amounts (network, unit, task): 0 where units serve all tasks equally, up to 1 where each serves one."""
    tasks = amounts.shape[2]
    return mean_of_known(ratio(ratio(amounts.max(2), amounts.sum(2)) * tasks - 1, tasks - 1))


def _index(amounts: np.ndarray) -> np.ndarray | Absent:
    return specialisation_index(amounts) if amounts.shape[2] > 1 else Absent("there is only one task")


def selectivity(case: Case) -> Findings:
    """A unit's tuning to a task is the variance of its activity that the task's targets explain linearly."""
    env = case.env
    if not isinstance(case.networks.body, Dense):
        return dict.fromkeys(("selectivity", "task_selectivity"), _NOT_DENSE)
    hidden, tuning = np.concatenate(case.trained.hidden, axis=3), []
    for task, context in zip(env.tasks, case.alone):
        rows = np.flatnonzero(env.items[task][: env.measured])
        targets = env.targets[task][rows].astype(float)
        basis, strengths, _ = np.linalg.svd(targets - targets.mean(0), full_matrices=False)
        basis = basis[:, strengths > 1e-6 * strengths[0]].astype(np.float32)
        tuning.append(squares(hidden[:, context, rows].mT @ basis) / len(rows))
    amounts = np.stack(tuning, axis=2)
    return {"task_selectivity": ratio(amounts, amounts.sum(2, keepdims=True)), "selectivity": _index(amounts)}


def lesions(case: Case) -> Findings:
    """The rise in each task's SSE when one unit is silenced."""
    env, body, flat = case.env, case.networks.body, case.networks.parameters
    if not isinstance(body, Dense):
        return dict.fromkeys(("lesion_cost", "specialisation"), _NOT_DENSE)
    contexts = sorted(set(case.alone))
    controls, matrices = env.controls[contexts], body.shape.split(flat)
    low, high = np.stack([case.limits(context) for context in contexts], axis=1)
    cells = np.zeros((len(env.tasks), *low.shape), np.float32)
    for own, task, context in zip(cells, env.tasks, case.alone):
        own[contexts.index(context)] = env.taught([task])[: env.measured]

    def sse(layer: int, net: np.ndarray) -> np.ndarray:
        outputs = body.activate(layer, net)
        if layer < len(matrices):
            outputs = body.onward(flat, layer, outputs, controls).outputs
        outputs -= np.minimum(np.maximum(outputs, low), high)
        return 0.5 * (np.square(outputs, out=outputs).reshape(len(flat), 1, -1) @ cells.reshape(len(cells), -1).T)[:, 0]

    costs = []
    for layer, every_context in enumerate(case.trained.hidden, 1):
        hidden, weights = every_context[:, contexts], matrices[layer][:, None, : body.sizes[layer]]
        net = hidden @ weights + body.offset(matrices[layer], controls)
        intact = sse(layer + 1, net.copy())
        for unit in range(body.sizes[layer]):
            costs.append(sse(layer + 1, net - hidden[..., unit, None] @ weights[:, :, unit, None]) - intact)
    amounts = np.stack(costs, axis=1)
    return {"lesion_cost": amounts, "specialisation": _index(amounts.clip(min=0))}


def concentration(case: Case) -> Findings:
    """The share of the SSE that the worst hundredth of (pattern, output) cells carries."""
    errors = []
    for score in case.env.scores():
        outputs = case.trained.outputs[:, score.context]
        errors.append((outputs.clip(*case.limits(score.context)) - outputs)[:, score.rows, score.columns])
    squared = np.square(np.hstack([each.reshape(len(each), -1) for each in errors]))
    worst = -(-squared.shape[1] // 100)
    return {"concentration": ratio(np.partition(squared, -worst)[:, -worst:].sum(1), squared.sum(1))}
