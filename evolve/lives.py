"""Individuals are expressed, and live: all of them in one batch of the engine."""

from collections import defaultdict

import numpy as np
import pandas as pd

import simnet
from curricula import Environment, InputError, checks, simultaneous
from evolve.genes import Brood, World
from evolve.settings import Search
from simnet import tables
from simnet.architecture import output_groups
from simnet.cohort import Cohort
from simnet.diagnostics.units import specialisation_index
from simnet.measures import MEASURES
from simnet.tables import Columns
from simnet.training import company, train_cohorts


def world_of(env: Environment, search: Search) -> World:
    curriculum = search.curriculum if search.learns else simultaneous(epochs=0)
    architecture = search.architecture
    return World(env, architecture, curriculum, search.rule, architecture.shape(env), architecture.wiring(env))


def express(search: Search, world: World, genes: list[np.ndarray]) -> Brood:
    count = len(genes[0])
    brood = Brood(np.tile(world.wiring, (count, 1)), [world.curriculum] * count, [world.rule] * count)
    for gene, block in zip(search.genes, genes):
        gene.express(world, block, brood)
    brood.traits = anatomy(world, brood.wiring) | brood.traits
    return brood


def anatomy(world: World, wiring: np.ndarray) -> Columns:
    """Counts of last-layer hidden units by what they feed, of connections, and the modularity score."""
    layers = world.shape.connections(wiring)
    members = output_groups(world.env).astype(np.float32)
    reach = layers[-1].astype(np.float32) @ members / members.sum(0)
    served = (reach > 0).sum(2)
    return {
        **{f"units_{name}": ((reach[..., g] > 0) & (served == 1)).sum(1) for g, name in enumerate(world.env.groups)},
        "units_shared": (served > 1).sum(1),
        "connections": np.sum([np.count_nonzero(layer, axis=(1, 2)) for layer in layers], axis=0),
        "modularity": specialisation_index(reach.astype(np.float64)),
    }


def modularity(env: Environment, architecture: simnet.Architecture) -> float:
    """From 0, if the last hidden units feed all tasks alike, to 1, if each feeds one. Idle units do not count."""
    world = world_of(env, Search(architecture=architecture))
    return float(anatomy(world, world.wiring[None])["modularity"][0])


def live(
    search: Search, world: World, brood: Brood, keys: np.ndarray, workers: int | None
) -> tuple[np.ndarray, Columns]:
    """From keys (individual, life) to each individual's mean error and mean measures. NaN if any life diverged."""
    env, lives, alike = world.env, keys.shape[1], defaultdict(list)
    for i, (curriculum, rule) in enumerate(zip(brood.curricula, brood.rules)):
        alike[id(curriculum), id(rule)].append(i)
    companies = defaultdict(list)
    for members in alike.values():
        rows = np.repeat(members, lives)
        weights = None if brood.weights is None else brood.weights[rows]
        plan, rule = brood.curricula[rows[0]], brood.rules[rows[0]]
        cohort = Cohort(
            world.architecture, plan, rule, keys[members].ravel(), weights=weights, wiring=brood.wiring[rows]
        )
        companies[company(env, cohort, "numba")].append((cohort, members))
    names = tables.score_names(env)
    values = np.empty((*keys.shape, len(names) * len(env.parts), len(MEASURES)), np.float32)
    epochs = np.empty(keys.shape)
    for batch in companies.values():
        outcome = train_cohorts(env, [cohort for cohort, _ in batch], workers=workers)
        members = [i for _, each in batch for i in each]
        values[members] = outcome.values[outcome.last].reshape(len(members), *values.shape[1:])
        epochs[members] = outcome.epoch[outcome.last].reshape(-1, lives)
    flat = values.reshape(-1, *values.shape[2:])
    measures = tables.totals(env, flat) | {f"sse_{name}": flat[:, i, 0].astype(float) for i, name in enumerate(names)}
    measures["epochs"] = epochs.ravel()
    errors = _errors(search, measures | {name: trait.repeat(lives) for name, trait in brood.traits.items()})
    errors = np.where(np.isfinite(errors) & np.isfinite(measures["sse"]), errors, np.nan)
    return errors.reshape(keys.shape).mean(1), {
        name: each.reshape(keys.shape).mean(1) for name, each in measures.items()
    }


def _errors(search: Search, lives: Columns) -> np.ndarray:
    if isinstance(search.fitness, str):
        return lives[checks.one_of("fitness", search.fitness, lives)]
    errors = np.asarray(search.fitness(pd.DataFrame(lives)), float)
    if errors.shape != lives["sse"].shape:
        raise InputError(
            f"fitness must return one number for each of the {len(lives['sse'])} lives, not {errors.shape}"
        )
    return errors
