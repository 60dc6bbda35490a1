"""Interference in performance: the multitask paper's diagnostics, applied to an environment's contexts."""

import itertools
from collections import defaultdict

import numpy as np

from curricula import Routing
from simnet.diagnostics import activity
from simnet.diagnostics.case import Absent, Case, Findings
from simnet.runtime import arrays

_IMAGE_UNITS = 100
_NO_CUES = Absent("the environment has no contexts: every task is answered at once")
_NO_PAIRS = Absent("no context has two tasks on different outputs")


def _pairs(case: Case) -> list[int]:
    """The contexts that count as 2-tasks. An uncued environment has just the one."""
    env = case.env
    if env.cued:
        return [i for i, tasks in enumerate(env.contexts) if len(tasks) == 2]
    return [0] if len(env.groups) > len(env.contexts) == 1 and env.split(True).complete[: env.measured].any() else []


def from_draws(case: Case) -> Findings:
    env, found = case.env, defaultdict[str, list[np.ndarray]](list)
    feature_of = getattr(env, "feature_of", {task: task for task in env.tasks})
    for pair, stimuli in case.probe.crossed.items():
        contexts = [
            i for i, tasks in enumerate(env.contexts) if not env.cued or {feature_of[t] for t in tasks} <= {*pair}
        ]
        if not contexts:
            continue
        distinct, rows = case.probe.distinct[pair]
        shown = case.networks.in_contexts(env, distinct, contexts)

        def crossed(layer: np.ndarray, rows: np.ndarray | None = rows, draws: int = len(stimuli)) -> np.ndarray:
            return (layer if rows is None else layer[:, :, rows]).reshape(*layer.shape[:2], draws, 2, 2, -1)

        hidden, drive = [crossed(layer) for layer in shown.hidden], crossed(shown.drive)
        for depth, layer in enumerate(hidden, 1):
            found[f"r2_layer{depth}" if depth < len(hidden) else "r2"] += list(activity.crossed_fit(layer).T)
        for at, context in enumerate(contexts):
            tasks = [task for task in env.contexts[context] if feature_of[task] in pair]
            for task in tasks:
                own = drive[:, at, ..., env.columns(task)]
                found[f"ct{len(tasks)}"].append(
                    activity.crosstalk(own if feature_of[task] == pair[0] else own.swapaxes(2, 3))
                )
        both = [at for at, context in enumerate(contexts) if len(env.contexts[context]) == 2]
        for one, other in itertools.combinations(both, 2):
            found["mie"].append(activity.interaction_magnitude(hidden[-1][:, one], hidden[-1][:, other]))
    results: Findings = {name: activity.mean_of_known(np.array(values), 0) for name, values in found.items()}
    uncrossed = Absent("the patterns do not cross two values of two features")
    few = Absent("no two 2-tasks use the same features") if found else uncrossed
    absent = {"r2": uncrossed, "ct2": _NO_PAIRS if found else uncrossed, "ct1": uncrossed, "mie": few}
    return absent | ({} if env.cued else {"ct1": _NO_CUES, "mie": _NO_CUES}) | results


def in_two_tasks(case: Case) -> Findings:
    env, pairs = case.env, _pairs(case)
    if not pairs:
        return {"sd": _NO_PAIRS, "vh": _NO_PAIRS}
    rows = slice(None) if env.cued else env.split(True).complete[: env.measured]
    variance, degradation = [], []
    for context in pairs:
        variance.append(activity.hidden_variance(case.tested.hidden[-1][:, context, rows]))
        wanted = case.wanted(context, True)[rows]
        used = env.binary.copy() if not isinstance(env, Routing) else (wanted > 0).any(0) & (wanted == 0).any(0)
        units = np.flatnonzero(used & (np.ptp(wanted, axis=0) > 0))
        if isinstance(env, Routing):
            units = np.random.default_rng(0).permutation(units)[:_IMAGE_UNITS]
        if len(units):
            drive = case.tested.drive[:, context, rows][..., units]
            degradation.append(activity.signal_degradation(drive, wanted[:, units] > 0, isinstance(env, Routing)))
    sd = np.mean(degradation, axis=0) if degradation else Absent("no output has a 0/1 target to decode")
    return {"sd": sd, "vh": np.mean(variance, axis=0)}


def losses(case: Case) -> Findings:
    """The mean smooth L1 loss. For images it is summed over the response groups, which fits the paper's table."""
    env, pairs = case.env, _pairs(case)
    scores, losses = env.scores(True), []
    for score in scores:
        outputs = case.tested.outputs[:, score.context, score.rows]
        error = (outputs - arrays.beside(env.wanted(score.context, score.rows, True), outputs))[..., score.columns]
        squares = activity.squares(error)
        if not case.networks.model.output.activation.bounds:  # smooth L1 is half the square only for errors within 1
            squares -= activity.squares((abs(error) - 1).clip(min=0))
        losses.append(0.5 * squares.mean(1) / error.shape[2])
    table = np.stack(losses, axis=1) * (len(env.groups) if isinstance(env, Routing) else 1)
    paired = [score.context in pairs for score in scores]
    return {
        "mean_loss": table[:, case.ever_taught].mean(1) if case.ever_taught.any() else Absent("nothing was taught"),
        "loss_2task": table[:, paired].mean(1) if pairs else _NO_PAIRS,
    }


ON_ANY_DEVICE = (from_draws, in_two_tasks, losses)
"""These take activity as arrays or as tensors."""
