"""Where work runs: "cpu", "cuda" or "cuda:N". PyTorch is imported only to look for a GPU."""

import importlib
import importlib.util
import re
from typing import NamedTuple

from curricula import InputError

CPU = "cpu"
_MOST_LANES, _LANE_BYTES = 8, 6 * 2**30


class Card(NamedTuple):
    """A GPU, as some process finds it."""

    device: str
    name: str
    lanes: int
    """The stacks of networks that it works on at once."""


def check(device: str | None) -> str | None:
    """The name, if it is that of a device. `None` leaves the choice open."""
    if device is not None and not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", device)):
        raise InputError(f"device must be 'cpu', 'cuda', or a card such as 'cuda:1', not {device!r}")
    return device


def find(device: str | None = None) -> Card | None:
    """The GPU of that name, which must be here. Without a name it is this thread's current one, if there is any."""
    if device == CPU:
        return None
    cuda = importlib.import_module("torch").cuda if importlib.util.find_spec("torch") else None
    if cuda is None or not cuda.is_available():
        if device is None:
            return None
        cause = "PyTorch finds no GPU" if cuda else "PyTorch is not installed"
        raise InputError(f"device is {device!r}, but {cause}: use device 'cpu'")
    index = int((device or "").partition(":")[2] or cuda.current_device())
    if index >= (count := cuda.device_count()):
        raise InputError(f"device is {device!r}, but PyTorch's last GPU is 'cuda:{count - 1}'")
    card = cuda.get_device_properties(index)
    return Card(f"cuda:{index}", card.name, min(max(card.total_memory // _LANE_BYTES, 1), _MOST_LANES))


def resolve(device: str | None) -> str:
    """A name that means the same on every thread. `None` takes a GPU if there is one."""
    return card.device if (card := find(device)) else CPU


def at_once(device: str, workers: int) -> int:
    """How many of the workers can keep a device busy."""
    return min(workers, card.lanes) if (card := find(device)) else workers
