"""The decision thresholds of scene segmentation and completion.

Each comment starts with the unit:

- ``radii``: scene radii, the median distance of the scene's points from their center.
- ``voxels``: side lengths of a surfel. ``surfels`` and ``points`` are counts.
- ``tolerances``: multiples of the distance that the local sensor noise explains.
- ``diameters``: bounding box diagonals of a segment.
- ``lidar heights``: multiples of an outdoor lidar's height above the road, about 1.7 m on a car.
- ``width``: the length of a boundary or a cut, divided by the square root of a segment's area.
- ``ratio``: the surfel count of a segment, divided by that of its merge target.
- ``fraction``, ``factor``, ``cosine``, ``quantile``, ``score``: dimensionless.

No threshold is in meters, so the units of a scan do not matter.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SceneThresholds:
    """The shared tolerances, and then the thresholds of each module."""

    # Distances
    plane_inlier_distance: float = 2  # tolerances within which a point lies on a plane
    plane_separation: float = 3  # tolerances beyond which a point is clearly off a plane
    wall_separation: float = 3.5  # wall thicknesses beyond which a point is clearly off a wall
    contact_margin: float = 2  # voxels within which two surfaces or heights coincide
    min_gap: float = 3  # voxels beyond which two surfaces are apart
    search_radius: float = 0.4  # diameters between the parts of an object
    wide_search_radius: float = 1.5  # the same, for a clear or a labeled object
    fragment_max_gap: float = 0.3  # diameters across which a minor segment merges unconditionally
    rim_width: float = 0.04  # fraction of a tabletop's or a bin's size

    # Directions
    parallel_min_cosine: float = 0.95  # cosine
    similar_min_cosine: float = 0.8  # cosine, also between a support's normal and a given up axis
    perpendicular_max_cosine: float = 0.2  # cosine

    # Parts of a set of points
    negligible_fraction: float = 0.04  # fraction
    substantial_fraction: float = 0.1  # fraction
    majority_fraction: float = 0.7  # fraction that must pass a test, for the set to pass it
    near_total_fraction: float = 0.9  # fraction
    extent_quantiles: tuple[float, float] = (0.04, 0.96)  # quantiles that exclude outliers
    core_quantiles: tuple[float, float] = (0.1, 0.9)  # quantiles that also exclude fringes

    # Shapes and sizes of segments
    thin_max_aspect: float = 0.2  # fraction: smaller over larger dimension of a sheet or a leg
    narrow_max_aspect: float = 0.4  # the same, of a panel or a backrest
    minor_max_ratio: float = 0.25  # ratio up to which a segment may be a part of its target
    negligible_max_ratio: float = 0.15  # ratio up to which it is no object of its own
    top_face_min_fraction: float = 0.15  # fraction of the surfels on a face that carries objects
    narrow_contact_max_width: float = 0.3  # width; less is a segment behind its target
    broad_contact_min_width: float = 0.6  # width; more is a segment that is joined to its target

    # context: the sensor and the foreground
    camera_min_elevation: float = 0.27  # sine of the angle above the support; a lidar's is less
    full_view_min_pixel_fraction: float = 0.35  # fraction of a depth image's pixels with a point
    full_view_min_solid_angle: float = 0.45  # steradians, for a frame without intrinsics
    support_outline_margin: float = 0.05  # radii by which a support's outline is expanded
    foreground_min_height: float = 0.8  # tolerances above the support

    # camera_up
    camera_up_min_cosine: float = 0.5  # cosine between the up direction and a given or upright axis
    camera_tilt_sigma: float = 0.3  # sine of the roll, or of the pitch beyond 0 to 90 degrees
    top_view_relief_sigma: float = 0.12  # fraction: the scene's mean height over the camera's
    camera_min_prior: float = 0.12  # score of any pose, such as a camera on its side
    alignment_exponent: int = 8  # exponent of the cosine between a normal and the up direction
    corner_weight: float = 0.3  # factor of the vertical surface, relative to the horizontal one

    # plane_sample
    plane_noise_factor: float = 2.5  # factor from the local standard deviation to a tolerance
    plane_tolerance_range: tuple[float, float] = (0.012, 0.048)  # radii
    large_plane_min_fraction: float = 0.15  # fraction of points; a viewpoint on it is a placeholder
    horizontal_min_cosine: float = 0.97  # cosine between a plane's normal and the up axis
    below_min_depth: float = 0.06  # radii, for a point to count as below a plane
    load_min_relative_height: float = 1.5  # tolerances, for a point to belong to a carried object
    load_min_height: float = 0.1  # radii, for a point to add to that object's size
    load_max_edge_length: float = 0.8  # fraction of the neighborhood radius, within one object
    load_min_fraction: float = 0.001  # fraction of points, for an object to count

    # supports
    support_candidate_count: int = 7  # planes, the largest ones
    uncommon_up_prior: float = 0.4  # score of a direction other than +y or +z
    inverted_support_min_fraction: float = 0.3  # fraction of points, for -y or -z
    support_max_below_ratio: float = 0.5  # points below for each point on it, without a viewpoint
    support_below_penalty: float = 3  # factor of that number in the divisor of the load score
    support_base_load: float = 0.05  # score of a plane that carries nothing
    frame_base_load: float = 0.15  # the same in a depth frame, whose small objects carry no score
    road_max_slope: float = 0.07  # gradient relative to the plane, in a lidar scan
    floor_max_slope: float = 0.02  # gradient relative to the plane, in other scenes
    ground_min_cell_size: float = 0.1  # radii, of the height field's grid
    ground_relative_cell_size: float = 0.7  # fraction of the neighborhood radius, if that is more
    extra_support_min_ratio: float = 0.6  # fraction of the main support's inliers, for a table
    extra_support_min_load: float = 0.15  # score
    lower_floor_min_fraction: float = 0.015  # fraction of points, for a floor below all supports

    # walls
    ceiling_min_floor_coverage: float = 0.4  # fraction of the floor points below its outline
    wall_thickness: float = 1.6  # tolerances on each side of the plane
    wall_min_fraction: float = 0.004  # fraction of points
    wall_gap_neighborhoods: float = 2  # neighborhood radii of a gap that separates two walls
    wall_gap_width: float = 0.04  # fraction of the floor's width, if that is more
    outer_wall_min_length: float = 0.5  # fraction of the floor's width
    street_wall_min_length: float = 4  # lidar heights; no object has so long a plane
    room_min_height: float = 0.5  # radii from the floor to a ceiling, or to the top of a partition
    partition_min_length: float = 0.15  # fraction of the floor's width

    # segmentation: voxels
    target_surfel_count: int = 12_000  # surfels
    voxel_min_points: int = 2  # points in a voxel
    frame_target_voxel_count: int = 20_000  # voxels in an entire depth frame
    frame_voxel_points_range: tuple[float, float] = (3, 8)  # points in a voxel of a depth frame
    voxel_max_noise_factor: float = 3  # factor by which noise may enlarge the voxels
    mount_radius: float = 0.15  # radii around a scanner that do not affect the voxel size
    lidar_min_voxel_size: float = 0.06  # lidar heights
    voxel_max_height_fraction: float = 0.2  # fraction of the objects' height; also limits a curb
    sensor_max_edge_length: float = 2.2  # voxels up to the median range; proportional beyond it
    flying_pixel_max_cosine: float = 0.17  # cosine between a normal and the line of sight
    assignment_max_horizontal_distance: float = 1.3  # voxels from a leftover voxel to a segment
    assignment_max_vertical_distance: float = 4  # voxels

    # segmentation: what an object rests on
    curb_height: float = 0.015  # radii; a lower voxel connects no objects
    suspended_min_height: float = 0.6  # diameters, for an object in a depth frame
    occluded_base_max_height: float = 2.5  # diameters; higher, it is suspended even if occluded
    missing_legs_max_height: float = 1.2  # factor of the width, for legs that a scan missed
    missing_base_max_height: float = 0.55  # fraction of the top's height, for a missed base

    # segments
    unsupported_min_fraction: float = 0.5  # fraction of the columns below a segment with free space

    # grouping: sizes and cuts
    component_min_surfels: int = 6  # surfels; a smaller component is dropped
    sliver_max_surfels: int = 20  # surfels; a smaller segment is a sliver along an edge
    object_min_surfels: int = 40  # surfels; a smaller segment shows no shape of its own
    small_part_max_surfels: int = 160  # surfels; a smaller segment may be a leg or a handle
    bottleneck_max_width: float = 0.42  # width of a cut between two objects
    thin_link_max_width: float = 0.06  # width of such a cut in a scene without a support

    # grouping: fragments
    fragment_falloff: float = 0.4  # diameters outside the footprint at which proximity is 0
    fragment_max_proximity: float = 1.1  # score inside the footprint; it is 1 on its edge
    fragment_contact_bonus: float = 0.15  # score for touching the target
    part_min_score: float = 0.6  # score that merges a hanging or a small segment
    fragment_min_score: float = 1.05  # score that merges a segment that could stand alone
    standing_max_bottom: float = 0.25  # fraction of the top's height; a higher segment is hanging
    halves_min_score: float = 0.4  # score
    halves_max_aspect: float = 1.35  # factor from their joint footprint's width to its length
    panel_max_width: float = 0.7  # fraction of the top's height

    # grouping: lidar scans
    vehicle_max_length: float = 3  # lidar heights
    vehicle_max_width: float = 1.25  # lidar heights
    vehicle_max_height: float = 1.5  # lidar heights
    vehicle_min_part_length: float = 0.6  # lidar heights, of the longer of two parts
    vehicle_max_gap: float = 0.8  # lidar heights between two parts

    # depth_grouping: smooth boundaries
    sliver_convexity_gain: float = 3  # factor of the convexity in the exponent of a sliver's score
    smooth_max_step: float = 0.15  # sine of the angle between the edges and the surface
    crease_surfel_range: tuple[float, float] = (80, 240)  # surfels, to interpolate the next field
    crease_convexity_range: tuple[float, float] = (-0.28, -0.1)  # radians; less is a crease
    flush_min_convexity: float = -0.2  # radians
    low_part_max_height: float = 5  # voxels; lower segments merge across any crease

    # depth_grouping: faces that an occluder or a hole interrupts
    face_flatness: float = 0.015  # diameters by which a face may deviate from a plane
    coplanar_min_fraction: float = 0.3  # fraction of each segment in the plane

    # depth_grouping: mugs and bowls
    cavity_min_curvature: float = 0.2  # fraction: smaller over larger singular value of the fit
    container_max_radius: float = 1.3  # cavity radii
    container_radius_margin: float = 0.2  # cavity radii added to contact_margin
    container_wall_min_radius: float = 0.6  # cavity radii, for the outer wall
    container_interior_min_cosine: float = -0.05  # mean cosine toward the axis; less is a content

    # depth_grouping: legs under a seat or a tabletop
    upper_part_min_height: float = 0.45  # fraction of the top's height

    # bins
    heap_min_objects: int = 4  # objects in a bin or in one mask; as many make any room a scene
    bin_wall_min_length: float = 0.4  # fraction of the longest wall, and of the bin's width
    bin_opening_half_size: float = 0.15  # fraction of the bin's size, around its center

    # rejection
    object_min_points: int = 24  # points
    sparse_object_min_surfels: int = 16  # surfels; replaces object_min_surfels outside depth frames
    object_min_density: float = 0.08  # surfels for each squared voxel of the diameter
    lidar_min_density: float = 0.04  # the same, in a lidar scan
    lidar_object_max_size: tuple[float, float, float] = (8, 3, 2.4)  # lidar heights
    cropped_min_border_length: float = 1.5  # width of the part that lies on the image border
    mount_max_size: float = 1.7  # factor of its height, or lidar heights from a lidar to its end
    flat_max_aspect: float = 0.1  # fraction: height above the support over length
    lidar_flat_max_height: float = 0.3  # lidar heights
    off_support_margin: float = 0.3  # fraction of the length, around the support's outline
    wall_strip_max_depth: float = 1.5  # wall thicknesses from the wall's plane
    pillar_min_aspect: float = 3  # factor from the length to the height
    fence_min_length: float = 1.5  # lidar heights, if it is higher than a vehicle
    foliage_min_roughness: float = 0.3  # fraction, as in Surfels.roughness
    hedge_min_roughness: float = 0.19  # the same, for a long segment in a lidar scan

    # annotations
    label_min_foreground: float = 0.4  # fraction of its points; less denotes a support or wall
    region_mask_max_foreground: float = 0.65  # fraction; a binary mask with less is a search region
    mask_margin: float = 0.1  # fraction of a mask's extent into which it may grow
    mask_min_fraction: float = 0.3  # fraction of a surfel's points that have the label
    unlabeled_min_fraction: float = 0.5  # fraction without a label, for a mask to grow there
    mask_growth_steps: int = 2  # graph edges
    strip_min_outgoing_edges: float = 0.3  # edges that leave the mask, for each of its surfels
    label_max_exposed_fraction: float = 0.2  # fraction of lines in free space, for an occluded gap
    label_occluded_max_gap: float = 1  # diameters, in a depth frame
    annotated_voxel_size: float = 0.02  # diameters, for finding what an object rests on
    box_half_extent: float = 0.53  # fraction of a box's size from its center, with a margin
    box_road_max_offset: float = -0.3  # fraction of a tight box's height; above, no point is road

    # scene_detection: preconditions
    scene_min_points: int = 1250  # points without duplicates and padding
    small_scene_max_points: int = 2500  # points; a smaller scene needs walls, or a large floor
    unsupported_scene_min_points: int = 5000  # points, for a scene without a support
    dense_min_points: int = 20_000  # points; benchmark shapes have fewer

    # scene_detection: objects on a support. An area ratio is the floor's area over the objects'.
    surround_min_distance: float = 0.08  # fraction of its length, from the object to the floor
    surround_sector_count: int = 12  # angular sectors, of which over half must have such floor
    surround_min_points: int = 3  # points in a sector
    several_objects_min_count: int = 3  # surrounded objects
    body_margin: float = 0.2  # radii by which the outline is expanded to count points below it
    spacious_min_area_ratio: float = 9  # area ratio
    spacious_min_floor_fraction: float = 0.45  # fraction of points, if it resembles a deck
    deck_min_aspect: float = 3  # factor from the plane's width to its length
    scene_min_area_ratio: float = 1.3  # area ratio
    small_scene_min_area_ratio: float = 4  # area ratio, for a small scene without walls
    room_min_walls: int = 3  # walls that bound the floor
    room_min_floor_fraction: float = 0.25  # fraction of points, in a room with few objects

    # scene_detection: similar objects side by side, without a support
    peer_min_fraction: float = 0.08  # fraction of points in each object
    peers_max_base_spread: float = 0.25  # fraction of the smallest height
    peers_min_size_ratio: float = 0.62  # fraction: smallest over largest object, in each dimension

    # free_space
    surface_tolerance_range: tuple[float, float] = (0.01, 0.03)  # diameters; limits of the noise
    intrusion_min_depth: float = 2  # surface tolerances inside a neighbor's hull
    intrusion_distance_ratio: float = 1.5  # factor: distance to the neighbor over own distance
    lidar_max_extra_height: float = 0.3  # lidar heights above the highest measured point
    snap_min_height: float = 0.05  # surface tolerances; rounding must not cross the support
    snap_bottom_quantile: float = 0.002  # quantile of the heights that gives a shape's bottom
    snap_min_stretched_height: float = 0.03  # diameters


THRESHOLDS = SceneThresholds()
