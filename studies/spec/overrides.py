"""Refuses a factor or a sweep that something else undoes, since it would put different labels on the same numbers."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import evolve
from curricula import InputError
from studies.spec import design
from studies.spec.conditions import Condition

_UNUSED = {
    "truncation": ("tournament",),
    "tournament": ("survivors",),
    "nsga2": ("survivors", "tournament", "elite"),
    "random": ("survivors", "tournament"),
}
"""The settings that each kind of selection does without."""


def check(document: dict[str, Any], conditions: Sequence[Condition]) -> None:
    levels, effects = design.factors_of(document), [_in_effect(each) for each in conditions]
    for factor in dict.fromkeys(name for each in conditions for name in each.factors):
        peers = defaultdict(list)
        for i, each in enumerate(conditions):
            peers[tuple(item for item in each.factors.items() if item[0] != factor)].append(i)
        pairs = [(first, other) for first, *others in peers.values() for other in others]
        if min(map(len, peers.values())) < 2 or any(effects[a] != effects[b] for a, b in pairs):
            continue
        if any(conditions[a].job.key != conditions[b].job.key for a, b in pairs):
            raise InputError(
                f"{factor} makes no difference: every phase, a gene, the goals or the kind of selection overrides it"
            )
        same = all(conditions[a].settings == conditions[b].settings for a, b in pairs)
        asked = {repr(sorted((level | {"replications": 0}).items())) for level in levels.get(factor, {}).values()}
        if same and len(asked) > 1:
            raise InputError(f"{factor} makes no difference: a later factor sets the same keys, or they are as before")


def _in_effect(condition: Condition) -> tuple[Hashable, ...]:
    """The description, without the settings that are never used."""
    job, cohort, search = condition.job, condition.job.cohort, condition.job.search
    given = search or cohort
    rule, phases, unused = given.rule, list(given.curriculum), ["rule", "curriculum"]
    for name in ("fitness", "cost") if search and search.goals else ():
        unused += [name] * all(getattr(goal, name) is not None for _, goal in given.goals)  # type: ignore[union-attr]
    for gene in search.genes if search else ():
        if isinstance(gene, evolve.Learning):
            evolved: dict[str, Any] = dict.fromkeys(gene.ranges, 0)
            rule = replace(rule, **evolved)
        if isinstance(gene, evolve.Loss):
            rule = replace(rule, loss=gene.among[0])
        if isinstance(gene, evolve.Schedule):
            phases = [replace(phases[0], tasks=None, epochs=cohort.curriculum.epochs)]
    unused += _UNUSED[search.selection] if search else ()
    searched = tuple(value for name, value in vars(search).items() if name not in unused) if search else ()
    taught = tuple((phase, rule.during(phase)) for phase in phases)
    running = (
        job.engine,
        job.seed,
        cohort.record_every,
        cohort.record_trials,
        job.recorded,
        repr(job.diagnose),
        condition.replications,
    )
    stored = (cohort.measures, job.items, job.keep_networks)
    return condition.env.digest, cohort.architecture, taught, searched, running, stored
