"""How a network learns: rules and their parts, and curricula resolved into stages."""

import simnet.learning.remedies  # noqa: F401  (they register themselves)
