"""Diagnostics of a run's recorded course, as opposed to its weights."""

import numpy as np

from simnet.diagnostics import transfer
from simnet.diagnostics.activity import mean_of_known
from simnet.diagnostics.case import Absent, Findings
from simnet.model.measures import MEASURES
from simnet.results.run import Run

_NEEDS = {
    "forgetting": "no task is first taught before the last phase",
    "backward_transfer": "no task is first taught before the last phase",
    "forward_transfer": "no task is first taught after the first phase",
}
NAMES = (
    *_NEEDS,
    "savings",
    *(f"{held}accuracy_{name}" for held in ("", "test_") for name in _NEEDS),
    "average_accuracy",
)


def course(run: Run) -> Findings:
    """Forgetting and transfer, in SSE and in accuracy, and savings."""
    outcome, taught = run.outcome, np.array([stage.taught for stage in run.stages])
    values = np.full((len(run.cohort), len(taught), *outcome.values.shape[1:]), np.nan)
    values[outcome.network[outcome.ends], outcome.phase[outcome.ends]] = outcome.values[outcome.ends]
    trained, tested = values[:, :, : taught.shape[1]], values[:, :, -taught.shape[1] :]
    accuracy, found = MEASURES.index("accuracy"), Findings()
    errors = {"": trained[..., 0], "accuracy_": 1 - trained[..., accuracy], "test_accuracy_": 1 - tested[..., accuracy]}
    for name, reason in _NEEDS.items():
        function = getattr(transfer, name)
        applies = np.isfinite(function(np.zeros(taught.shape), taught)).any()
        found |= {
            prefix + name: function(each, taught) if applies else Absent(reason) for prefix, each in errors.items()
        }
    found["average_accuracy"] = mean_of_known(tested[:, -1, taught.any(0), accuracy])
    lacking = {"test_": "there are no held-out patterns"} if run.env.test is None else {}
    lacking |= {} if run.env.binary.any() else {"accuracy": "no task has classes or 0/1 targets"}
    for word, reason in lacking.items():
        found |= {name: Absent(reason) for name, each in found.items() if word in name and not isinstance(each, Absent)}
    return found | {"savings": _savings(run, taught)}


def _savings(run: Run, taught: np.ndarray) -> np.ndarray | Absent:
    # Each task's phases at which teaching starts, stops, starts again and stops again.
    turns = [np.flatnonzero(np.diff(column, prepend=False, append=False))[:4] for column in taught.T]
    if all(len(each) < 4 for each in turns):
        return Absent("no task is taught, dropped and taught again")
    if run.cohort.record_every != 1 or run.cohort.record_trials:
        return Absent("savings needs a record of every epoch, and none between")
    result = np.full((len(run.cohort), taught.shape[1]), np.nan)
    for network in np.flatnonzero(~run.outcome.diverged).tolist():
        own = run.outcome.between(network, network + 1)
        timed = np.flatnonzero(np.diff(own.epoch, prepend=-1))  # a phase of no epochs adds a record but no time
        for task, phases in enumerate(turns):
            if len(phases) == 4 and phases[-1] <= len(own.ends):
                edges = own.ends[phases - 1].reshape(2, 2)
                curves = [own.values[[a, *timed[(timed > a) & (timed <= b)]], task, 0] for a, b in edges]
                result[network, task] = transfer.savings(*curves)
    return result
