"""Refuses a factor or a sweep that something else undoes, since it would put different labels on the same numbers."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import evolve
from curricula import InputError
from simnet.rules import during
from studies import design
from studies.conditions import Condition


def check(document: dict[str, Any], conditions: Sequence[Condition]) -> None:
    levels, effects = design.factors_of(document), [_in_effect(each) for each in conditions]
    for factor in dict.fromkeys(name for each in conditions for name in each.factors):
        peers = defaultdict(list)
        for i, each in enumerate(conditions):
            peers[tuple(item for item in each.factors.items() if item[0] != factor)].append(i)
        pairs = [(first, other) for first, *others in peers.values() for other in others]
        if not pairs or any(effects[a] != effects[b] for a, b in pairs):
            continue
        if any(conditions[a].job.key != conditions[b].job.key for a, b in pairs):
            raise InputError(f"{factor} makes no difference: every phase, a gene or the kind of selection overrides it")
        same = all(conditions[a].settings == conditions[b].settings for a, b in pairs)
        if same and len({repr(level) for level in levels.get(factor, {}).values()}) > 1:
            raise InputError(f"{factor} makes no difference: a later factor sets the same keys, or they are as before")


def _in_effect(condition: Condition) -> tuple[Hashable, ...]:
    """The description, without the settings that are never used."""
    job, cohort, search = condition.job, condition.job.cohort, condition.job.search
    rule, choosing = cohort.rule, {}
    if search:
        learning = [gene for gene in search.genes if isinstance(gene, evolve.Learning)]
        evolved: dict[str, Any] = {name: 0 for gene in learning for name in gene.ranges}
        rule = replace(rule, **evolved)
        unused = {"tournament": "tournament", "truncation": "survivors"}
        choosing = vars(search) | {name: None for kind, name in unused.items() if kind != search.selection}
    rules = tuple(during(rule, phase) for phase in cohort.curriculum)
    searched = tuple(value for name, value in choosing.items() if name != "rule")
    running = (job.engine, job.seed, cohort.record_every, job.recorded, repr(job.diagnose), condition.replications)
    return condition.env.digest, cohort.architecture, cohort.curriculum, rules, searched, running
