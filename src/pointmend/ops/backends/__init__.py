"""Backends: implementations of the operators in ``ops.registry``.

All of them square and add coordinate differences in x, y, z order, with no fused multiply-add, and
break ties toward the lowest index. So they return identical indices.
"""

# Searches read NaN as this value and clamp to it, so a squared distance is finite in float32.
COORDINATE_LIMIT = 1e18
# Shrinks two triangles with a common corner, so that they touch only if they cross or overlap.
ADJACENT_TRIANGLE_SCALE = 0.99
# The CPU kernels process this many points or channels at once.
SIMD_WIDTH = 16
# The Winograd convolution computes its output in cubes of this many cells per axis.
WINOGRAD_TILE_SIZE = 4
