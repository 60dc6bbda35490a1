"""What every kind of network provides. An architecture describes one, and a model is that in a given environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from curricula import Environment, InputError, Phase
from curricula.coding import Scale
from simnet.model.outputs import Output

if TYPE_CHECKING:
    from simnet.model.architecture import Architecture
    from simnet.model.dense import Dense
    from simnet.model.initialisers import Initialiser

ABSENT, FROZEN, PLASTIC = range(3)


class Activity(NamedTuple):
    """Each array is (network, context, stimulus, unit)."""

    hidden: list[np.ndarray]
    drive: np.ndarray
    """The outputs' input from the last hidden layer, before the control term and the bias: the paper's z."""
    outputs: np.ndarray


class Model(ABC):
    """What a network's flat vector of parameters means, and the activity that it gives."""

    KINDS: ClassVar[dict[str, type["Model"]]] = {}
    """By the name that saved networks give."""
    output: Any
    groups: tuple[int, ...]
    """The boundaries of the response groups, where the output needs them."""
    most_stacked = 1
    """The most networks that train as one stack on a CPU."""

    def __init_subclass__(cls) -> None:
        Model.KINDS[cls.__name__] = cls

    @property
    def dense(self) -> "Dense | None":
        """Itself, if it is made of dense layers whose single weights and units can be worked on."""
        return None

    @property
    @abstractmethod
    def inputs(self) -> int:
        """The count of input units."""

    @property
    @abstractmethod
    def units(self) -> int:
        """The count of hidden and output units."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The count of parameters."""

    @abstractmethod
    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's (weights, biases)."""

    @abstractmethod
    def initial(self, keys: np.ndarray, init: "Initialiser") -> np.ndarray:
        """(network, parameter), drawn from each network's key."""

    @abstractmethod
    def activity(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        """For every stimulus, under each row of control units."""

    @abstractmethod
    def stack(self) -> Any:
        """Its form in PyTorch."""

    @abstractmethod
    def header(self) -> dict[str, Any]:
        """Plain data, from which `from_header` makes it again."""

    @classmethod
    @abstractmethod
    def from_header(cls, header: dict[str, Any]) -> "Model":
        """The inverse of `header`."""

    def gates(self, flat: np.ndarray, stimuli: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """Each expert's share, in a mixture of them."""
        raise InputError("only networks of simnet.Experts have a gate")

    def for_inputs(self, flat: np.ndarray, scale: Scale) -> np.ndarray:
        """From parameters for a table's values, those that give the same answers for its activities on `scale`.

        A model that cannot do that keeps its parameters on the networks' scale.
        """
        return flat

    def seconds_per_sample(self) -> float:
        """Roughly, for learning in batches in PyTorch on one core."""
        return 3e-6 + 1.1e-10 * self.size


class BaseArchitecture(ABC):
    """A network's description, before the environment has given it inputs and outputs."""

    output: Any
    centres_inputs = True
    """Whether standardising may take away the inputs' means, which would act as a bias."""

    @property
    def dense(self) -> "Architecture | None":
        """Itself, if it is made of dense layers."""
        return None

    @abstractmethod
    def model(self, env: Environment, clip: float = 0.0, device: str | None = None) -> Model:
        """Its model in this environment."""

    def grown(self, phases: Sequence[Phase]) -> "BaseArchitecture":
        """Once every phase has added its units."""
        if any(phase.add_units or phase.freeze or phase.lesion for phase in phases):
            raise InputError("add_units, freeze and lesion need a dense architecture")
        return self

    def states(self, env: Environment, phases: Sequence[Phase]) -> list[np.ndarray | None]:
        """For each phase of a grown architecture: ABSENT, FROZEN or PLASTIC by parameter, or `None` if all learn."""
        return [None] * len(phases)


def boundaries(env: Environment, output: Output) -> tuple[int, ...]:
    """Those of the response groups, if the output needs them."""
    output.check(env)
    return (0, *(columns.stop for columns in env.groups.values())) if output.grouped else ()


def require_torch() -> None:
    """Raise, with the command that installs it, if PyTorch is missing."""
    try:
        import torch  # noqa: F401
    except ImportError:
        raise InputError('this needs PyTorch, the extra "torch": in the clone, run pip install ".[torch]"') from None
