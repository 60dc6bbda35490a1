"""What and Where on the same outputs, and which experts take them."""

import numpy as np

import curricula
from simnet import plugins
from simnet.diagnostics import Case
from simnet.model.experts import Mixture


@plugins.environment
def what_or_where() -> curricula.Environment:
    """A cue says which of the retina's two questions the nine outputs are to answer."""
    retina = curricula.what_where()
    return curricula.CuedEnvironment(retina.inputs, retina.targets, ["answer"])


def shares(case: Case) -> np.ndarray:
    """The gate's mean in each task, as (network, task, expert)."""
    return case.networks.model.gates(case.networks.parameters, case.env.stimuli, case.env.controls).mean(2)


@plugins.diagnostic
def separation(case: Case) -> np.ndarray:
    """0 if the gate weighs the experts alike in both tasks, and 1 if the tasks share none."""
    what, where = shares(case).swapaxes(0, 1)
    return np.abs(what - where).sum(1) / 2


@plugins.diagnostic
def where_without_hidden_units(case: Case) -> np.ndarray:
    """The share of Where that goes to experts with no hidden layer."""
    model = case.networks.model
    assert isinstance(model, Mixture)
    return shares(case)[:, 1] @ [len(each.sizes) == 2 for each in model.experts]
