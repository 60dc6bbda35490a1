"""Networks: architectures, learning rules, the two engines, results and diagnostics."""

from curricula import InputError
from simnet import diagnostics, plugins
from simnet.diagnostics import Diagnostics, diagnose
from simnet.learning.rules import Adam, Backprop, Rule, rule
from simnet.model.architecture import Architecture, masked, modular, nonmodular
from simnet.model.autoencoder import Autoencoder
from simnet.model.experts import Experts
from simnet.model.initialisers import Normal, Uniform
from simnet.model.module import Module
from simnet.model.networks import Networks, load
from simnet.results.run import Run
from simnet.training import train

__all__ = [
    "Adam",
    "Architecture",
    "Autoencoder",
    "Backprop",
    "Diagnostics",
    "Experts",
    "InputError",
    "Module",
    "Networks",
    "Normal",
    "Rule",
    "Run",
    "Uniform",
    "diagnose",
    "diagnostics",
    "load",
    "masked",
    "modular",
    "nonmodular",
    "plugins",
    "rule",
    "train",
]
