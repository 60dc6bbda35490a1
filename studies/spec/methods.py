"""A study's methods in a paragraph, written from its conditions as they were resolved."""

import importlib.metadata
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import evolve
import simnet
from curricula import Curriculum, Environment, Phase
from studies.spec.conditions import Condition
from studies.spec.study import Study

_MOST_LISTED = 8
_METHODS = {"backprop": "gradient descent", "adam": "Adam"}
_KINDS: dict[type, str] = {
    simnet.Experts: "mixtures of experts",
    simnet.Autoencoder: "convolutional autoencoders",
    simnet.Module: "PyTorch modules",
}
_TARGETS = {
    "margin": "0.1 and 0.9, with no error beyond them",
    "exact": "0.1 and 0.9",
    "plain": "0 and 1",
    "strict": "0 and 1",
}
_CONTEXTS = {
    "each": "every stimulus in every context",
    "split": "each stimulus once, with batches split among the contexts",
    "all": "each batch's stimuli in all the contexts",
}


def paragraph(study: Study) -> str:
    """Where conditions differ in a setting, it lists the values that they have."""
    conditions = study.conditions
    sentences = [
        f"Simulations ran in simnet-curricula {importlib.metadata.version('simnet-curricula')}.",
        f"The patterns were {_either(map(_environment, conditions), '; or ')}.",
        f"Networks were {_either(map(_architecture, _distinct(conditions, 'architecture')), '; or ')}.",
        *_learning(conditions),
        *_evolution([each.job.search for each in conditions if each.job.search]),
        _design(study),
        "Intervals are 95% Bayesian bootstrap intervals, and comparisons are paired by replication.",
    ]
    if rule := study.presentation.exclude:
        across = f", with the same replication at the other levels of {_all(rule.across)}" if rule.across else ""
        sentences.append(f"Networks whose {rule.measure} was at least {rule.at_least:g} were excluded{across}.")
    return " ".join(sentences)


def _distinct(conditions: list[Condition], part: str) -> list[Any]:
    return list(dict.fromkeys(getattr(each.job.cohort, part) for each in conditions))


def _word(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_word, value))})" if len(value) <= _MOST_LISTED else reprlib.repr(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def _either(values: Iterable[Any], between: str = " or ") -> str:
    distinct = list(dict.fromkeys(values))
    if len(distinct) > _MOST_LISTED and all(isinstance(each, int | float) for each in distinct):
        return f"{len(distinct):,} values from {_word(min(distinct))} to {_word(max(distinct))}"
    words = list(map(_word, distinct))
    if len(words) > _MOST_LISTED:
        return f"of {len(words):,} kinds, from {words[0]} to {words[-1]}"
    return ", ".join(words[:-1]) + between + words[-1] if between == " or " and words[1:] else between.join(words)


def _all(words: Iterable[Any]) -> str:
    *first, last = list(map(str, words))
    return f"{', '.join(first)} and {last}" if first else last


def _changed(description: Any, *told: str) -> list[str]:
    """The settings that are not at their defaults, but for those that were `told` already."""
    own = (each for each in fields(description) if each.name not in told) if is_dataclass(description) else ()
    return [
        f"{each.name.replace('_', ' ')} {_word(value)}"
        for each in own
        if (value := getattr(description, each.name)) != each.default
    ]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _aside(words: list[str]) -> str:
    return f" ({', '.join(words)})" if words else ""


def _environment(condition: Condition) -> str:
    env: Environment = condition.env
    tasks = _all(env.tasks) if len(env.tasks) <= _MOST_LISTED else f"{len(env.tasks):,} in all"
    facts = [_count(len(env), "pattern"), _count(env.n_inputs, "input"), _count(env.n_outputs, "output")]
    facts += [f"{len(env.test):,} held-out patterns"] if env.test else []
    facts += [f"{env.controls.shape[1]} control units"] if env.controls.shape[1] else []
    facts += ["drawn afresh for each replication"] if env.source else []
    facts += ["some inputs rescaled"] if env.input_scale.changed.any() else []
    facts += ["some targets rescaled"] if env.target_scale.changed.any() else []
    return f"those of {condition.world} ({', '.join(facts)}; task{'s' * (len(env.tasks) > 1)} {tasks})"


def _architecture(net: Any) -> str:
    if not net.dense:
        settings = {each.name.replace("_", " "): getattr(net, each.name) for each in fields(net)}
        given = [f"{name} {_word(value)}" for name, value in settings.items() if value not in (None, ())]
        return f"{_KINDS.get(type(net), 'of another kind')}{_aside(given)}"
    units = "layers of " * (len(net.hidden) > 1) + f"{_all(map(_word, net.hidden))} {net.activation} hidden units"
    kind = f"{'masked' if net.masks else 'fully connected'}, with {units}"
    if net.serves:
        counts = Counter(net.serves[-1]).items()
        parts = [f"{count} for {' and '.join(names)}" if names else f"{count} shared" for names, count in counts]
        kind = f"modular, with {units}{_aside(parts)}"
    told = ("hidden", "serves", "masks", "activation", "output")
    return f"{kind} and {net.output} outputs{_aside(_changed(net, *told))}"


def _phase(phase: Phase) -> str:
    tasks = _all(phase.tasks) if phase.tasks else "all tasks"
    lengths = [_count(phase.epochs, "epoch")] * (phase.epochs != phase.trials)
    lengths += [] if phase.trials is None else [f"{phase.trials:,} trials"]
    most = "at most " * (phase.has_criterion or len(lengths) > 1)
    settings = _changed(phase, "tasks", "epochs", "trials", "learning")
    settings += [f"{name} {_word(value)}" for name, value in dict(phase.learning).items()]
    return f"{tasks} for {most}{' or '.join(lengths)}{_aside(settings)}"


def _curriculum(curriculum: Curriculum) -> str:
    phases = list(map(_phase, curriculum.phases))
    rest = f", and so on for {len(phases):,} phases" * (len(phases) > _MOST_LISTED)
    return ", then ".join(phases[:3] if rest else phases) + rest


def _start(rule: simnet.Rule) -> str:
    if rule.init is None:
        return f"uniform within ±{rule.spread:g}"
    return repr(rule.init) if rule.init.imposed else "uniform within ±1/√(fan-in)"


def _learning(conditions: list[Condition]) -> Iterator[str]:
    rules: list[simnet.Rule] = _distinct(conditions, "rule")
    if not all(isinstance(each.job.cohort.full, simnet.Module) for each in conditions):
        yield f"Initial weights were {_either(map(_start, rules))}."
    if not any(each.job.search.learns if each.job.search else each.job.cohort.curriculum.epochs for each in conditions):
        return
    facts: dict[str, list[Any]] = {
        "rate": [rule.rate for rule in rules],
        "momentum or β₁" if any(rule.method == "adam" for rule in rules) else "momentum": [r.momentum for r in rules],
        "batch size": [rule.batch for rule in rules],
        "patterns in": ["a new random order each epoch" if rule.shuffle else "a fixed order" for rule in rules],
    }
    method = _either(_METHODS.get(str(rule.method), str(rule.method)) for rule in rules)
    settings = "; ".join(f"{name} {_either(values)}" for name, values in facts.items())
    yield f"They learned by {method} on the {_either(str(rule.loss) for rule in rules)} loss ({settings})."
    squashed = [each for each in conditions if each.job.cohort.full.output.squashed and each.env.binary.any()]
    if squashed:
        yield f"Binary targets were {_either((_TARGETS[r.targets] for r in _distinct(squashed, 'rule')), '; or ')}."
    if cued := [each for each in conditions if each.env.cued]:
        yield f"An epoch showed {_either((_CONTEXTS[r.contexts] for r in _distinct(cued, 'rule')), '; or ')}."
    told = ("rate", "momentum", "shuffle", "method", "batch", "contexts", "loss", "targets", "init", "spread", "scale")
    further = [[*_changed(r, *told, "others"), *(f"{name} {_word(value)}" for name, value in r.others)] for r in rules]
    if any(further):
        yield f"Further settings were {_either((', '.join(each) or 'none' for each in further), '; or ')}."
    yield f"They were taught {_either(map(_curriculum, _distinct(conditions, 'curriculum')), '; or ')}."


def _evolution(searches: list[evolve.Search]) -> Iterator[str]:
    def either(name: str) -> str:
        return _either(getattr(each, name) for each in searches)

    def selection(search: evolve.Search) -> str:
        own = {"truncation": f"truncation to the best {search.survivors:.0%}", "nsga2": "NSGA-II, against connections"}
        return (own | {"tournament": f"tournaments of {search.tournament}", "random": "chance"})[search.selection]

    def gene(each: evolve.Gene) -> str:
        return f"{type(each).__name__.lower()}{_aside([f'mutation {each.mutation:g}', *_changed(each, 'mutation')])}"

    if not searches:
        return
    yield f"Genes varied these: {_either((_all(map(gene, each.genes)) for each in searches), '; or ')}."
    yield (
        f"Populations of {either('population')} evolved for {either('generations')} generations, selected by "
        f"{_either(map(selection, searches))} on {either('selected_on')} (lives {either('lives')}; elite "
        f"{either('elite')}; crossover {either('crossover')}; fresh lives to judge a champion {either('trials')})."
    )
    if turns := [_all(f"{name} ({goal.generations})" for name, goal in each.goals) for each in searches if each.goals]:
        yield f"Where goals took turns, their lengths in generations were {_either(turns, '; or ')}."


def _design(study: Study) -> str:
    counts = _either(each.replications for each in study.conditions)
    seeds = _either(str(each.job.seed) for each in study.conditions)
    factors = (
        f", over the factor{'s' * (study.factors.shape[1] > 1)} {_all(study.factors)}," if study.factors.size else ""
    )
    which = f"Each of {len(study.conditions):,} conditions{factors}" if len(study.conditions) > 1 else "The study"
    return f"{which} had {counts} {'runs' if study.evolves else 'replications'} (seed {seeds})."
