"""Reading boxes from KITTI's labels and from JSON."""

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from tests.io.samples import save_file

KITTI_LABELS = (
    "Van 0 0 0 0 0 0 0 2 1.5 4 -3 1.7 20 0\n\nDontCare -1 -1 -10 0 0 0 0 -1 -1 -1 0 0 0 -10\n"
)
KITTI_CALIBRATION = "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.5\n"
CORNER_BOX = {"name": "bin", "box_min": [0, 0, 0], "box_max": [2, 4, 6]}
CENTER_BOX = {"center": [1, 2, 3], "size": [2, 4, 6], "yaw": 0.5}


def test_read_boxes_with_kitti_labels_returns_lidar_frame(tmp_path):
    save_file(tmp_path / "calib/000008.txt", KITTI_CALIBRATION)
    (box,) = io.read_boxes(save_file(tmp_path / "label_2/000008.txt", KITTI_LABELS))
    np.testing.assert_allclose(box.centre, [20.5, 3, -0.7])
    np.testing.assert_allclose(box.size, [4, 1.5, 2])
    np.testing.assert_allclose(box.yaw, -np.pi / 2)
    assert box.name == "Van"
    assert box.tight


def test_read_boxes_without_kitti_calibration_names_its_path(tmp_path):
    with pytest.raises(InputError, match=r"need their calibration, at .*calib.000008"):
        io.read_boxes(save_file(tmp_path / "label_2/000008.txt", KITTI_LABELS))


def test_read_boxes_with_short_kitti_line_names_it(tmp_path):
    save_file(tmp_path / "calib/000008.txt", KITTI_CALIBRATION)
    with pytest.raises(InputError, match="line 1 has 3 fields"):
        io.read_boxes(save_file(tmp_path / "label_2/000008.txt", "Car 1 2"))


@pytest.mark.parametrize(
    "content", [[CORNER_BOX, CENTER_BOX], {"objects": [CORNER_BOX, CENTER_BOX]}]
)
def test_read_boxes_with_json_accepts_corners_or_center(tmp_path, content):
    boxes = io.read_boxes(save_file(tmp_path / "b.json", content))
    assert [[*box.centre, *box.size] for box in boxes] == [[1, 2, 3, 2, 4, 6]] * 2
    assert [(box.yaw, box.name, box.tight) for box in boxes] == [
        (0, "bin", False),
        (0.5, "", False),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"centre": [1, 2, 3]}, "box 1 needs centre and size"),
        ({"centre": [1, 2], "size": [1, 1, 1]}, "three numbers"),
        ({"min": [1, 1, 1], "max": [2, 2, 0]}, "positive size"),
        (CENTER_BOX | {"rotation": 1}, "as yaw"),
        (CENTER_BOX | {"to_world": np.eye(4).tolist()}, "has to_world;"),
        (CENTER_BOX | {"extra": {"wxyz": [0.6, 0, 0, 0.8]}}, "has extra;"),
        (CENTER_BOX | {"yaw": 90}, "name it yaw_degrees"),
        (CORNER_BOX | {"yaw": 1}, "needs centre and size, not corners"),
        (CENTER_BOX | {"yaw": None}, r"b\.json: float"),
    ],
)
def test_read_boxes_with_invalid_json_entry_names_cause(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        io.read_boxes(save_file(tmp_path / "b.json", [entry]))


@pytest.mark.parametrize("box", [CORNER_BOX, CENTER_BOX])
@pytest.mark.parametrize(
    "key", ["rotation_y", "rotation_z", "angle", "orientation", "Heading", "rz", "q", "pitch"]
)
def test_read_boxes_with_unknown_rotation_key_raises(tmp_path, box, key):
    with pytest.raises(InputError, match=f"box 1 has {key};"):
        io.read_boxes(save_file(tmp_path / "b.json", [box | {key: 0.5}]))


@pytest.mark.parametrize("fields", [{"Yaw": np.pi / 2}, {"yaw_degrees": 90, "roll": 0, "score": 1}])
def test_read_boxes_accepts_yaw_in_any_case_or_in_degrees(tmp_path, fields):
    entry = {"center": [1, 2, 3], "size": [2, 4, 6]} | fields
    assert io.read_boxes(save_file(tmp_path / "b.json", [entry]))[0].yaw == np.pi / 2
