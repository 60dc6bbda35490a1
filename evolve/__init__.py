"""Genomes and their search, on DEAP."""

from evolve.anatomy import modularity
from evolve.champions import Champion
from evolve.genes import Allocation, Gene, Learning, Schedule, Weights, Wiring
from evolve.running import Evolution, run
from evolve.settings import Search

__all__ = [
    "Allocation",
    "Champion",
    "Evolution",
    "Gene",
    "Learning",
    "Schedule",
    "Search",
    "Weights",
    "Wiring",
    "modularity",
    "run",
]
