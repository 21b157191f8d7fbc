"""References for the geometry tests."""

import numpy as np
from scipy.optimize import linprog


def have_common_point(first, second):
    """Test whether some convex combinations of the two triangles' corners are equal."""
    constraints = np.vstack([np.hstack([first.T, -second.T]), np.eye(2).repeat(3, 1)])
    return linprog(np.zeros(6), A_eq=constraints, b_eq=[0, 0, 0, 1, 1]).success
