"""An optimiser and some remedies, put together into the formulas that the engines evaluate for each weight."""

import itertools
from dataclasses import dataclass
from functools import cached_property, lru_cache

from simnet.formulas import OPS, Formula, Symbol, Tree, lift, substitute, variable
from simnet.learning.optimisers import Optimiser
from simnet.learning.remedy import Remedy
from simnet.learning.rules import Rule
from simnet.learning.weight import OF_EACH_WEIGHT


@lru_cache(maxsize=256)
def _masked(formula: Formula, cleared: tuple[str, ...]) -> Formula:
    otherwise, plastic = (
        {name: 0 if name in cleared else variable(name) for name, _ in formula.results},
        variable("plastic") > 0,
    )
    return Formula.of({name: OPS.where(plastic, Symbol(tree), otherwise[name]).tree for name, tree in formula.results})


@dataclass(frozen=True)
class Update:
    """A formula's results are the new `value` and state. Its other variables are `step`, `rate`, and settings."""

    optimiser: Optimiser
    remedies: tuple[Remedy, ...]

    @property
    def optimiser_state(self) -> tuple[str, ...]:
        """What a restart sets to 0."""
        return tuple(name for name, _ in self.optimiser.state)

    @property
    def state(self) -> tuple[str, ...]:
        """All that is kept for each weight beside its value."""
        return (*self.optimiser_state, *(name for each in self.remedies for name in each.state))

    @cached_property
    def step(self) -> Formula:
        """One update."""
        penalties = (variable(each.name) * Symbol(each.gradient) for each in self.remedies)
        now: dict[str, Tree] = {"gradient": lift(sum(penalties, variable("gradient")))}
        results = {name: substitute(tree, now) for name, tree in self.optimiser.state}
        now["change"] = substitute(self.optimiser.change, now)
        results["value"] = ("add", "value", now["change"])
        for each in self.remedies:
            results |= {name: substitute(tree, now | results) for name, tree in each.after_step}
        return Formula.of(results)

    @cached_property
    def hebbian(self) -> Formula:
        """What follows a `step`, once each unit's `drive` is known anew."""
        results: dict[str, Tree] = {}
        for each in self.remedies:
            results |= {name: substitute(tree, results) for name, tree in each.hebbian}
        return Formula.of(results)

    def masked(self, formula: Formula) -> Formula:
        """The same where a weight is `plastic`. Elsewhere nothing changes, but the optimiser's state is cleared."""
        return _masked(formula, self.optimiser_state)

    @cached_property
    def start(self) -> Formula:
        """Before learning."""
        return Formula(tuple(each for remedy in self.remedies for each in remedy.start))

    @cached_property
    def end_of_phase(self) -> Formula:
        """After each phase that taught something."""
        return Formula(tuple(each for remedy in self.remedies for each in remedy.end_of_phase))

    @cached_property
    def variables(self) -> frozenset[str]:
        """Those of all its formulas."""
        return self.step.variables | self.hebbian.variables | self.start.variables | self.end_of_phase.variables

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The variables that are settings of a rule, and so the same for all weights."""
        return tuple(sorted(self.variables - {*OF_EACH_WEIGHT, *self.state, "step", "rate"}))

    def setting(self, rule: Rule, name: str) -> float:
        """A setting's value under a rule. A remedy that the rule does not name has a strength of 0."""
        return rule.setting(name, self._defaults.get(name, 0.0))

    @cached_property
    def _defaults(self) -> dict[str, float]:
        return dict(itertools.chain(self.optimiser.settings, *(each.settings for each in self.remedies)))

    @property
    def is_local(self) -> bool:
        """Whether it reads the activities of the units that a weight joins."""
        return bool({"pre", "post"} & self.variables or self.hebbian.results)

    @property
    def built_in(self) -> bool:
        """Whether all its parts are."""
        return all(each.built_in for each in (self.optimiser, *self.remedies))
