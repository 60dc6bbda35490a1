"""From one generation's genes and scores to the next generation's genes."""

import itertools
from array import array

import numpy as np

from evolve.genes.base import World
from evolve.operators import Error, Fitness, Individual, Operators
from evolve.settings import Search

WORST = 1e300
"""The score of an individual that diverged. DEAP would let NaN win, and infinity would spoil crowding distances."""


def individuals(search: Search, genes: list[np.ndarray], errors: np.ndarray, costs: np.ndarray) -> list[Individual]:
    failed = ~np.isfinite(errors)
    scores = np.where(failed, WORST, [errors, costs] if search.selection == "nsga2" else [errors]).T.tolist()
    population = [
        Individual(blocks) for blocks in zip(*([array("d", row.tobytes()) for row in block] for block in genes))
    ]
    for individual, values in zip(population, scores):
        individual.fitness = (Fitness if search.selection == "nsga2" else Error)(values)
    return population


def select(
    search: Search, population: list[Individual], operators: Operators
) -> tuple[list[Individual], list[Individual]]:
    """Those who pass on unchanged, and one parent for each of the other places."""
    # One that diverged is a parent only if all did.
    able = [each for each in population if each.fitness.values[0] < WORST] or population
    if search.selection == "nsga2":
        kept, parents = operators.emo.selNSGA2(population, len(population) // 2, nd="log"), list[Individual]()
        rivals = [each for each in kept if each.fitness.values[0] < WORST] or kept
        rivals *= 1 if len(rivals) >= 4 else 4  # DEAP's tournament takes them in fours
        while len(parents) < len(population) - len(kept):
            parents += operators.emo.selTournamentDCD(rivals, len(rivals) // 4 * 4)
        return kept, parents[: len(population) - len(kept)]
    kept = operators.selection.selBest(able, search.elite) if search.elite else []
    places = len(population) - len(kept)
    if search.selection == "truncation":
        best = operators.selection.selBest(able, max(1, round(search.survivors * len(population))))
        return kept, list(itertools.islice(itertools.cycle(best), places))
    if search.selection == "tournament":
        return kept, operators.selection.selTournament(able, places, search.tournament)
    return kept, operators.selection.selRandom(able, places)


def breed(search: Search, world: World, population: list[Individual], operators: Operators) -> list[np.ndarray]:
    kept, parents = select(search, population, operators)
    offspring = [[block[:] for block in parent] for parent in parents]
    if search.crossover:
        operators.rng.shuffle(offspring)
        for one, other in zip(offspring[::2], offspring[1::2]):
            if operators.rng.random() < search.crossover:
                for ours, theirs in zip(one, other):
                    if len(ours) > 1:
                        operators.crossover.cxOnePoint(ours, theirs)
    for child in offspring:
        for gene, block in zip(search.genes, child):
            gene.mutate(world, block, operators)
    return [np.frombuffer(b"".join(blocks)).reshape(len(blocks), -1) for blocks in zip(*kept, *offspring)]
