"""What is taught and when: environments, pattern files and phases."""

from curricula.checks import InputError
from curricula.cued import CuedEnvironment, Routing
from curricula.curriculum import (
    Connections,
    Curriculum,
    Phase,
    Units,
    blocked,
    forgetting,
    interleaved,
    sequential,
    simultaneous,
)
from curricula.environment import Environment
from curricula.mnist import image_routing, load_mnist, parity_magnitude
from curricula.patterns import read_patterns
from curricula.synthetic import cued_what_where, dimensions, what_where

__all__ = [
    "Connections",
    "CuedEnvironment",
    "Curriculum",
    "Environment",
    "InputError",
    "Phase",
    "Routing",
    "Units",
    "blocked",
    "cued_what_where",
    "dimensions",
    "forgetting",
    "image_routing",
    "interleaved",
    "load_mnist",
    "parity_magnitude",
    "read_patterns",
    "sequential",
    "simultaneous",
    "what_where",
]
