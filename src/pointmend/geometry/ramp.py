"""A linear transition between two limits, as a soft threshold."""

from typing import Any


def compute_ramp[Values: Any](values: Values, limits: tuple[float, float]) -> Values:
    """Map values linearly from two limits to [0, 1], and clip them.

    Args:
        values: An array or a tensor of any shape.
        limits: The value that gives 0 and the value that gives 1, in either order.

    Returns:
        The same type and shape as ``values``.
    """
    start, end = limits
    return ((values - start) / (end - start)).clip(0, 1)
