"""Features of the scanned surface near a query point, and near the query's mirror images.

Intermediate tensors are channels-first, ``(B, 3, N)``: arithmetic along a last dimension of 3 is
many times slower.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pointmend import ops
from pointmend.structures import Similarity

POINT_FEATURE_COUNT = 9  # a position and the upper triangle of a projector
LOCAL_FEATURE_COUNT = 13  # for each mirror image

_NEIGHBOR_COUNT = 8
# The distances at which the offsets to the nearest point and to its plane are half saturated.
_POINT_OFFSET_SCALE = 0.03
_PLANE_OFFSET_SCALE = 0.015
_COVARIANCE_RIDGE = 1e-3  # keeps the projectors of collinear and duplicate points well defined


def _get_upper_triangle(projectors: Tensor) -> Tensor:
    """Reduce flattened symmetric matrices, ``(B, 9, N)``, to ``(B, 6, N)``."""
    # Indexing with a list would copy the indices to the device on every call.
    return torch.cat([projectors[:, :3], projectors[:, 4:6], projectors[:, 8:]], 1)


def _estimate_projectors(points: Tensor) -> Tensor:
    """Estimate the normal projectors, ``(B, 9, S)``, of ``points``, ``(B, S, 3)``."""
    point_count = points.shape[1]
    _, indices = ops.knn(points, points, min(_NEIGHBOR_COUNT, point_count))
    indices = indices.mT.flatten(1)[:, None].expand(-1, 3, -1)
    neighbors = points.mT.gather(2, indices).unflatten(2, (-1, point_count))  # (B, 3, K, S)
    x, y, z = (neighbors - neighbors.mean(2, keepdim=True)).unbind(1)
    moments = torch.stack(
        [product.sum(1) for product in (x * x, y * y, z * z, x * y, x * z, y * z)]
    )
    xx, yy, zz, xy, xz, yz = moments / (moments[:3].sum(0) + 1e-12)
    xx = xx + _COVARIANCE_RIDGE
    yy = yy + _COVARIANCE_RIDGE
    zz = zz + _COVARIANCE_RIDGE

    # The adjugate of the covariance weights each principal axis by the variances of the other two.
    a_xx = yy * zz - yz * yz
    a_yy = xx * zz - xz * xz
    a_zz = xx * yy - xy * xy
    a_xy = xz * yz - xy * zz
    a_xz = xy * yz - xz * yy
    a_yz = xy * xz - xx * yz
    adjugate = torch.stack([a_xx, a_xy, a_xz, a_xy, a_yy, a_yz, a_xz, a_yz, a_zz], 1)
    return adjugate / (a_xx + a_yy + a_zz)[:, None]


class LocalFeatures(NamedTuple):
    """The surface near Q queries, in each of R mirror images of a scan.

    Attributes:
        features: ``(B, Q, LOCAL_FEATURE_COUNT * R)``.
        plane_offsets: Vectors to the nearest tangent plane of each mirror image, which decay with
            distance, ``(B, Q, R, 3)``.
    """

    features: Tensor
    plane_offsets: Tensor


class SurfaceSamples(NamedTuple):
    """A farthest point sample of a scan, so any prefix is evenly spread too.

    A projector represents a point's normal n without a sign. It is n nᵀ on a plane, half the
    projection onto the cross-section on a rod, and a third of the identity in an isotropic cluster.

    Attributes:
        points: ``(B, S, 3)``.
        projectors: Flattened 3 x 3 matrices, ``(B, 9, S)``.
    """

    points: Tensor
    projectors: Tensor

    @staticmethod
    def from_scan(scan: Tensor, point_count: int) -> "SurfaceSamples":
        """Sample a scan and estimate its normals.

        Args:
            scan: ``(B, N, 3)``.
            point_count: The sample size S.

        Returns:
            The samples.
        """
        points = ops.gather(scan, ops.farthest_point_sample(scan, point_count))
        return SurfaceSamples(points, _estimate_projectors(points))

    def take_first(self, point_count: int) -> "SurfaceSamples":
        """Subsample each cloud evenly, by taking a prefix.

        Args:
            point_count: The maximum number of points to keep.

        Returns:
            The first ``point_count`` samples of each cloud.
        """
        return SurfaceSamples(self.points[:, :point_count], self.projectors[..., :point_count])

    def repeat_interleave(self, repeats: int) -> "SurfaceSamples":
        """Repeat each cloud along the batch dimension.

        Args:
            repeats: The number of consecutive copies of each cloud.

        Returns:
            A batch of ``B * repeats`` clouds.
        """
        return SurfaceSamples(
            self.points.repeat_interleave(repeats, 0), self.projectors.repeat_interleave(repeats, 0)
        )

    def apply_rotation(self, rotation: Tensor) -> "SurfaceSamples":
        """Rotate the points and their projectors.

        Args:
            rotation: ``(B, 3, 3)``, applied as ``points @ rotation``.

        Returns:
            The rotated samples.
        """
        kronecker = (rotation[:, :, None, :, None] * rotation[:, None, :, None, :]).view(-1, 9, 9)
        return SurfaceSamples(self.points @ rotation, kronecker.mT @ self.projectors)

    def transform_to(self, frame: Similarity[Tensor]) -> "SurfaceSamples":
        """Express the samples in another frame.

        Args:
            frame: One frame for each cloud.

        Returns:
            The samples in ``frame``.
        """
        return self.apply_rotation(frame.rotation)._replace(points=frame.enter(self.points))

    def compute_point_features(self) -> Tensor:
        """Concatenate each point's position and projector, scaled to about unit size.

        Returns:
            ``(B, S, POINT_FEATURE_COUNT)``.
        """
        return torch.cat([4 * self.points, 2 * _get_upper_triangle(self.projectors).mT], -1)

    def compute_local_features(self, queries: Tensor, mirror_signs: Tensor) -> LocalFeatures:
        """Describe the nearest sample to each query, in each mirror image of the scan.

        Args:
            queries: ``(B, Q, 3)``. They receive no gradient.
            mirror_signs: The sign of each axis in each mirror image, ``(R, 3)``.

        Returns:
            The features of the queries.
        """
        batch_size, query_count, _ = queries.shape
        signs = mirror_signs.T[..., None]  # (3, R, 1)
        # Mirroring the queries instead of the scan lets one search serve all images.
        mirrored = (queries.detach().mT[:, :, None] * signs).flatten(2)  # (B, 3, R * Q)
        distances, indices = ops.nearest(mirrored.mT, self.points)
        samples = torch.cat([self.points.mT, self.projectors], 1)
        nearest = samples.gather(2, indices[:, None].expand(-1, samples.shape[1], -1))
        point_offsets = nearest[:, :3] - mirrored
        projectors = nearest[:, 3:]
        plane_offsets = (projectors.unflatten(1, (3, 3)) * point_offsets[:, None]).sum(2)
        proximity = _POINT_OFFSET_SCALE / (_POINT_OFFSET_SCALE + distances[:, None])
        channels = [
            point_offsets * (proximity / _POINT_OFFSET_SCALE),
            plane_offsets / (plane_offsets.abs() + _PLANE_OFFSET_SCALE),
            _get_upper_triangle(projectors) * proximity,
            2 * proximity,
        ]
        features = torch.cat(channels, 1).view(batch_size, -1, query_count)
        unmirrored = (plane_offsets * proximity).unflatten(2, (len(mirror_signs), -1)) * signs
        return LocalFeatures(features.mT, unmirrored.permute(0, 3, 2, 1))
