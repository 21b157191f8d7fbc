"""The structure of a scene: its supports, its walls and its ceiling."""

from dataclasses import dataclass, field

import numpy as np

from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.geometry.planes import Plane
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.plane_sample import PlanarRegion, PlaneSample
from pointmend.inference.scene.supports import find_supports
from pointmend.inference.scene.thresholds import THRESHOLDS
from pointmend.inference.scene.walls import Wall, find_ceiling, find_walls


@dataclass
class SceneStructure:
    """The surfaces of a scene that are not objects, with z up.

    Attributes:
        supports: Floors, tabletops and roads. The first one carries the most objects.
        walls: The walls.
        ceiling: The ceiling, with its normal pointing down, if there is one.
    """

    supports: list[GroundSurface] = field(default_factory=list)
    walls: list[Wall] = field(default_factory=list)
    ceiling: Plane | None = None


def find_structure(
    sample: PlaneSample,
    points: np.ndarray,
    main_support: PlanarRegion,
    viewpoint: np.ndarray | None,
    lidar_height: float,
    camera_image: RangeImage | None,
) -> SceneStructure:
    """Find the supports, the walls and the ceiling of a scene with z up.

    Args:
        sample: The scene's dominant planes.
        points: A denser sample of the scene, ``(N, 3)``.
        main_support: The result of ``find_main_support``, with its normal along z.
        viewpoint: Position of the sensor, ``(3,)``, if known.
        lidar_height: Height of a lidar above the road, or 0 for other sensors.
        camera_image: The observation of a depth frame, which crops walls and tables anywhere.

    Returns:
        The structure, with at least one support.
    """
    max_slope = THRESHOLDS.road_max_slope if lidar_height else THRESHOLDS.floor_max_slope
    supports = find_supports(sample, points, main_support, max_slope, camera_image)
    if viewpoint is None:  # the dense base of an object may outnumber the floor around it
        main_support = sample.resample_by_area(main_support)
    ceiling = find_ceiling(sample, main_support, viewpoint)
    floor_points = sample.points[main_support.inliers]
    max_object_length = THRESHOLDS.street_wall_min_length * lidar_height if lidar_height else np.inf
    walls = find_walls(sample, supports[0], floor_points, max_object_length, ceiling, camera_image)
    return SceneStructure(supports, walls, ceiling)
