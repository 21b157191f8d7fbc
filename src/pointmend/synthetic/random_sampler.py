"""The random number generator of the shape and scene generators."""

from random import Random


class RandomSampler(Random):
    """A ``random.Random`` with Bernoulli draws. Its seed may be a string.

    The generators repeat an option in the argument of ``choice`` to make it more likely.
    """

    def sample_bernoulli(self, probability: float) -> bool:
        """Draw a random boolean.

        Args:
            probability: The probability of True, in [0, 1].

        Returns:
            The outcome of one uniform draw.
        """
        return self.random() < probability
