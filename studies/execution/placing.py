"""Which of a study's conditions run on a GPU."""

import importlib.util
from collections.abc import Callable
from dataclasses import replace

from curricula import InputError
from simnet import engines
from simnet.runtime.devices import CPU, Card
from studies.spec.conditions import Condition


def placed(
    conditions: list[Condition], device: str | None, find: Callable[[str | None], Card | None]
) -> tuple[list[Condition], Card | None]:
    """The conditions with their engines and devices, and the GPU if any takes one. `find` looks where they will run.

    A GPU that is named takes all that it can run, and one that is not takes those that gain from it.
    """
    if device == CPU or not (device or importlib.util.find_spec("torch")):
        return conditions, None
    moved, refusals = set[Condition](), []
    for each in conditions:
        if device or engines.gains_from_gpu(each.env, each.job.cohort, each.named_engine):
            try:
                engines.choose(each.job.cohort, each.named_engine, device or "cuda")
                moved.add(each)
            except InputError as refusal:
                refusals.append(refusal)
    if device and not moved:
        raise refusals[0]
    if not moved or not (card := find(device)):
        return conditions, None
    return [
        replace(each, job=replace(each.job, engine="torch", device=card.device)) if each in moved else each
        for each in conditions
    ], card
