"""Individuals are expressed, and live: all of them in one batch of the engine."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from curricula import Environment, InputError, checks, simultaneous
from evolve.anatomy import anatomy
from evolve.genes.base import Brood, World
from evolve.settings import Goal, Search
from simnet import engines
from simnet.learning import defaults
from simnet.learning.cohort import Cohort
from simnet.model.measures import MEASURES, OWN_MEASURES
from simnet.results import tables
from simnet.results.tables import Columns


class Lived(NamedTuple):
    """Each individual's mean error and mean measures, which are NaN if any of its lives diverged."""

    errors: np.ndarray
    measures: Columns
    lives: Columns
    """The table that a fitness is taken from, with a row per life."""


class Conditions(NamedTuple):
    """Those of life under one goal."""

    search: Search
    world: World


def by_goal(env: Environment, search: Search) -> dict[str, Conditions]:
    """The conditions under each of the search's `goal_names`."""
    found = {}
    for name, goal in search.goals or [("", Goal())]:
        own = env if goal.env is None else goal.env
        if _layout(own) != _layout(env):
            raise InputError(f"goal {name}: its environment must have the search's inputs, tasks, outputs and splits")
        settled = search.under(name)
        found[name] = Conditions(settled, world_of(own, settled))
    return found


def _layout(env: Environment) -> tuple[object, ...]:
    return env.n_inputs, env.controls.shape, list(env.groups.items()), tables.score_names(env), env.splits


def world_of(env: Environment, search: Search) -> World:
    """What a search's genes modify."""
    curriculum = search.curriculum if search.learns else simultaneous(epochs=0)
    env, architecture = defaults.scaled(env, search.architecture, search.rule), search.architecture
    curriculum, rule = defaults.with_rates(env, architecture, curriculum, search.rule)
    shape, wiring = architecture.shape(env), architecture.wiring(env)
    return World(env, architecture, curriculum, rule, shape, wiring, search.rule.rate is None)


def express(search: Search, world: World, genes: list[np.ndarray]) -> Brood:
    """From each kind's genes (individual, gene) to the individuals."""
    count = len(genes[0])
    brood = Brood(np.tile(world.wiring, (count, 1)), [world.curriculum] * count, [world.rule] * count)
    for gene, block in zip(search.genes, genes):
        gene.express(world, block, brood)
    if brood.weights is not None:
        brood.weights[~brood.wiring] = 0
    brood.traits = anatomy(world.env, world.shape, brood.wiring) | brood.traits
    return brood


def live(search: Search, world: World, brood: Brood, keys: np.ndarray, workers: int | None) -> Lived:
    """From keys (individual, life) to how each individual did."""
    env, lives, alike = world.env, keys.shape[1], defaultdict(list)
    for i, (curriculum, rule) in enumerate(zip(brood.curricula, brood.rules)):
        alike[id(curriculum), id(rule)].append(i)
    own = tuple(part for name, part in OWN_MEASURES.parts.items() if search.fitness in (name, f"test_{name}"))
    batches, measured = defaultdict(list), (*MEASURES, *map(str, own))
    for members in alike.values():
        rows = np.repeat(members, lives)
        weights = None if brood.weights is None else brood.weights[rows]
        plan, rule = brood.curricula[rows[0]], brood.rules[rows[0]]
        starts = {"weights": weights, "wiring": brood.wiring[rows], "measures": own}
        cohort = Cohort(world.architecture, plan, rule, keys[members].ravel(), **starts)  # type: ignore[arg-type]
        batches[engines.batch_key(env, cohort, "numba")].append((cohort, members))
    names = tables.score_names(env)
    values = np.empty((*keys.shape, len(names) * len(env.splits), len(measured)), np.float32)
    epochs = np.empty(keys.shape)
    for batch in batches.values():
        outcome = engines.train(env, [cohort for cohort, _ in batch], workers=workers)
        members = [i for _, each in batch for i in each]
        values[members] = outcome.values[outcome.last].reshape(len(members), *values.shape[1:])
        epochs[members] = outcome.epoch[outcome.last].reshape(-1, lives)
    flat = values.reshape(-1, *values.shape[2:])
    measures = tables.totals(env, flat, measured)
    for measure in ("sse", "accuracy"):
        measures |= {
            f"{measure}_{task}": flat[:, i, MEASURES.index(measure)].astype(float) for i, task in enumerate(names)
        }
    measures["epochs"] = epochs.ravel()
    table = measures | {name: trait.repeat(lives) for name, trait in brood.traits.items()}
    errors = fitness(search, table)
    errors = np.where(np.isfinite(errors) & np.isfinite(measures["sse"]), errors, np.nan)
    means = {name: each.reshape(keys.shape).mean(1) for name, each in measures.items()}
    return Lived(errors.reshape(keys.shape).mean(1), means, table)


def fitness(search: Search, lives: Columns) -> np.ndarray:
    """The error of each life, with the cost of its connections."""
    if isinstance(search.fitness, str):
        values = lives[checks.one_of("fitness", search.fitness, lives)]
        errors = 1 - values if search.inverts else values
    else:
        errors = np.asarray(search.fitness(pd.DataFrame(lives)), float)
    if errors.shape != lives["sse"].shape:
        raise InputError(
            f"fitness must return one number for each of the {len(lives['sse'])} lives, not {errors.shape}"
        )
    return errors + search.cost * lives["connections"]
