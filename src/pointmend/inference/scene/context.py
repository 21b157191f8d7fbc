"""The context that all stages of scene processing share: frame, sensor, structure, foreground."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointmend.errors import check_choice
from pointmend.geometry.frames import build_basis_from_z_axis
from pointmend.geometry.geodetic import LocalMetricFrame
from pointmend.geometry.normals import normalize_vectors
from pointmend.inference.preprocess.cleaning import clean
from pointmend.inference.scene.camera_up import estimate_camera_up
from pointmend.inference.scene.geometry.density import balance_density, limit_density
from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.geometry.planes import Plane
from pointmend.inference.scene.geometry.visibility import (
    RangeImage,
    fits_camera_view,
    is_seen_from_origin,
)
from pointmend.inference.scene.plane_sample import PlanarRegion, PlaneSample
from pointmend.inference.scene.structure import SceneStructure, find_structure
from pointmend.inference.scene.supports import find_main_support
from pointmend.inference.scene.thresholds import THRESHOLDS
from pointmend.inference.scene.walls import find_ceiling
from pointmend.structures import Camera, PointCloud, Similarity
from pointmend.structures.similarity import UPRIGHT_ROTATIONS

_SAMPLE_COUNT = 1 << 15
_CHUNK_SIZE = 1 << 15  # points that fit into the CPU cache
_MAX_COORDINATE = 1e3  # scene radii; points beyond are invalid


class _Sensor(NamedTuple):
    """What is known about the sensor, in the cloud's metric frame."""

    viewpoint: np.ndarray | None  # (3,)
    camera: Camera | None
    up: np.ndarray | None  # (3,)
    has_camera_view: bool  # its field of view is no wider than a camera's
    is_handheld: bool  # the axes are those of a camera, which may be held at any angle


def _infer_sensor(
    cloud: PointCloud,
    projection: LocalMetricFrame | None,
    sample: np.ndarray,
    up: str | None,
    is_on_large_plane: Callable[[np.ndarray], bool],
) -> _Sensor:
    """Take the cloud's metadata where ``sample``, ``(N, 3)``, confirms it, and infer the rest."""
    camera = cloud.camera
    up_axis = up or cloud.up or ("z" if cloud.degrees else None)
    viewpoint = None if cloud.viewpoint is None else np.array(cloud.viewpoint, float)
    if camera is not None and (
        np.any(viewpoint) or not camera.sees(sample).mean() > THRESHOLDS.majority_fraction
    ):
        camera = None  # the points were transformed after their capture
        if not np.any(viewpoint):
            viewpoint = None
            up_axis = up or (None if cloud.up == "-y" else cloud.up)
    if viewpoint is not None:
        if projection:
            viewpoint = projection.enter(viewpoint[None])[0]
        if not np.isfinite(viewpoint).all() or (camera is None and is_on_large_plane(viewpoint)):
            viewpoint = None  # a placeholder, such as a corner of the floor
    is_at_origin = viewpoint is None and projection is None and is_seen_from_origin(sample)
    if is_at_origin:
        viewpoint = np.zeros(3)
    has_camera_view = viewpoint is not None and fits_camera_view(sample[::8] - viewpoint)
    up_axis = up_axis or ("-y" if is_at_origin and has_camera_view else None)
    check_choice("up", up_axis or "y", UPRIGHT_ROTATIONS)
    up_direction = UPRIGHT_ROTATIONS[up_axis][1] if up_axis else None
    is_handheld = has_camera_view and (up_axis in (None, "-y") or camera is not None)
    return _Sensor(viewpoint, camera, up_direction, has_camera_view, is_handheld)


def _normalize_sample(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return ``points``, ``(N, 3)``, in scene radii, with their center and that radius."""
    center = np.median(points, axis=0)
    radius = float(np.median(np.linalg.norm(points - center, axis=1)))
    points = ((points - center) / radius).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    return points.astype(np.float32), center, radius


class SceneContext:
    """A scene in its normalized frame, with its sensor and its structural planes.

    In the scene frame, z is up and half of the points lie within distance 1 of the origin, so the
    cloud's units do not matter. Everything but ``cloud`` and ``up`` is in that frame. Properties
    that visit every point are computed on first use.

    Args:
        cloud: The scene, with N points.
        up: The axis that the support roughly faces. None and ``"auto"`` take the cloud's own, or
            else allow any direction.
        detect_support: False treats the scene as having no support.

    Attributes:
        projection: The map from degrees to meters, for a cloud in degrees.
        keep_mask: ``(N,)``, false for non-finite points and for padding.
        frame: The transform from the cloud's metric coordinates into the scene frame.
        plane_sample: A sample of the points, with the dominant planes.
        main_support: The plane that the scene stands on, if there is one.
        viewpoint: Position of the sensor, ``(3,)``, if known.
        has_up_prior: Whether the user, the file or the viewpoint indicates which side is up.
        is_depth_frame: Whether the scene is one image from a depth camera.
        lidar_height: Height of an outdoor lidar above the road, which serves as the reference for
            object sizes. 0 for other sensors.
    """

    def __init__(
        self, cloud: PointCloud, up: str | None = None, detect_support: bool = True
    ) -> None:
        self.cloud = cloud
        self._requested_up = None if up == "auto" else up
        self.projection = (
            LocalMetricFrame.from_points(cloud.points, cloud.unit) if cloud.degrees else None
        )
        metric_points = self.projection.enter(cloud.points) if self.projection else cloud.points
        cleaned = clean(metric_points, _SAMPLE_COUNT, 0)
        self.keep_mask = cleaned.kept

        rng = np.random.default_rng(0)
        sample_indices = cleaned.sample
        usable_mask = cloud.usable_mask
        if usable_mask is not None and usable_mask[sample_indices].any():
            sample_indices = sample_indices[usable_mask[sample_indices]]
        metric_sample = rng.permutation(metric_points[sample_indices].astype(float))
        thinned_sample = limit_density(metric_sample)
        sample, center, radius = _normalize_sample(thinned_sample)
        self.plane_sample = PlaneSample(sample)

        def is_on_large_plane(point: np.ndarray) -> bool:
            return self.plane_sample.is_on_large_plane((point - center) / radius)

        sensor = _infer_sensor(
            cloud, self.projection, metric_sample, self._requested_up, is_on_large_plane
        )
        if sensor.viewpoint is None:  # otherwise the sparse surfaces are merely distant
            is_kept = balance_density(sample)
            if not is_kept.all():
                sample, center, radius = _normalize_sample(thinned_sample[is_kept])
                self.plane_sample = PlaneSample(sample)
        self._camera = sensor.camera
        self.has_up_prior = sensor.up is not None or sensor.viewpoint is not None
        viewpoint = None if sensor.viewpoint is None else (sensor.viewpoint - center) / radius
        up_hint = sensor.up
        is_estimated = False
        if sensor.is_handheld and viewpoint is not None and sensor.up is not None:
            up_hint = estimate_camera_up(
                self.plane_sample, viewpoint, sensor.up, self._requested_up is not None
            )
            is_estimated = True
        support = None
        if detect_support:
            support = find_main_support(self.plane_sample, viewpoint, up_hint, is_estimated)

        rotation = build_basis_from_z_axis(_select_up_direction(support, up_hint, sample))
        self.frame: Similarity[np.ndarray] = Similarity(rotation, center @ rotation, radius)
        self.viewpoint = None if viewpoint is None else viewpoint @ rotation
        self._sample = sample @ rotation.astype(np.float32)
        self.plane_sample.apply_rotation(rotation)
        self.main_support = None
        if support is not None:
            horizontal_plane = Plane(np.eye(3)[2], support.plane.offset)
            self.main_support = PlanarRegion(horizontal_plane, support.inliers)
        self.is_depth_frame, self.lidar_height = self._classify_sensor(sensor)

    def _classify_sensor(self, sensor: _Sensor) -> tuple[bool, float]:
        """Return the values of ``is_depth_frame`` and ``lidar_height``."""
        support = self.main_support
        if support is None or self.viewpoint is None:
            return sensor.has_camera_view, 0.0
        to_sensor = normalize_vectors(self.viewpoint - self.plane_sample.points[support.inliers])
        looks_down = np.median(to_sensor[:, 2]) > THRESHOLDS.camera_min_elevation
        if sensor.has_camera_view and (sensor.is_handheld or looks_down):
            return True, 0.0
        if find_ceiling(self.plane_sample, support, self.viewpoint) is not None:
            return False, 0.0
        return False, float(support.plane.compute_heights(self.viewpoint))

    def to_scene_frame(self, points: np.ndarray) -> np.ndarray:
        """Transform points from the cloud's coordinates into the scene frame.

        Args:
            points: ``(N, 3)``.

        Returns:
            ``(N, 3)``.
        """
        return self.frame.enter(self.projection.enter(points) if self.projection else points)

    def to_cloud_frame(self, points: np.ndarray) -> np.ndarray:
        """Transform points from the scene frame into the cloud's coordinates.

        Args:
            points: ``(N, 3)``.

        Returns:
            ``(N, 3)``.
        """
        points = self.frame.leave(points)
        return self.projection.leave(points) if self.projection else points

    def rebuild_without_support(self) -> "SceneContext":
        """Return a new context for a scene whose main support proved to be part of an object."""
        return SceneContext(self.cloud, self._requested_up, detect_support=False)

    @property
    def up(self) -> np.ndarray:
        """The up direction in the cloud's frame, ``(3,)``."""
        return self.frame.rotation[:, 2]

    @cached_property
    def structure(self) -> SceneStructure:
        """The supports, the walls and the ceiling."""
        if self.main_support is None:
            return SceneStructure()
        return find_structure(
            self.plane_sample,
            self._sample,
            self.main_support,
            self.viewpoint,
            self.lidar_height,
            self.camera_image,
        )

    @cached_property
    def points(self) -> np.ndarray:
        """All points, ``(N, 3)`` float32. Invalid ones are moved far below the scene."""
        points = np.empty(self.cloud.points.shape, np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, len(points), _CHUNK_SIZE):
                chunk = slice(start, start + _CHUNK_SIZE)
                transformed = self.to_scene_frame(self.cloud.points[chunk])
                points[chunk] = transformed
                # The negated comparisons also catch NaN.
                if not np.abs(transformed).max() < _MAX_COORDINATE:
                    is_invalid = ~(np.abs(transformed) < _MAX_COORDINATE).all(1)
                    points[chunk][is_invalid] = -_MAX_COORDINATE
        points[~self.keep_mask] = -_MAX_COORDINATE
        usable_mask = self.cloud.usable_mask
        if usable_mask is not None:
            points[~usable_mask] = -_MAX_COORDINATE
        return points

    @cached_property
    def valid_mask(self) -> np.ndarray:
        """``keep_mask`` without the points that are withheld or implausibly far away, ``(N,)``."""
        return self.points[:, 2] > -_MAX_COORDINATE

    @cached_property
    def range_image(self) -> RangeImage | None:
        """The sensor's observation, or None without a viewpoint."""
        if self.viewpoint is None:
            return None
        is_observed = self.valid_mask
        is_measured = self.cloud.attributes.get("measured")
        if is_measured is not None and (is_observed & is_measured).any():
            is_observed = is_observed & is_measured
        points = self.points if is_observed.all() else self.points[is_observed]
        if self._camera is not None:
            return RangeImage.from_camera(points, self._camera, self.frame)
        return RangeImage.from_scan(points, self.viewpoint)

    @property
    def camera_image(self) -> RangeImage | None:
        """``range_image`` for a depth frame, and None for any other scene."""
        return self.range_image if self.is_depth_frame else None

    @cached_property
    def fills_image(self) -> bool:
        """Whether the scene is an uncropped depth frame, as opposed to objects cut out of one."""
        if self.camera_image is None:
            return False
        if self._camera is None:
            return self.camera_image.compute_solid_angle() > THRESHOLDS.full_view_min_solid_angle
        pixel_fraction, span = self.camera_image.measure_coverage()
        return (
            pixel_fraction > THRESHOLDS.full_view_min_pixel_fraction
            and span > THRESHOLDS.near_total_fraction
        )

    def _assign_supports(self, points: np.ndarray) -> np.ndarray:
        """Index the highest support whose outline contains each point, or else the lowest."""
        supports = self.structure.supports
        lowest, *higher = sorted(range(len(supports)), key=lambda i: supports[i].plane.offset)
        support_indices = np.full(len(points), lowest)
        for index in higher:
            is_inside = supports[index].is_within_outline(points, THRESHOLDS.support_outline_margin)
            support_indices[is_inside] = index
        return support_indices

    def find_support(self, points: np.ndarray) -> GroundSurface | None:
        """Find the support under an object.

        Args:
            points: The object, ``(M, 3)``.

        Returns:
            The support of most of the points, or None if the scene has none.
        """
        if not self.structure.supports:
            return None
        return self.structure.supports[np.bincount(self._assign_supports(points)).argmax()]

    def compute_heights(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the height of each point above its support.

        Args:
            points: ``(M, 3)``.

        Returns:
            The heights, ``(M,)``, infinite if the scene has no support, and the largest height
            that noise explains at each point, ``(M,)``.
        """
        supports = self.structure.supports
        if not supports:
            return np.full(len(points), np.inf), np.zeros(len(points))
        if len(supports) == 1:
            return supports[0].compute_heights(points), supports[0].get_tolerances(points)
        heights = np.empty(len(points))
        tolerances = np.empty(len(points))
        support_indices = self._assign_supports(points)
        for index, support in enumerate(supports):
            mask = support_indices == index
            selected = points.compress(mask, 0)
            heights[mask] = support.compute_heights(selected)
            tolerances[mask] = support.get_tolerances(selected)
        return heights, tolerances

    @cached_property
    def relative_heights(self) -> np.ndarray:
        """Each point's height above its support, divided by the noise tolerance, ``(N,)``."""
        relative_heights = np.empty(len(self.points), np.float32)
        for start in range(0, len(self.points), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            heights, tolerances = self.compute_heights(self.points[chunk])
            relative_heights[chunk] = heights / tolerances.clip(1e-6)
        relative_heights[~self.valid_mask] = -np.inf
        return relative_heights

    @cached_property
    def points_below_support(self) -> np.ndarray:
        """The valid points that lie clearly below their support, ``(M, 3)``."""
        return self.points[(self.relative_heights < -THRESHOLDS.plane_separation) & self.valid_mask]

    @cached_property
    def foreground_indices(self) -> np.ndarray:
        """The indices of the points that belong to no support, wall or ceiling."""
        indices = np.flatnonzero(self.relative_heights > THRESHOLDS.foreground_min_height)
        points = self.points.take(indices, 0)
        is_foreground = np.ones(len(indices), bool)
        for wall in self.structure.walls:
            is_foreground &= ~wall.contains_points(points)
        if self.structure.ceiling is not None:
            is_foreground &= self.structure.ceiling.compute_heights(points) > 0
        return indices[is_foreground]


def _select_up_direction(
    support: PlanarRegion | None, up_hint: np.ndarray | None, sample: np.ndarray
) -> np.ndarray:
    """Return the best available estimate of the up direction, ``(3,)``."""
    if support is not None:
        return support.plane.normal
    if up_hint is not None:
        return up_hint
    # A scene is wider than it is high, so take the shorter of the y and z axes.
    return np.eye(3)[1 + np.ptp(sample[:, 1:], axis=0).argmin()]
