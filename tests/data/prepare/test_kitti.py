"""``pointmend prepare`` on KITTI's downloads."""

import numpy as np
import pytest

from pointmend import io
from pointmend.data import KittiDataModule
from pointmend.errors import InputError
from tests.data.dataset_files import (
    KITTI_CAR,
    encode_kitti_frame,
    make_kitti_box,
    replace_keeping_mtime,
    write_file,
    write_kitti_drive,
)
from tests.data.helpers import run_prepare, simulate_full_disk
from tests.figures import skip_drawing


@pytest.fixture
def drive_root(tmp_path):
    write_kitti_drive(tmp_path / "raw")
    return tmp_path / "raw"


@skip_drawing()
def test_prepare_raw_drive_crops_cars_and_keeps_their_tracklets(drive_root, tmp_path):
    run_prepare(drive_root, tmp_path / "cars")
    source = KittiDataModule(tmp_path / "cars").source("test")
    scan_ids = [[source.shapes[index].id for index in track] for track in source.read_tracklets()]
    assert scan_ids == [
        ["frame_0_car_0", "frame_1_car_0", "frame_2_car_0"],
        ["frame_1_car_1", "frame_2_car_1", "frame_3_car_0"],
    ]
    for index in range(6):
        np.testing.assert_allclose(source.scan(index, 0, None), KITTI_CAR, atol=1e-5)
    assert "frame_0_car_1 holds no points" in (tmp_path / "cars/skipped.txt").read_text()


@skip_drawing()
def test_prepare_object_benchmark_crops_only_cars(tmp_path):
    directory = tmp_path / "object" / "training"
    box = make_kitti_box(0, 0)
    calibration = "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0.1 0 0 -1 0.2 1 0 0 0.3\n"
    label = f"0 0 0 0 0 0 0 2.0 2.2 4.4 0.1 1.9 10.3 {-box.yaw - np.pi / 2}\n"
    write_file(directory / "calib/000007.txt", calibration)
    write_file(directory / "label_2/000007.txt", f"DontCare {label}Car {label}")
    write_file(directory / "velodyne/000007.bin", encode_kitti_frame(box.leave(KITTI_CAR)))

    run_prepare(tmp_path / "object", tmp_path / "cars")
    source = KittiDataModule(tmp_path / "cars").source("test")
    assert [shape.id for shape in source.shapes] == ["frame_7_car_0"]
    np.testing.assert_allclose(source.scan(0, 0, None), KITTI_CAR, atol=1e-5)


def test_prepare_real_frame_crops_67_points(real_data_directory, tmp_path):
    run_prepare(real_data_directory / "kitti", tmp_path)
    assert len(io.read_points(tmp_path / "cars" / "frame_2_car_0.pcd")) == 67


def test_prepare_with_malformed_tracklet_file_skips_it(drive_root, tmp_path, run_failing_command):
    (label_path,) = drive_root.rglob("tracklet_labels.xml")
    label_path.write_text("<boost><tracklets>")
    assert "nothing in it" in run_failing_command("prepare", drive_root, tmp_path / "cars")
    assert "tracklet_labels.xml: " in (tmp_path / "cars/skipped.txt").read_text()


@skip_drawing()
def test_prepare_resumes_after_full_disk_and_follows_changed_source(
    drive_root, tmp_path, run_failing_command, monkeypatch
):
    output_directory = tmp_path / "cars"
    simulate_full_disk(monkeypatch, "bboxes/frame_2_car_0")
    assert "No space left" in run_failing_command("prepare", drive_root, output_directory)
    with pytest.raises(InputError, match="only partly prepared"):
        KittiDataModule(output_directory).source("test")
    monkeypatch.undo()
    original = run_prepare(drive_root, output_directory)
    assert len(KittiDataModule(output_directory).source("test").shapes) == 6

    (label_path,) = drive_root.rglob("tracklet_labels.xml")
    label_path.write_text(label_path.read_text().replace("Car", "Van", 1))
    frame_path = next(drive_root.rglob("*3.bin"))
    np.tile(np.fromfile(frame_path, "<f4"), 2).tofile(frame_path)
    updated = run_prepare(drive_root, output_directory)
    assert updated == run_prepare(drive_root, tmp_path / "fresh") != original
    assert len(KittiDataModule(output_directory).source("test").shapes) == 3


@skip_drawing()
def test_prepare_after_frame_changed_with_same_size_and_mtime_crops_again(drive_root, tmp_path):
    scan_path = tmp_path / "cars/cars/frame_0_car_0.pcd"
    run_prepare(drive_root, tmp_path / "cars")
    before = io.read_points(scan_path)
    frame_path = next(drive_root.rglob("*0.bin"))
    shifted = np.fromfile(frame_path, "<f4") + np.float32(0.001)
    replace_keeping_mtime(frame_path, shifted.tobytes())
    run_prepare(drive_root, tmp_path / "cars")
    np.testing.assert_allclose(io.read_points(scan_path) - before, 0.001, atol=1e-5)
