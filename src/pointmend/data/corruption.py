"""Corruption of test scans, for measuring robustness."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from pointmend.errors import InputError, check_number
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.utils.serialization import register_serializable

_OUTLIER_RANGE = 0.5  # the cube that holds every shape in the canonical frame


@register_serializable
@dataclass(unsafe_hash=True)
class Corruption:
    """Sparsity, noise, outliers and rotation, applied in that order.

    The rotation is applied to the scan and the target, and the others only to the scan. With equal
    seeds, the levels of one corruption use the same random numbers, so that scores vary smoothly.
    An instance is falsy if it changes nothing.

    Attributes:
        noise: Standard deviation of Gaussian noise on each coordinate, in the canonical frame.
        keep_fraction: Fraction of the scan's points to keep. At least one point remains.
        rotation: Maximum rotation about the up axis, in degrees, in either direction.
        outlier_fraction: Fraction of the scan's points to replace with points that are uniform in
            the cube ``[-0.5, 0.5]³``.
    """

    noise: float = 0.0
    keep_fraction: float = 1.0
    rotation: float = 0.0
    outlier_fraction: float = 0.0

    def __post_init__(self) -> None:
        check_number("corruption.noise", self.noise, 0, 1)
        check_number("corruption.keep_fraction", self.keep_fraction, 0, 1)
        check_number("corruption.rotation", self.rotation, 0, 180)
        check_number("corruption.outlier_fraction", self.outlier_fraction, 0, 1)
        if self.keep_fraction == 0:
            raise InputError("corruption.keep_fraction must be above 0, got 0; 1 keeps all points")

    def __bool__(self) -> bool:
        return bool(self.noise or self.keep_fraction < 1 or self.rotation or self.outlier_fraction)

    @property
    def changes_frame(self) -> bool:
        """Whether rotation is enabled."""
        return bool(self.rotation)

    def get_active_settings(self) -> dict[str, float]:
        """Return the attributes that differ from their defaults, by name."""
        defaults = asdict(Corruption())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def sample_rotation(self, rng: np.random.Generator) -> np.ndarray:
        """Sample the rotation that ``apply`` uses with a generator in the same state.

        Args:
            rng: Random generator.

        Returns:
            The matrix that rotates column vectors, ``(3, 3)``, as float32.
        """
        angle = np.radians(self.rotation * rng.uniform(-1, 1))
        return build_rotation_matrix("y", angle).astype(np.float32)

    def apply(
        self,
        scan: np.ndarray,
        *targets: np.ndarray,
        rng: np.random.Generator,
        directions: Sequence[np.ndarray] = (),
    ) -> list[np.ndarray]:
        """Corrupt one sample. The arguments are not modified.

        Args:
            scan: The input, ``(L, 3 + C)``. Its further channels stay with their rows.
            targets: Points, each ``(..., 3)``.
            rng: Random generator.
            directions: Vectors such as normals, each ``(..., 3)``.

        Returns:
            The corrupted ``scan``, then the rotated ``targets`` and ``directions``.
        """
        rotation = self.sample_rotation(rng)
        if self.keep_fraction < 1:
            kept_count = max(1, round(self.keep_fraction * len(scan)))
            scan = scan.take(rng.permutation(len(scan))[:kept_count], axis=0)
        else:
            scan = scan.copy()
        coordinates = scan[:, :3]
        if self.noise:
            coordinates += self.noise * rng.standard_normal(coordinates.shape, np.float32)
        if self.outlier_fraction:
            indices = rng.permutation(len(scan))[: round(self.outlier_fraction * len(scan))]
            coordinates[indices] = rng.uniform(-_OUTLIER_RANGE, _OUTLIER_RANGE, (len(indices), 3))
        if not self.rotation:
            return [scan, *targets, *directions]
        transposed = rotation.T.copy()  # twice as fast as a strided matrix
        coordinates[:] = coordinates @ transposed
        return [scan, *(vectors @ transposed for vectors in (*targets, *directions))]
