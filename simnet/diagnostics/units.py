"""Single units: what each hidden one is for, and how few outputs carry the error."""

import numpy as np

from simnet.diagnostics.activity import mean_of_known, ratio, squares
from simnet.diagnostics.case import Absent, Case, Findings
from simnet.model.dense import Dense

_NOT_DENSE = Absent("single units are examined in dense networks only")


def _separation(case: Case, layers: list[np.ndarray]) -> np.ndarray | Absent:
    """How far tasks that have been learned rest on different units, from each layer's amounts (network, unit, task).

    For a pair of tasks, it is the part of their shares of a layer that does not overlap, times the lesser skill.
    """
    if len(case.env.tasks) < 2:
        return Absent("there is only one task")
    one, other = np.triu_indices(len(case.env.tasks), 1)
    apart = []
    for amounts in layers:
        shares = np.nan_to_num(ratio(amounts, amounts.sum(1, keepdims=True))).astype(np.float32)
        apart.append(np.abs(shares[..., one] - shares[..., other]).sum(1) / 2)
    return mean_of_known(np.mean(apart, axis=0) * np.minimum(case.skill[:, one], case.skill[:, other]))


def _reach(case: Case, model: Dense) -> list[np.ndarray]:
    """For each hidden layer, (network, unit, task): the squared weights along all paths to the task's outputs."""
    *middle, top = [np.square(each) for each in model.shape.connections(case.networks.parameters)[1:]]
    reach = [np.stack([top[..., case.env.columns(task)].sum(2) for task in case.env.tasks], axis=2)]
    for weights in reversed(middle):
        reach.insert(0, weights @ reach[0])
    return reach


def _by_layer(model: Dense, amounts: np.ndarray) -> list[np.ndarray]:
    return np.split(amounts, np.cumsum(model.sizes[1:-2]), axis=1)


def selectivity(case: Case) -> Findings:
    """A unit's tuning to a task is the variance of its activity that the task's targets explain linearly.

    A network's selectivity counts only the tuning that reaches the task's outputs.
    """
    env, model = case.env, case.networks.model.dense
    if not model:
        return dict.fromkeys(("selectivity", "task_selectivity"), _NOT_DENSE)
    hidden, tuning = np.concatenate(case.trained.hidden, axis=3), []
    for task, context in zip(env.tasks, case.alone):
        rows = np.flatnonzero(env.items[task][: env.measured])
        targets = env.targets[task][rows].astype(float)
        basis, strengths, _ = np.linalg.svd(targets - targets.mean(0), full_matrices=False)
        basis = basis[:, strengths > 1e-6 * strengths[0]].astype(np.float32)
        tuning.append(squares(hidden[:, context, rows].mT @ basis) / len(rows))
    amounts = np.stack(tuning, axis=2)
    used = [own * reach for own, reach in zip(_by_layer(model, amounts), _reach(case, model))]
    return {"task_selectivity": ratio(amounts, amounts.sum(2, keepdims=True)), "selectivity": _separation(case, used)}


def lesions(case: Case) -> Findings:
    """The rise in each task's SSE when one unit is silenced."""
    env, model, flat = case.env, case.networks.model.dense, case.networks.parameters
    if not model:
        return dict.fromkeys(("lesion_cost", "specialisation"), _NOT_DENSE)
    contexts = sorted(set(case.alone))
    stimuli, controls, matrices = case.stimuli(False), env.controls[contexts], model.shape.split(flat)

    def sse(layer: int, net: np.ndarray) -> np.ndarray:
        outputs = model.activate(layer, net)
        if layer < len(matrices):
            outputs = model.onward(flat, layer, outputs, stimuli, controls).outputs
        return case.task_sse(outputs)

    costs = []
    for layer, every_context in enumerate(case.trained.hidden, 1):
        hidden, weights = every_context[:, contexts], matrices[layer][:, None, : model.sizes[layer]]
        net = hidden @ weights + model.offset(layer, matrices[layer], stimuli, controls)
        intact = sse(layer + 1, net)
        for unit in range(model.sizes[layer]):
            costs.append(sse(layer + 1, net - hidden[..., unit, None] @ weights[:, :, unit, None]) - intact)
    amounts = np.stack(costs, axis=1)
    return {"lesion_cost": amounts, "specialisation": _separation(case, _by_layer(model, amounts.clip(min=0)))}


def concentration(case: Case) -> Findings:
    """The share of the SSE that the worst hundredth of (pattern, output) cells carries."""
    errors = []
    for score in case.env.scores():
        outputs = case.trained.outputs[:, score.context]
        errors.append((outputs.clip(*case.limits(score.context)) - outputs)[:, score.rows, score.columns])
    squared = np.square(np.hstack([each.reshape(len(each), -1) for each in errors]))
    worst = -(-squared.shape[1] // 100)
    return {"concentration": ratio(np.partition(squared, -worst)[:, -worst:].sum(1), squared.sum(1))}
