"""Depth images with their cameras, color images and masks."""

import zlib

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from pointmend.structures import Camera, Distortion
from tests.io.samples import save_file

DEPTH = np.array([[1000, 0, 2000], [65535, 500, 4000]], np.uint16)
POINTS = [[-0.25, -0.1, 1], [0.5, -0.2, 2], [0, 0.05, 0.5], [1, 0.4, 4]]
INTRINSICS = {"fx": 4, "fy": 5, "cx": 1, "cy": 0.5}
CAMERA = INTRINSICS | {"width": 3, "height": 2, "depth_units_per_metre": 1000}
ROW_MAJOR_MATRIX = [4, 0, 1, 0, 5, 0.5, 0, 0, 1]
COLUMN_MAJOR_MATRIX = [4, 0, 0, 0, 5, 0, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("camera", "scale"),
    [
        (CAMERA, 1),
        (CAMERA | {"depth_units_per_metre": 5000}, 0.2),
        ({"width": 3, "height": 2, "intrinsic_matrix": COLUMN_MAJOR_MATRIX}, 1),
        ({"intrinsic": {"intrinsic_matrix": COLUMN_MAJOR_MATRIX}, "extrinsic": []}, 1),
        ({"intrinsic_matrix": COLUMN_MAJOR_MATRIX, "depth_scale": 4000}, 0.25),
        (INTRINSICS | {"depth_scale": 0.1}, 0.1),
        (
            {
                "2": {"cam_K": COLUMN_MAJOR_MATRIX},
                "7": {"cam_K": ROW_MAJOR_MATRIX, "depth_scale": 0.1},
            },
            0.1,
        ),
        ({"fx": 4, "fy": 5, "ppx": 1, "ppy": 0.5, "depth_scale": 0.00025}, 0.25),
        ("4 0 1 0\n0 5 .5 0\n0 0 1 0\n0 0 0 1e0\n", 1),
    ],
)
def test_read_depth_with_any_tools_camera_file_returns_same_points(tmp_path, camera, scale):
    depth_path = save_file(tmp_path / "000007.png", DEPTH)
    cloud = io.read_depth(depth_path, save_file(tmp_path / "camera", camera))
    np.testing.assert_allclose(cloud.points, np.multiply(POINTS, scale), atol=1e-6)
    assert cloud.up == "-y"
    assert not cloud.viewpoint.any()
    assert (cloud.camera.width, cloud.camera.height) == (3, 2)


@pytest.mark.parametrize("camera", ["4,5,1,0.5", "4 5 1 .5", (4, 5, 1, 0.5), Camera(4, 5, 1, 0.5)])
@pytest.mark.parametrize(
    ("name", "depth", "unit"),
    [
        ("d.png", DEPTH, "millimeters"),
        ("d.tif", np.float32([[1, np.nan, 2], [np.inf, 0.5, 4]]), "meters"),
        ("d.npy", np.float64([[1000, -1, 2000], [0, 500, 4000]])[..., None], "millimeters"),
    ],
)
def test_read_depth_without_unit_infers_it_and_warns(tmp_path, caplog, camera, name, depth, unit):
    cloud = io.read_depth(save_file(tmp_path / name, depth), camera)
    np.testing.assert_allclose(cloud.points, POINTS, atol=1e-6)
    assert f"unit is missing, and is assumed to be {unit}," in caplog.text


def test_read_depth_with_color_and_mask_keeps_values_of_valid_pixels(tmp_path, caplog):
    save_file(tmp_path / "camera.json", CAMERA)
    cloud = io.read_depth(
        save_file(tmp_path / "d.png", DEPTH),
        color=save_file(tmp_path / "c.png", np.arange(18, dtype=np.uint8).reshape(2, 3, 3)),
        mask=save_file(tmp_path / "m.png", np.uint16([[0, 9, 300], [9, 7, 7]])),
    )
    assert cloud.attributes["color"][:, 0].tolist() == [0, 6, 12, 15]
    assert cloud.attributes["label"].tolist() == [0, 300, 7, 7]
    assert not caplog.text


def test_read_depth_with_rgba_mask_gives_each_color_a_label(tmp_path):
    save_file(tmp_path / "camera.json", CAMERA)
    palette = np.uint8([(0, 0, 0, 255), (255, 0, 0, 255), (0, 255, 0, 255)])
    mask_path = save_file(tmp_path / "m.png", palette[[[0, 0, 1], [0, 2, 2]]])
    labels = io.read_depth(save_file(tmp_path / "d.png", DEPTH), mask=mask_path).attributes["label"]
    assert labels[0] == 0
    assert 0 < labels[2] == labels[3] != labels[1] > 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"camera": CAMERA | {"depth_units_per_metre": 1}}, "d.png: the depth unit is implausible"),
        ({"camera": CAMERA | {"depth_units_per_metre": 0}}, "d.png: the depth unit is implausible"),
        ({"camera": INTRINSICS, "path": DEPTH // 1000}, "d.png: the depth unit is missing"),
        ({"camera": CAMERA | {"width": 640}}, "3 x 2 pixels, but its camera 640 x 2"),
        ({"camera": {"fx": 4, "fy": 4}}, "camera: lacks cx, cy"),
        ({"camera": INTRINSICS | {"fx": -4}}, "must be positive"),
        ({"camera": INTRINSICS | {"fx": 0.004}}, "must be in pixels"),
        ({"camera": "{oops"}, "camera: is not valid JSON"),
        ({"camera": "1 2 3"}, "not 3 numbers"),
        ({"camera": {"cam_K": list(range(9))}}, "not a pinhole"),
        ({"camera": {"1": INTRINSICS, "2": CAMERA}}, "several cameras"),
        ({"camera": CAMERA | {"width": [3, 2]}}, "camera: width must be one number"),
        ({"camera": None}, "needs its camera"),
        ({"path": DEPTH.astype(np.uint8)}, "has 8 bits"),
        ({"path": np.ones((2, 3, 3), np.uint8)}, "has 3 channels"),
        ({"path": 0 * DEPTH}, "no pixel has a valid depth"),
        ({"path": "no image"}, "d.png: cannot identify"),
        ({"color": np.ones((3, 2, 3), np.uint8)}, "color.png: has 2 x 3 pixels"),
        ({"mask": np.ones((6, 4), np.uint8)}, "the mask must be aligned"),
    ],
)
def test_read_depth_with_invalid_input_names_cause(tmp_path, overrides, message):
    file_names = {"path": "d.png", "camera": "camera", "color": "color.png", "mask": "mask.png"}
    contents = {"path": DEPTH, "camera": CAMERA} | overrides
    paths = {
        parameter: save_file(tmp_path / file_names[parameter], content)
        for parameter, content in contents.items()
        if content is not None
    }
    with pytest.raises(InputError, match=message):
        io.read_depth(**paths)


def test_read_depth_with_distortion_puts_slanted_plane_on_its_equation():
    distortion = Distortion("brown_conrady", (-0.2,))
    rows, columns = np.indices((24, 32))
    distorted_rays = np.stack([columns - 15.5, rows - 11.5]) / 29
    rays = distorted_rays
    for _ in range(60):
        rays = distorted_rays / (1 - 0.2 * (rays**2).sum(0))
    depth = 1 / (1 + rays[0] / 2)  # x / 2 + z = 1
    cloud = io.read_depth(depth, Camera(29, 29, 15.5, 11.5, 32, 24, 1, distortion))
    np.testing.assert_allclose(cloud.points @ (0.5, 0, 1), np.ones(24 * 32), atol=1e-5)


def test_read_depth_drops_pixels_without_ray_and_rejects_many():
    depth = np.ones((24, 32))
    mask = np.arange(depth.size).reshape(depth.shape)
    camera = Camera(22, 22, 15.5, 11.5, 32, 24, 1, Distortion("brown_conrady", (-0.2,)))
    cloud = io.read_depth(depth, camera, mask=mask)
    columns, rows = np.rint(camera.project(cloud.points))
    assert len(cloud) == depth.size - 4
    assert np.array_equal(cloud.attributes["label"], rows * 32 + columns)
    with pytest.raises(InputError, match="give no ray"):
        io.read_depth(depth, camera._replace(distortion=Distortion("brown_conrady", (-5.0,))))


def test_read_depth_with_larger_color_image_samples_it():
    colors = np.arange(18, dtype=np.uint8).reshape(2, 3, 3).repeat(4, 0).repeat(4, 1)
    cloud = io.read_depth(DEPTH, Camera(**CAMERA), color=colors)
    assert cloud.attributes["color"][:, 0].tolist() == [0, 6, 12, 15]


def test_read_depth_with_organized_cloud_uses_its_z():
    camera = Camera(9, 9, 3.5, 2.5, depth_units_per_metre=1)
    points = camera.unproject(np.random.default_rng(0).uniform(1, 2, (6, 8)))
    np.testing.assert_allclose(io.read_depth(points.reshape(6, 8, 3), camera).points, points, 1e-6)


def test_read_depth_with_png_truncated_anywhere_raises(tmp_path):
    data = save_file(tmp_path / "d.png", DEPTH).read_bytes()
    for size in range(1, len(data)):
        with pytest.raises(InputError, match=r"d\.png: "):
            io.read_depth(save_file(tmp_path / "d.png", data[:size]), Camera(**CAMERA))


@pytest.mark.parametrize(
    ("has_valid_checksum", "offset", "message"),
    [(True, 23, "declares 3 rows, but it has 2"), (False, -13, "checksum")],
)
def test_read_depth_with_inconsistent_png_raises(tmp_path, has_valid_checksum, offset, message):
    data = bytearray(save_file(tmp_path / "d.png", DEPTH).read_bytes())
    data[offset] ^= 1
    if has_valid_checksum:
        data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    with pytest.raises(InputError, match=message):
        io.read_depth(save_file(tmp_path / "d.png", bytes(data)), Camera(**INTRINSICS))


def test_read_depth_with_larger_mask_keeps_its_labels():
    labels = np.array([[7, 0, 200], [0, 3, 90]], np.uint8)
    cloud = io.read_depth(DEPTH, Camera(4, 5, 1, 0.5), mask=labels.repeat(4, 0).repeat(4, 1))
    assert cloud.attributes["label"].tolist() == [7, 200, 3, 90]
