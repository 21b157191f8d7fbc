"""The default CPU backend: numba kernels. ``operators`` is its entry point.

The kernels do not check bounds. They index with ``np.uintp`` in inner loops, which removes numba's
wraparound check for negative indices.
"""
