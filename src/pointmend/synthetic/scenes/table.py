"""A depth frame of kitchen items on a table, in meters."""

import numpy as np
from scipy import ndimage

from pointmend.geometry.scanner import DepthCamera
from pointmend.structures import Camera, Mesh, PointCloud
from pointmend.structures.mesh import join_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.scenes.placement import place_next_to, place_on_ground
from pointmend.synthetic.scenes.scene import Scene
from pointmend.synthetic.sensors.depth_frames import add_depth_artifacts, invert_depth
from pointmend.synthetic.shapes.objects import generate_blob
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_revolution,
    make_rounded_box,
    make_tube,
    sample_bezier,
)

_ITEM_TYPES = ["box"] * 5 + ["can"] * 3 + ["bottle", "mug", "bowl", "fruit", "tool", "toy"]
_SIDE_COUNT = 32
_STACKED_SCALE = 0.8
_CONTACT_GAP = 0.001
_BACKGROUND_COLOR = (205, 185, 155)
_MILLIMETERS_PER_METER = 1000


def table_scene(
    seed: int | str, objects: int = 6, width: int = 640, touching: float = 0.5, stacked: float = 0.4
) -> Scene:
    """Generate a depth frame of boxes, cans, bottles, mugs, bowls and fruit on a table.

    Args:
        seed: The same arguments always give the same scene.
        objects: Number of objects.
        width: Image width in pixels. The height is three quarters of that.
        touching: Probability that an object touches another.
        stacked: Probability that an object stands on another, if a flat one is available.

    Returns:
        The scene in the camera's frame, with its depth image and a color for each point.
    """
    rng = RandomSampler(f"table/{seed}")
    array_rng = np.random.default_rng(rng.getrandbits(32))
    meshes = _arrange_items(rng, objects, touching, stacked)
    vertices = join_meshes(meshes).vertices
    lower = vertices.min(0)
    upper = vertices.max(0)
    center_x, _, center_z = (lower + upper) / 2
    meshes = [mesh.moved(-center_x, 0, -center_z) for mesh in meshes]
    radius = max(float(np.linalg.norm(upper - lower)) / 2, 0.2)

    height = width * 3 // 4
    distance = radius + rng.uniform(0.5, 0.75)
    focal = rng.uniform(0.82, 1.1) * width
    renderer = DepthCamera(width, height, focal, distance)
    pitch = build_rotation_matrix("x", -rng.uniform(0.5, 1.15))
    pose = pitch @ build_rotation_matrix("z", rng.uniform(-0.15, 0.15))
    surroundings = _make_surroundings(rng, radius)
    return render_frame(surroundings, meshes, renderer, pose, rng, array_rng)


def render_frame(
    surroundings: Mesh,
    meshes: list[Mesh],
    renderer: DepthCamera,
    pose: np.ndarray,
    rng: RandomSampler,
    array_rng: np.random.Generator,
) -> Scene:
    """Render a noisy depth frame of objects around the origin, with y up.

    Args:
        surroundings: Everything that is no object.
        meshes: The objects.
        renderer: The camera, which looks at the origin.
        pose: Its rotation, ``(3, 3)``.
        rng: The source of the noise levels.
        array_rng: The source of the noise and the colors.

    Returns:
        The scene in the camera's frame.
    """
    width = renderer.width
    height = renderer.height
    focal = renderer.focal
    distance = renderer.distance
    inverse_depth = renderer.render_inverse_depth(surroundings, pose)
    label_image = np.zeros((height, width), int)
    for label, mesh in enumerate(meshes, 1):
        layer = renderer.render_inverse_depth(mesh, pose)
        label_image[layer > inverse_depth] = label
        inverse_depth = np.maximum(inverse_depth, layer)

    # The renderer's first row is the lowest, and an image's is the highest.
    depth = _add_sensor_noise(invert_depth(inverse_depth)[::-1], renderer, rng, array_rng)
    depth_image = np.rint(_MILLIMETERS_PER_METER * depth).astype(np.uint16)
    labels = label_image[::-1][depth_image > 0]
    camera = Camera(focal, focal, width / 2, height / 2 - 1, width, height, _MILLIMETERS_PER_METER)
    points = camera.unproject(depth_image / _MILLIMETERS_PER_METER)
    object_colors = array_rng.integers(30, 230, (len(meshes), 3))
    palette = np.r_[[_BACKGROUND_COLOR], object_colors].astype(np.uint8)
    attributes = {"color": palette[labels]}
    cloud = PointCloud(points, attributes, up="-y", viewpoint=np.zeros(3), camera=camera)
    to_camera = pose * (1, -1, -1)
    meshes = [Mesh(mesh.vertices @ to_camera + (0, 0, distance), mesh.faces) for mesh in meshes]
    return Scene(cloud, labels, meshes, to_camera[1], depth_image)


def _make_surroundings(rng: RandomSampler, radius: float) -> Mesh:
    """Make a tabletop at y = 0 that exceeds ``radius``, and sometimes a floor and a wall."""
    x = radius + rng.uniform(0.1, 0.5)
    z = radius + rng.uniform(0.05, 0.2)
    parts = [make_box((-x, x), (-0.03, 0), (-z - rng.uniform(0, 0.3), z))]
    if rng.sample_bernoulli(0.5):
        parts.append(make_box((-4, 4), (-0.76, -0.75), (-2.5, 0.3)))
    if rng.sample_bernoulli(0.4):
        parts.append(make_box((-2, 2), (-0.75, 0.3), (-z - 0.33, -z - 0.3)))
    return join_meshes(parts)


def _add_sensor_noise(
    depth: np.ndarray, renderer: DepthCamera, rng: RandomSampler, array_rng: np.random.Generator
) -> np.ndarray:
    """Add artifacts to ``depth``, ``(H, W)``, and noise at three scales that grows with depth."""
    unit_length = 100 * renderer.distance / renderer.focal  # the artifacts assume 100 pixels
    depth = add_depth_artifacts(depth / unit_length, 0.01, array_rng) * unit_length
    depth += depth**2 * rng.uniform(0.0003, 0.0008) * array_rng.standard_normal(depth.shape)
    white_noise = array_rng.standard_normal(depth.shape, np.float32)
    ripple = ndimage.gaussian_filter(white_noise, renderer.width / 250)
    depth += depth**2 * rng.uniform(0.0003, 0.0018) * ripple / ripple.std()
    zoom = (renderer.height / 3, renderer.width / 4)
    warp = ndimage.zoom(array_rng.standard_normal((3, 4)), zoom, order=2)
    return depth + 0.001 * warp * depth**2


def _arrange_items(
    rng: RandomSampler, count: int, touch_probability: float, stack_probability: float
) -> list[Mesh]:
    """Place ``count`` items next to or on top of each other, around the origin."""
    meshes: list[Mesh] = []
    free_bases: list[Mesh] = []
    for _ in range(count):
        item_type = rng.choice(_ITEM_TYPES)
        mesh = make_item(rng, item_type).turned("y", rng.uniform(0, 2 * np.pi))
        if free_bases and rng.sample_bernoulli(stack_probability):
            base = free_bases.pop().vertices
            x, _, z = base.mean(0) + 0.1 * np.ptp(base, axis=0) * rng.uniform(-1, 1)
            meshes.append(mesh.scaled(_STACKED_SCALE).moved(x, base[:, 1].max(), z))
            continue
        gap = _CONTACT_GAP if rng.sample_bernoulli(touch_probability) else rng.uniform(0.02, 0.08)
        mesh = place_next_to(rng, mesh, meshes, gap)
        meshes.append(mesh)
        depth, height, width = np.ptp(mesh.vertices, axis=0)
        if item_type in ("box", "can") and height < min(depth, width):
            free_bases.append(mesh)
    return meshes


def make_item(rng: RandomSampler, item_type: str) -> Mesh:
    """Make a kitchen item of random size.

    Args:
        rng: The source of its dimensions.
        item_type: box, can, bottle, mug, bowl, fruit, tool or toy.

    Returns:
        The item, standing at the origin with y up.
    """
    radius = rng.uniform(0.03, 0.055)
    height = rng.uniform(0.07, 0.2)
    if item_type == "box":
        half_sizes = [rng.uniform(0.06, 0.11), rng.uniform(0.035, 0.07), rng.uniform(0.018, 0.04)]
        x, y, z = rng.sample(half_sizes, 3)
        return make_box((-x, x), (0, 2 * y), (-z, z))
    if item_type == "can":
        radius, height = rng.choice(
            ((radius, height), (radius, height), (1.6 * radius, height / 2))
        )
        return make_revolution([radius * rng.choice((1, 1, 0.8)), radius], [0, height], _SIDE_COUNT)
    if item_type == "bottle":
        radii = np.array([1, 1, 0.4, 0.4]) * radius * 0.85
        heights = np.array([0, 0.65, 0.85, 1]) * (height + 0.06)
        return make_revolution(radii, heights, _SIDE_COUNT)
    if item_type == "fruit":
        return make_rounded_box(
            (-radius, radius), (0, radius * rng.uniform(1.6, 2)), (-radius, radius), 2
        )
    if item_type == "tool":  # a curved handle, like that of a drill, or a banana
        half_length = rng.uniform(0.07, 0.1)
        radius = rng.uniform(0.017, 0.028)
        control = (0, radius, rng.uniform(0.05, 0.14))
        path = sample_bezier((-half_length, radius, 0), control, (half_length, radius, 0), 9)
        return make_tube(path, radius * np.linspace(1, rng.uniform(0.7, 1), 9), 12)
    if item_type == "toy":
        return place_on_ground(
            join_meshes(generate_blob(rng)).normalised().scaled(rng.uniform(0.14, 0.24))
        )
    if item_type == "bowl":
        radii = np.array([0.5, 0.85, 1, 0.95, 0.8, 0.45]) * rng.uniform(0.06, 0.09)
        heights = np.array([0, 0.5, 1, 1, 0.55, 0.1]) * rng.uniform(0.045, 0.07)
        return make_revolution(radii, heights, _SIDE_COUNT)
    return _make_mug(radius=rng.uniform(0.037, 0.05), height=rng.uniform(0.08, 0.11))


def _make_mug(radius: float, height: float) -> Mesh:
    """Make a hollow cylinder with a handle."""
    radii = np.array([1, 1, 0.9, 0.9]) * radius
    heights = np.array([0, 1, 1, 0.07]) * height
    top, bottom = ((radius * 0.95, height * fraction, 0) for fraction in (0.8, 0.25))
    handle = make_tube(sample_bezier(top, (radius + 0.055, height / 2, 0), bottom), 0.006)
    return join_meshes([make_revolution(radii, heights, _SIDE_COUNT), handle])
