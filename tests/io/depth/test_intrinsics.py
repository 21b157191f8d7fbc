"""The camera files of other tools, and their conversion to an image's resolution."""

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from pointmend.structures import Camera, Distortion
from tests.io.samples import save_file

PINHOLE = {"fx": 290.5, "fy": 291, "cx": 159.5, "cy": 119.5}
SIZE = {"width": 320, "height": 240}
MATRIX = [290.5, 0, 159.5, 0, 291, 119.5, 0, 0, 1]
COEFFICIENTS = [-0.2, 0.1, 1e-3, 0, 0]
CAMERA = Camera(**PINHOLE, **SIZE)
BROWN_CONRADY = Distortion("brown_conrady", tuple(COEFFICIENTS))
MATRIX_TEXT = " ".join(map(str, MATRIX))
COLOR_CAMERA = {"fx": 900, "fy": 900, "cx": 640, "cy": 360, "width": 1280, "height": 720}
DISTORTED_FILES = {
    "ros.yaml": f"image_width: 320\nimage_height: 240\ncamera_name: depth\ncamera_matrix:\n"
    f"  rows: 3\n  cols: 3\n  data: {MATRIX}\ndistortion_model: plumb_bob\n"
    "distortion_coefficients:\n  rows: 1\n  cols: 5\n  data: [-0.2, 0.1, 1e-3, 0, 0]\n",
    "topic.yaml": f"header:\n  seq: 3\nheight: 240\nwidth: 320\ndistortion_model: plumb_bob\n"
    f"D: {COEFFICIENTS}\nK: {MATRIX}\nroi:\n  x_offset: 0\n  width: 0\n---\nK: [1]\n",
    "opencv.yml": "%YAML:1.0\n---\nimage_width: 320\nimage_height: 240\n"
    f"camera_matrix: !!opencv-matrix\n  dt: d\n  data: {MATRIX}\n"
    f"distortion_coefficients: !!opencv-matrix\n  dt: d\n  data: {COEFFICIENTS}\n",
    "opencv.xml": "<opencv_storage><image_width>320</image_width><image_height>240</image_height>"
    f"<cameraMatrix><rows>3</rows><data>\n{MATRIX_TEXT}</data></cameraMatrix>"
    "<distCoeffs><data>-0.2 0.1 1.e-03 0. 0.</data></distCoeffs></opencv_storage>",
    "kalibr.yaml": "cam0:\n  camera_model: pinhole\n  intrinsics: [290.5, 291, 159.5, 119.5]\n"
    f"  distortion_model: radtan\n  distortion_coeffs: {COEFFICIENTS}\n  resolution: [320, 240]\n",
    "orb_slam.yaml": "".join(
        f"Camera.{key}: {value}\n"
        for key, value in (PINHOLE | SIZE | {"k1": -0.2, "k2": 0.1, "p1": 1e-3}).items()
    ),
    "cameras.txt": "# Camera list\n1 OPENCV 320 240 290.5 291 160 120 -0.2 0.1 0.001 0\n",
    "realsense.json": PINHOLE
    | SIZE
    | {"model": "distortion.brown_conrady", "coeffs": COEFFICIENTS},
    "enum.json": PINHOLE | SIZE | {"model": 4, "coeffs": COEFFICIENTS},
    "tutorial.json": SIZE | {"mtx": np.reshape(MATRIX, (3, 3)).tolist(), "dist": [COEFFICIENTS]},
    "nested.json": SIZE
    | {"intrinsics": PINHOLE, "distortion": {"k1": -0.2, "k2": 0.1, "p1": 1e-3}},
    "transforms.json": {"fl_x": 290.5, "fl_y": 291, "cx": 159.5, "cy": 119.5, "w": 320, "h": 240}
    | {"camera_model": "OPENCV", "k1": -0.2, "k2": 0.1, "p1": 1e-3, "frames": []},
    "asdict.json": CAMERA._replace(distortion=BROWN_CONRADY)._asdict(),
}
UNDISTORTED_FILES = {
    "record3d.json": {"K": np.reshape(MATRIX, (3, 3)).T.ravel().tolist(), "w": 320, "h": 240},
    "scanner_app.json": SIZE | {"intrinsics": MATRIX, "cameraPoseARFrame": [1] * 16},
    "trajectory.json": {"parameters": [{"intrinsic": SIZE | {"intrinsic_matrix": MATRIX}}] * 2},
    "streams.json": {"color": COLOR_CAMERA, "depth": PINHOLE | SIZE},
    "zeros.json": PINHOLE | SIZE | {"model": "inverse_brown_conrady", "coeffs": [0] * 5},
    "frame.pincam": "320 240 290.5 291 159.5 119.5",
    "table.csv": "width,height,fx,fy,cx,cy\n320,240,290.5,291,159.5,119.5\n",
    "viewer.csv": "Resolution x,320\nResolution y,240\nIntrinsic:,\nFx,290.5\nFy,291\nPPx,159.5\n"
    "PPy,119.5\nDistorsion,Brown Conrady\n",
    "scannet.txt": "colorWidth = 1296\ndepthWidth = 320\ndepthHeight = 240\nfx_color = 1170\n"
    "fx_depth = 290.5\nfy_depth = 291\nmx_depth = 159.5\nmy_depth = 119.5\n",
    "cropped.json": PINHOLE
    | {"cx": 169.5, "width": 640, "roi": {"x_offset": 10, "y_offset": 0} | SIZE},
}


@pytest.mark.parametrize("name", DISTORTED_FILES)
def test_read_camera_with_distortion_returns_same_camera_from_each_tool(tmp_path, name):
    camera = io.read_camera(save_file(tmp_path / name, DISTORTED_FILES[name]))
    assert camera._replace(distortion=None) == CAMERA
    assert camera.distortion.model == "brown_conrady"
    assert np.trim_zeros(list(camera.distortion.coefficients)) == COEFFICIENTS[:3]


@pytest.mark.parametrize("name", UNDISTORTED_FILES)
def test_read_camera_without_distortion_returns_same_camera_from_each_tool(tmp_path, name):
    assert io.read_camera(save_file(tmp_path / name, UNDISTORTED_FILES[name])) == CAMERA


@pytest.mark.parametrize(
    "text",
    [
        "# K\n290.5 0 159.5\n0 291 119.5\n0 0 1\n",
        "Exported matrix\n\n290.5,0,159.5\n0,291,119.5\n0,0,1\n",
        "fx = 290.5  # pixels\nfy = 291\ncx = 159.5\ncy = 119.5\n",
        "sep=;\nname;fx;fy;cx;cy\nleft eye;290.5;291;159.5;119.5\n",
        "290,5;0;159,5\n0;291;119,5\n0;0;1\n",
        "[[290.5   0.  159.5]\n [  0.  291.  119.5]\n [  0.    0.    1. ]]",
        "290.5 0 159.5 0\n0 291 119.5 0\n0 0 1 0\n",
    ],
)
def test_read_camera_with_matrix_in_any_notation_returns_it(tmp_path, text):
    assert io.read_camera(save_file(tmp_path / "K.txt", text)) == Camera(**PINHOLE)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("equidistant", "fisheye"),
        ("RS2_DISTORTION_KANNALA_BRANDT4", "fisheye"),
        ("Inverse Brown Conrady", "modified_brown_conrady"),
        ("rational_polynomial", "brown_conrady"),
        ("ftheta", "fov"),
    ],
)
def test_read_camera_maps_model_names(tmp_path, name, expected):
    content = PINHOLE | {"distortion_model": name, "coeffs": [0.5, 0, 0, 0, 0]}
    assert io.read_camera(save_file(tmp_path / "c.json", content)).distortion.model == expected


@pytest.mark.parametrize("key", ["depth_units_per_meter", "DepthMapFactor", "depthShift"])
def test_read_camera_reads_depth_unit_under_other_names(tmp_path, key):
    camera = io.read_camera(save_file(tmp_path / "c.json", PINHOLE | {key: 5000}))
    assert camera.depth_units_per_metre == 5000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.json", PINHOLE | {"model": "magic", "coeffs": [1]}, "distortion model 'magic'"),
        ("c.json", PINHOLE | {"camera_model": "omni"}, "camera model 'omni'"),
        ("c.json", PINHOLE | {"coeffs": [0.1, 0, 0]}, "needs 1 or 2 or 4"),
        ("c.json", PINHOLE | {"lensDistortionLookupTable": [0, 0.1]}, "not supported"),
        ("c.json", {"left": PINHOLE, "right": COLOR_CAMERA}, "such as left and right"),
        ("c.json", PINHOLE | {"coeffs": [None, 0.1]}, "coeffs must be a list of numbers"),
        ("c.yaml", "K: [1, 2\n", "c.yaml: is not valid YAML"),
        ("c.xml", "<a>", "c.xml: is not valid XML"),
        ("c.txt", "a note", "lacks fx, fy, cx and cy"),
    ],
)
def test_read_camera_with_unsupported_content_names_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        io.read_camera(save_file(tmp_path / name, content))


@pytest.mark.parametrize(
    ("camera", "expected"),
    [
        (Camera(848, 848, 511.5, 383.5, 1024, 768), (212, 212, 127.5, 95.5)),
        (Camera(1590, 1590, 959.5, 719.5), (212, 212, 127.5, 95.5)),
        (Camera(1590, 1590, 944.5, 734.5), (212, 212, 125.5, 97.5)),  # not centered exactly
        (Camera(106, 106, 63.5, 47.5, 128), (212, 212, 127.5, 95.5)),
        (Camera(212, 212, 120, 101), (212, 212, 120, 101)),
        (Camera(600, 600, 30, 150), (600, 600, 30, 150)),  # a crop
        (Camera(600, 600, 319.5, 239.5, 256, 192), (600, 600, 319.5, 239.5)),  # a stated crop
    ],
)
def test_read_depth_rescales_intrinsics_of_another_resolution(camera, expected):
    cloud = io.read_depth(np.ones((192, 256)), camera, depth_units_per_metre=1)
    np.testing.assert_allclose(cloud.camera[:6], (*expected, 256, 192))


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (Camera(900, 900, 639.5, 359.5, 1280, 720), "1280 x 720, which is another aspect ratio"),
        (Camera(1400, 1400, 955, 543), "implies 1920 x 1080, which is another aspect ratio"),
        (Camera(1400, 1400, 719.5, 959.5), "implies 1440 x 1920, which is another aspect ratio"),
        (Camera(600, 600, 700, 20), "lies outside its 256 x 192 pixels"),
    ],
)
def test_read_depth_with_intrinsics_of_another_aspect_ratio_raises(camera, message):
    with pytest.raises(InputError, match=message):
        io.read_depth(np.ones((192, 256)), camera, depth_units_per_metre=1)
