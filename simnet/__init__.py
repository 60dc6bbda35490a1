"""Networks: architectures, learning rules, the two engines, results and diagnostics."""

from curricula import InputError
from simnet import diagnostics
from simnet.diagnostics import Diagnostics, diagnose
from simnet.learning.rules import Adam, Backprop
from simnet.model.architecture import Architecture, Autoencoder, masked, modular, nonmodular
from simnet.model.networks import Networks, load
from simnet.results.run import Run
from simnet.training import train

__all__ = [
    "Adam",
    "Architecture",
    "Autoencoder",
    "Backprop",
    "Diagnostics",
    "InputError",
    "Networks",
    "Run",
    "diagnose",
    "diagnostics",
    "load",
    "masked",
    "modular",
    "nonmodular",
    "train",
]
