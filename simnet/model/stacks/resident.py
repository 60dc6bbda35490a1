"""Networks whose activity stays on a device, so that only their measures come back."""

import contextlib
from dataclasses import dataclass, field

import numpy as np
import torch

from simnet.model.base import Activity
from simnet.model.networks import Networks
from simnet.runtime import lanes

_BLOCK = 2**28
"""Activities that are worked out at once."""


@dataclass(frozen=True, eq=False, repr=False)
class Resident(Networks):
    """Their activity comes as tensors."""

    device: torch.device = field(kw_only=True)

    @staticmethod
    def of(networks: Networks, device: torch.device | str) -> "Resident":
        """Those networks, on this device."""
        return Resident(networks.model, networks.ports, networks.parameters, device=torch.device(device))

    def activity(self, stimuli: np.ndarray, controls: np.ndarray) -> Activity:
        return Activity(*self.model.stack().activity(self.parameters, stimuli, controls, self.device))

    def at_once(self, patterns: int) -> int:
        return max(1, _BLOCK // (patterns * self.model.units))

    def working(self) -> contextlib.AbstractContextManager[None]:
        return lanes.using(self.device)
