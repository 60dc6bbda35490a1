"""Learning without forgetting (Li and Hoiem 2017)."""

from simnet.learning.memory import Memory, Past
from simnet.learning.remedy import regulariser


@regulariser(name="lwf")
class LearningWithoutForgetting:
    """Each new pattern is also taught the answers that the old tasks' outputs gave it, as the phase started."""

    def rehearse(self, past: Past, temperature: float = 2.0) -> Memory:
        """At a strength of 1, every task so far has an equal share of the loss."""
        weight = past.strength * past.share / past.groups
        return Memory(past.answers(temperature=temperature), weight, 1 - past.share, temperature, paired=True)
