"""A retina with an object on each side, after Kashtan and Alon (2005)."""

import itertools

import numpy as np

import curricula
from simnet import plugins


@plugins.environment
def two_objects(answer: str = "both") -> curricula.Environment:
    """Is there an object on "both" sides, or on "either"? A side is 2×2 pixels, and all 256 patterns are shown.

    An object is three or more pixels, or one or two in the outer column alone.
    """
    pixels = np.array(list(itertools.product((0, 1), repeat=8)))
    sides = pixels.reshape(-1, 2, 4)  # each side's outer column, and then its inner one
    objects = (sides.sum(2) >= 3) | (sides[..., :2].any(2) & ~sides[..., 2:].any(2))
    wanted = {"both": objects.all(1), "either": objects.any(1)}[answer]
    return curricula.Environment(2.0 * pixels - 1, {"objects": wanted})
