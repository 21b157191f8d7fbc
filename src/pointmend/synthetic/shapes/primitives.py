"""The mesh primitives of the shape generators. Nearly all are lofts over a series of rings."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler

Interval = tuple[float, float]
Point = Sequence[float] | np.ndarray

_COORDINATE_AXES = np.eye(3)
_YZX = np.array([1, 2, 0])
_ZXY = np.array([2, 0, 1])


def stack_coordinates(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Broadcast three coordinates against each other, and stack them.

    Args:
        x: The first coordinate.
        y: The second coordinate.
        z: The third coordinate.

    Returns:
        ``(..., 3)`` float64.
    """
    points = np.empty((*np.broadcast(x, y, z).shape, 3))
    points[..., 0] = x
    points[..., 1] = y
    points[..., 2] = z
    return points


@lru_cache(maxsize=64)
def sample_superellipse(count: int, exponent: float = 2) -> tuple[np.ndarray, np.ndarray]:
    """Sample a superellipse whose bounding square is [-1, 1]².

    Args:
        count: Number of points.
        exponent: 2 gives a circle, and 10 nearly a square.

    Returns:
        The two coordinates, each ``(count,)``. They are cached, and therefore read-only.
    """
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    circle = np.array([np.cos(angles), np.sin(angles)])
    outline = np.sign(circle) * np.abs(circle) ** (2 / exponent)
    outline /= outline.max(1, keepdims=True)
    outline.flags.writeable = False
    return outline[0], outline[1]


def sample_bezier(start: Point, control: Point, end: Point, count: int = 7) -> np.ndarray:
    """Sample a quadratic Bézier curve.

    Args:
        start: The first point, ``(3,)``.
        control: The control point, ``(3,)``.
        end: The last point, ``(3,)``.
        count: Number of points.

    Returns:
        ``(count, 3)``.
    """
    t = np.linspace(0, 1, count)[:, None]
    return (
        (1 - t) ** 2 * np.array(start) + 2 * t * (1 - t) * np.array(control) + t**2 * np.array(end)
    )


def sample_profile(rng: RandomSampler, count: int, minimum: float, maximum: float) -> np.ndarray:
    """Sample a smooth random function through two to five uniform knots.

    Args:
        rng: The random number generator.
        count: Number of values.
        minimum: Lower bound of the knots.
        maximum: Upper bound of the knots.

    Returns:
        ``(count,)``.
    """
    knots = [rng.uniform(minimum, maximum) for _ in range(rng.randint(2, 5))]
    values = np.interp(np.linspace(0, len(knots) - 1, count + 2), range(len(knots)), knots)
    return np.convolve(values, (0.25, 0.5, 0.25), "valid")


def space_evenly(half_length: float, count: int) -> np.ndarray:
    """Divide an interval around 0 into equal parts.

    Args:
        half_length: Half of the interval's length.
        count: Number of dividers.

    Returns:
        Their positions, ``(count,)``, without the ends of the interval.
    """
    return np.linspace(-half_length, half_length, count + 2)[1:-1]


@cache
def _build_loft_faces(ring_count: int, side_count: int, closed: bool, capped: bool) -> np.ndarray:
    """Return the triangles of a loft, ``(F, 3)``. The last two vertices are the cap centers."""
    vertex_count = ring_count * side_count
    current = np.arange(vertex_count).reshape(ring_count, side_count)
    following = np.roll(current, -1, 1)
    if not closed:
        current = current[:, :-1]
        following = following[:, :-1]
    triangles = [
        (current[:-1], following[:-1], current[1:]),
        (following[:-1], following[1:], current[1:]),
    ]
    if capped:
        for ring, center in ((0, vertex_count), (-1, vertex_count + 1)):
            triangles.append((current[ring], following[ring], np.full_like(current[ring], center)))
    return np.concatenate([np.stack(corners, -1).reshape(-1, 3) for corners in triangles])


def make_loft(rings: np.ndarray, closed: bool = True, capped: bool = True) -> Mesh:
    """Connect consecutive rings of points with triangles.

    Args:
        rings: ``(R, S, 3)``.
        closed: Whether each ring's last point connects to its first. False gives an open shell.
        capped: Whether the first and the last ring are filled.

    Returns:
        A mesh with ``R * S + 2`` vertices.
    """
    ring_count, side_count, _ = rings.shape
    cap_centers = np.add.reduce(rings.take((0, -1), 0), 1) / side_count
    vertices = np.concatenate([rings.reshape(-1, 3), cap_centers])
    return Mesh(vertices, _build_loft_faces(ring_count, side_count, closed, capped))


_CUBE = make_loft(stack_coordinates([1, -1, -1, 1], [[-1], [1]], [1, 1, -1, -1]))


def _fit_to_bounds(mesh: Mesh, x: Interval, y: Interval, z: Interval) -> Mesh:
    """Map a mesh from [-1, 1]³ to the given bounds."""
    half_sizes = [(upper - lower) / 2 for lower, upper in (x, y, z)]
    center = [(upper + lower) / 2 for lower, upper in (x, y, z)]
    return Mesh(mesh.vertices * half_sizes + center, mesh.faces)


def make_box(x: Interval, y: Interval, z: Interval) -> Mesh:
    """Make an axis-aligned box.

    Args:
        x: Bounds along x.
        y: Bounds along y.
        z: Bounds along z.

    Returns:
        The box. Equal bounds give a double-sided sheet.
    """
    return _fit_to_bounds(_CUBE, x, y, z)


def make_prism(x: Interval, y: Interval, z: Interval, exponent: float) -> Mesh:
    """Make a vertical prism with a superelliptic cross-section.

    Args:
        x: Bounds along x.
        y: Bounds along y.
        z: Bounds along z.
        exponent: From 2 for a cylinder to 10 for nearly a box.

    Returns:
        The prism.
    """
    u, v = sample_superellipse(24, exponent)
    return _fit_to_bounds(make_loft(stack_coordinates(u, [[-1], [1]], v)), x, y, z)


def make_rounded_box(x: Interval, y: Interval, z: Interval, exponent: float) -> Mesh:
    """Make a superellipsoid.

    Args:
        x: Bounds along x.
        y: Bounds along y.
        z: Bounds along z.
        exponent: From 2 for an ellipsoid to 10 for a box with rounded edges.

    Returns:
        The superellipsoid.
    """
    u, v = sample_superellipse(12, exponent)
    heights = u[:6, None]
    radii = v[:6, None]
    return _fit_to_bounds(make_loft(stack_coordinates(u * radii, heights, v * radii)), x, y, z)


def make_revolution(
    radii: ArrayLike, heights: ArrayLike, side_count: int = 16, capped: bool = True
) -> Mesh:
    """Make a surface of revolution about the y axis.

    Args:
        radii: The profile's radii, ``(R,)``.
        heights: The profile's y coordinates, ``(R,)``.
        side_count: Number of points on each ring.
        capped: Whether both ends are filled.

    Returns:
        The surface.
    """
    u, v = sample_superellipse(side_count)
    radii = np.reshape(radii, (-1, 1))
    rings = stack_coordinates(radii * u, np.reshape(heights, (-1, 1)), radii * v)
    return make_loft(rings, capped=capped)


def _normalize_rows(vectors: np.ndarray) -> None:
    """Scale ``vectors``, ``(N, 3)``, in place, without the overhead of ``np.linalg.norm``."""
    vectors /= np.sqrt(np.add.reduce(vectors * vectors, 1, keepdims=True))


def make_tube(path: ArrayLike, radii: ArrayLike, side_count: int = 8) -> Mesh:
    """Make a rod along a path.

    Args:
        path: ``(P, 3)``.
        radii: One radius, or one for each point, ``(P,)``.
        side_count: Number of points on each ring. 4 gives a square bar.

    Returns:
        The rod.
    """
    path = np.asarray(path, float)
    padded = np.concatenate([path[:1], path, path[-1:]])
    tangents = padded[2:] - padded[:-2]
    _normalize_rows(tangents)
    axis = np.abs(tangents).max(0).argmin()  # the one least parallel to the path
    normals = _COORDINATE_AXES[axis] - tangents * tangents[:, axis, None]
    _normalize_rows(normals)
    binormals = tangents.take(_YZX, 1) * normals.take(_ZXY, 1)
    binormals -= tangents.take(_ZXY, 1) * normals.take(_YZX, 1)
    u, v = sample_superellipse(side_count)
    offsets = normals[:, None] * u[:, None] + binormals[:, None] * v[:, None]
    return make_loft(path[:, None] + offsets * np.reshape(radii, (-1, 1, 1)))


def make_hull(
    x: ArrayLike, bottom: ArrayLike, top: ArrayLike, half_width: ArrayLike, exponent: float = 2
) -> Mesh:
    """Make a body along x from superelliptic cross-sections.

    Args:
        x: Position of each cross-section, ``(R,)``.
        bottom: Its lowest y, ``(R,)`` or a scalar.
        top: Its highest y, ``(R,)`` or a scalar.
        half_width: Half of its extent along z, ``(R,)`` or a scalar.
        exponent: As in ``sample_superellipse``.

    Returns:
        The body.
    """
    x, bottom, top, half_width = (np.reshape(a, (-1, 1)) for a in (x, bottom, top, half_width))
    u, v = sample_superellipse(16, exponent)
    return make_loft(stack_coordinates(x, bottom + (top - bottom) * (v + 1) / 2, half_width * u))


def make_wing(
    root: Point, span: float, chords: Interval, sweep: float, dihedral: float, thickness: float
) -> Mesh:
    """Make a tapered airfoil that extends toward +z.

    Args:
        root: Start of the leading edge, ``(3,)``.
        span: Extent along z.
        chords: Extent along x at the root and at the tip.
        sweep: Backward offset for each unit of span.
        dihedral: Upward offset for each unit of span.
        thickness: Fraction of the chord.

    Returns:
        The wing.
    """
    airfoil_x = np.array([0, 0.12, 0.4, 1, 0.4, 0.12])
    airfoil_y = np.array([0, 0.45, 0.55, 0, -0.35, -0.3]) * thickness
    z = np.array([[0], [span]])
    chord = np.reshape(chords, (2, 1))
    rings = stack_coordinates(-z * sweep - airfoil_x * chord, z * dihedral + airfoil_y * chord, z)
    return make_loft(rings).moved(*root)


def make_wheel(radius: float, width: float) -> Mesh:
    """Make a tire with a recessed hub, about the z axis.

    Args:
        radius: Outer radius.
        width: Extent along z.

    Returns:
        The wheel, centered at the origin.
    """
    radii = np.array([0.6, 0.66, 0.92, 1, 1, 0.92, 0.66, 0.6]) * radius
    offsets = np.array([-0.25, -0.5, -0.5, -0.3, 0.3, 0.5, 0.5, 0.25]) * width
    return make_revolution(radii, offsets, 12).turned("x", np.pi / 2)


def make_strip(path: np.ndarray, thickness: float, half_width: float) -> Mesh:
    """Make a bent sheet by extruding a path along z.

    Args:
        path: Points in the xy plane, ``(P, 2)``.
        thickness: Extent normal to the path.
        half_width: Half of the extent along z.

    Returns:
        The sheet.
    """
    tangents = np.gradient(path, axis=0)
    lengths = np.linalg.norm(tangents, axis=1, keepdims=True)
    normals = tangents[:, ::-1] * (1, -1) / (lengths + 1e-9)
    corners = path[:, None] + normals[:, None] * (thickness / 2 * np.array([[1], [1], [-1], [-1]]))
    z = half_width * np.array([1, -1, -1, 1])
    return make_loft(stack_coordinates(corners[..., 0], corners[..., 1], z))
