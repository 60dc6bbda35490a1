"""What is taught and when: environments, pattern files and phases."""

from curricula.checks import InputError
from curricula.environments.continual import Permuted, permuted_mnist, split, split_mnist
from curricula.environments.cued import CuedEnvironment, Routing
from curricula.environments.drawn import Drawn
from curricula.environments.environment import Environment
from curricula.environments.mnist import image_routing, load_mnist, parity_magnitude
from curricula.environments.synthetic import cued_what_where, dimensions, teacher_pair, what_where
from curricula.files.logs import read_order
from curricula.files.patterns import read_patterns
from curricula.phases import (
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

__all__ = [
    "Connections",
    "CuedEnvironment",
    "Curriculum",
    "Drawn",
    "Environment",
    "InputError",
    "Permuted",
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
    "permuted_mnist",
    "read_order",
    "read_patterns",
    "sequential",
    "simultaneous",
    "split",
    "split_mnist",
    "teacher_pair",
    "what_where",
]
