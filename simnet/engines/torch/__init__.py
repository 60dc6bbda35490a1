"""Stacks of networks in PyTorch, on a CPU or a GPU. PyTorch is imported only once it is needed."""

from collections.abc import Callable, Hashable, Sequence

from curricula import Environment
from simnet.engines import costs
from simnet.learning.cohort import Cohort, Outcome
from simnet.learning.syllabus import Syllabus
from simnet.model.base import require_torch
from simnet.model.networks import Networks
from simnet.runtime import devices

_DRAWN_BYTES = 2**31
_CACHED_FLOATS, _GPU_FLOATS = 6_000_000, 2**29
"""The room for one stack. It is the same on every card, so a study can be planned without one."""


def refusal(cohort: Cohort, device: str | None) -> str | None:
    """Why this engine cannot train the cohort, if it cannot."""
    require_torch()
    used = [name for rule in cohort.rules for name in ("clip", "noise", "pcgrad") if getattr(rule, name)]
    used += [
        f"a formula that reads w.{name}"
        for name in ("fisher", "pre", "post", "drive", "layer")
        if name in cohort.update.variables
    ]
    return f"{used[0]} needs a dense architecture" if used and not cohort.full.dense else None


def resident(networks: Networks, device: str) -> Networks:
    """The same networks, with their activity kept on a device."""
    from simnet.model.stacks.resident import Resident

    return Resident.of(networks, devices.resolve(device))


def batch_key(env: Environment, cohort: Cohort) -> Hashable:
    """Any cohorts of one model share the patterns on the device."""
    return None


def draw_key(env: Environment, cohort: Cohort) -> Hashable:
    """Draws of one environment for which this is equal take their steps together."""
    stages = Syllabus(env).stages(cohort.architecture, cohort.curriculum, cohort.rule)[1:]
    return tuple(
        (stage.batch, stage.phase.trials if cohort.ignores_epochs(stage) else stage.lengths) for stage in stages
    )


def draws_at_once(env: Environment, cohort: Cohort, device: str, share: int) -> int:
    """One stack's. That must not depend on a worker's `share` of the networks, since its rounding does."""
    return max(1, min(stack_size(env, cohort, device), _DRAWN_BYTES // costs.bytes_per_draw(env)))


def seconds_per_network(env: Environment, cohort: Cohort) -> float:
    """On one core of a current processor, if every phase runs to its cap."""
    shown = cohort.rough_trials(env)
    measured = cohort.most_records(env) * len(env.inputs[: env.measured]) * len(env.contexts) * len(env.splits)
    return shown * 4e-5 / cohort.rule.batch + cohort.model(env).seconds_per_sample() * (shown + 0.3 * measured)


def stack_size(env: Environment, cohort: Cohort, device: str) -> int:
    """The networks that train as one computation."""
    model = cohort.model(env)
    if not model.stack().splits_batches or any(
        phase.has_criterion or phase.share < 1 or phase.adaptive for phase in cohort.curriculum
    ):
        return 1  # these networks keep their own time
    floats = 5 * model.size + 12 * model.units * cohort.rule.batch
    if device == devices.CPU:
        return max(1, min(model.most_stacked, _CACHED_FLOATS // floats))
    return max(1, _GPU_FLOATS // (floats + 6 * len(cohort.update.state) * model.size))


def train(
    env: Environment,
    cohorts: Sequence[Cohort],
    workers: int,
    device: str,
    progress: Callable[[int], None] | None,
    draws: Sequence[Environment] = (),
) -> Outcome:
    """Cohorts of one model, or one stack with `draws` of one `draw_key` for its networks."""
    from simnet.engines.torch import training

    return training.train(
        env, [(cohort, stack_size(env, cohort, device)) for cohort in cohorts], workers, device, progress, draws
    )
