"""Other ways to read the multitask paper's MIE and V_H."""

import numpy as np

from simnet import plugins
from simnet.diagnostics import Case, effects, hidden_variance

TWO_TASKS = [4, 5]
"""The contexts."""


def crossed(case: Case) -> np.ndarray:
    """The last hidden layer, as (network, 2-task, draw, 2, 2, unit)."""
    (stimuli,) = case.probe.crossed.values()
    hidden = case.networks.in_contexts(case.env, stimuli.reshape(-1, case.env.n_inputs), TWO_TASKS).hidden[-1]
    return hidden.reshape(*hidden.shape[:2], *stimuli.shape[:3], -1)


@plugins.diagnostic
def mie_both(case: Case) -> np.ndarray:
    """One Frobenius norm over both features, in place of their mean."""
    hidden = crossed(case)
    return np.linalg.norm(effects(hidden[:, 0] - hidden[:, 1])[..., :2, :], axis=(2, 3)).mean(1)


@plugins.diagnostic
def vh_draws(case: Case) -> np.ndarray:
    """Within each draw of four stimuli."""
    hidden = crossed(case)
    return hidden_variance(hidden.reshape(*hidden.shape[:3], 4, -1)).mean((1, 2))


@plugins.diagnostic
def vh_pooled(case: Case) -> np.ndarray:
    """Over both 2-tasks at once."""
    hidden = crossed(case)
    return hidden_variance(hidden.reshape(len(hidden), -1, hidden.shape[-1]))
