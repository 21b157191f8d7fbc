"""Random augmentation of training samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointmend.errors import check_number
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.utils.serialization import register_serializable

_JITTER_CLIP = 5  # in standard deviations


@register_serializable
@dataclass(unsafe_hash=True)
class Augmentation:
    """Random mirroring, rotation, scaling, jitter and point dropout.

    One linear transform is applied to the input, the target and the labels. Jitter and dropout
    affect only the input. An instance is falsy if it changes nothing.

    Attributes:
        mirror: Probability of a reflection in the plane z = 0.
        rotation: Maximum rotation about the up axis, in degrees, in either direction.
        scale: The scale factor is uniform in ``[1 / scale, scale]``.
        jitter: Standard deviation of Gaussian noise on the input, clipped at five times this value.
        dropout: Maximum fraction of the input points to remove.
        mirror_x: Probability of a reflection in the plane x = 0, independent of ``mirror``.
    """

    mirror: float = 0.0
    rotation: float = 0.0
    scale: float = 1.0
    jitter: float = 0.0
    dropout: float = 0.0
    mirror_x: float = 0.0

    def __post_init__(self) -> None:
        check_number("augment.mirror", self.mirror, 0, 1)
        check_number("augment.mirror_x", self.mirror_x, 0, 1)
        check_number("augment.rotation", self.rotation, 0, 360)
        check_number("augment.scale", self.scale, 1)
        check_number("augment.jitter", self.jitter, 0)
        check_number("augment.dropout", self.dropout, 0, 1)

    def __bool__(self) -> bool:
        return self != Augmentation()

    @property
    def changes_frame(self) -> bool:
        """Whether mirroring, rotation or scaling is enabled."""
        return bool(self.mirror or self.mirror_x or self.rotation or self.scale != 1)

    def apply(
        self,
        scan: np.ndarray,
        *targets: np.ndarray,
        rng: np.random.Generator,
        directions: Sequence[np.ndarray] = (),
    ) -> list[np.ndarray]:
        """Apply one random transform to a sample.

        Args:
            scan: The input, ``(L, 3)``. Further columns stay with their rows, unchanged.
            targets: Points, each ``(..., 3)``.
            rng: Random generator.
            directions: Vectors that keep their length, such as normals, each ``(..., 3)``.

        Returns:
            The transformed ``scan``, ``targets`` and ``directions``, in that order.
        """
        orthogonal = self._sample_orthogonal_matrix(rng)
        scale = rng.uniform(1 / self.scale, self.scale)
        transform = (orthogonal * scale).astype(np.float32)

        kept_count = max(1, round(len(scan) * (1 - rng.uniform(0, self.dropout))))
        scan = scan[rng.permutation(len(scan))[:kept_count]]
        noise = rng.standard_normal((kept_count, 3), np.float32).clip(-_JITTER_CLIP, _JITTER_CLIP)
        scan[:, :3] = scan[:, :3] @ transform.T + self.jitter * noise
        return [
            scan,
            *(points @ transform.T for points in targets),
            *(vectors @ orthogonal.T.astype(np.float32) for vectors in directions),
        ]

    def _sample_orthogonal_matrix(self, rng: np.random.Generator) -> np.ndarray:
        """Sample the rotation and the reflections as one matrix, ``(3, 3)``."""
        matrix = build_rotation_matrix("y", np.radians(rng.uniform(-self.rotation, self.rotation)))
        if rng.random() < self.mirror:
            matrix[:, 2] *= -1
        # mirror_x=0 consumes no random number, so that stored runs resume with the same samples.
        if self.mirror_x and rng.random() < self.mirror_x:
            matrix[:, 0] *= -1
        return matrix
