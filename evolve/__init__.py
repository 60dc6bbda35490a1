"""Genomes and their search, on DEAP."""

from evolve.anatomy import modularity
from evolve.champions import Champion
from evolve.communities import newman_q
from evolve.genes.base import Gene
from evolve.genes.learning import Learning, Loss, Schedule
from evolve.genes.networks import Allocation, Weights, Wiring
from evolve.running import Evolution, run
from evolve.settings import Goal, Search

__all__ = [
    "Allocation",
    "Champion",
    "Evolution",
    "Gene",
    "Goal",
    "Learning",
    "Loss",
    "Schedule",
    "Search",
    "Weights",
    "Wiring",
    "modularity",
    "newman_q",
    "run",
]
