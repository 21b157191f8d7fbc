"""The up direction of depth frames, and their classification as scenes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend import inference
from pointmend.inference.scene.context import SceneContext
from pointmend.synthetic.shapes.primitives import make_box
from tests.inference.scene.helpers import render_depth_frame

pytestmark = pytest.mark.slow

WALL = make_box((-5, 5), (-1, 3), (-1.3, -1.2))
PICTURES = make_box((0.3, 0.6), (0.1, 0.5), (-1.2, -1.13)).mirrored("x")
TABLE = make_box((-2, 2), (-0.03, 0), (-0.3, 1))
CUP = make_box((0.1, 0.18), (0, 0.1), (0, 0.08))


@settings(max_examples=4)
@given(st.floats(0.25, 0.6), st.floats(-0.2, 0.2))
def test_scene_context_table_before_wall_with_pictures_finds_table(pitch, roll):
    cloud, expected_up = render_depth_frame([WALL, PICTURES, TABLE, CUP], pitch, roll)
    assert SceneContext(cloud).up @ expected_up > 0.999


@pytest.mark.parametrize(("axis", "expected_cosine"), [("-y", 1), ("-z", 0)])
def test_scene_context_given_axis_binds_support(axis, expected_cosine):
    cloud, table_normal = render_depth_frame([WALL, PICTURES, TABLE, CUP], pitch=0.35)
    context = SceneContext(cloud, axis)
    assert context.is_depth_frame
    assert context.up @ table_normal == pytest.approx(expected_cosine, abs=0.02)


def test_find_scene_corner_without_floor_takes_up_from_walls():
    walls = [make_box((0, 3), (-3, 2), (-0.1, 0)), make_box((-0.1, 0), (-3, 2), (0, 3))]
    corner = [mesh.turned("y", -0.7) for mesh in walls]
    cloud, expected_up = render_depth_frame(corner, pitch=0.3, distance=3.2)
    segmentation = inference.find_scene(cloud)
    assert segmentation.survey.up @ expected_up > 0.999
    assert not segmentation.objects


def test_find_scene_full_frame_without_metadata_is_scene():
    cloud, _ = render_depth_frame([WALL, TABLE], pitch=0.35)
    assert inference.find_scene(cloud.points).survey.fills_image
