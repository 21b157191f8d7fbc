"""``data=kitti``."""

import csv
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from pointmend import io, ops
from pointmend.data import KittiDataModule
from pointmend.data.prepare import prepare_kitti
from pointmend.evaluation.evaluator import evaluate
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape
from tests.data.dataset_files import KITTI_CAR, make_kitti_box, write_hdf5, write_kitti_drive
from tests.data.helpers import run_job
from tests.figures import skip_drawing


@pytest.fixture
def root(tmp_path):
    write_kitti_drive(tmp_path / "raw")
    prepare_kitti(tmp_path / "raw", tmp_path / "cars")
    return tmp_path / "cars"


def write_reference_cars(directory, cars, layout):
    """Write ``cars``, ``(S, N, 3)``, and return the value of ``data.reference_root``."""
    if layout == "hdf5":
        write_hdf5(directory / "cars.h5", data=cars, label=np.full(len(cars), 3))
        return directory / "cars.h5"
    pcn_directories = ["train/complete/02958343", "train/partial/02958343"]
    for subdirectory in pcn_directories if layout == "pcn" else [""]:
        for index, car in enumerate(cars):
            io.write_points(directory / subdirectory / f"{index}.ply", car)
    return directory


def test_contents_change_with_box_but_not_with_timestamp(root):
    before = KittiDataModule(root).source("test").contents()
    (root / "cars/frame_0_car_0.pcd").touch()
    assert KittiDataModule(root).source("test").contents() == before
    other_box = (root / "bboxes/frame_0_car_0.txt").read_bytes()
    (root / "bboxes/frame_1_car_0.txt").write_bytes(other_box)
    assert KittiDataModule(root).source("test").contents() != before


@pytest.mark.slow
def test_contents_change_with_reference_cars(root, tmp_path):
    def read_contents(car):
        io.write_points(tmp_path / "references/0.ply", car)
        data = KittiDataModule(root, reference_root=tmp_path / "references")
        return data.source("test").contents()

    assert read_contents(KITTI_CAR) == read_contents(KITTI_CAR) != read_contents(2 * KITTI_CAR)


@pytest.mark.slow
@pytest.mark.parametrize("reference_layout", ["flat", "pcn", "hdf5"])
def test_evaluate_reports_fidelity_and_mmd_of_saved_predictions(
    root, best_checkpoint, tmp_path, reference_layout
):
    meshes = [generate_shape("car", seed) for seed in range(5)]
    cars = np.stack([sample_surface(mesh, 2048, np.random.default_rng(0)) for mesh in meshes])
    reference_root = write_reference_cars(tmp_path / "references", cars, reference_layout)
    overrides = (
        f"ckpt={best_checkpoint}",
        "data=kitti",
        f"data.root={root}",
        f"data.reference_root={reference_root}",
        "save_predictions=true",
    )
    with nullcontext() if reference_layout == "flat" else skip_drawing():
        results = run_job("evaluate", tmp_path / "run", *overrides)
    assert (results["samples"], results["frame_pairs"], results["reference_cars"]) == (6, 4, 5)

    prediction = io.read_points(tmp_path / "run/predictions/car/frame_3_car_0.ply")
    normalized = torch.tensor(make_kitti_box(1, 3).enter(prediction)).float()[None]
    expected_fidelity = ops.nearest(torch.tensor(KITTI_CAR)[None], normalized)[0].mean()
    expected_mmd = ops.chamfer(normalized.expand(5, -1, -1), torch.tensor(cars)).min()
    with (tmp_path / "run/per_sample.csv").open() as stream:
        last_row = list(csv.DictReader(stream))[-1]
    assert float(last_row["fidelity"]) == pytest.approx(expected_fidelity.item(), rel=1e-3)
    assert float(last_row["mmd"]) == pytest.approx(expected_mmd.item(), rel=1e-3)
    assert (tmp_path / "run/samples.png").is_file()


@pytest.mark.slow
@skip_drawing()
def test_pointr_protocol_scores_squared_distances_of_inputs_and_car_indices(root, tmp_path):
    cars = np.stack([1.5 * KITTI_CAR, 1.1 * KITTI_CAR])
    for split, car in zip(("train", "test"), cars, strict=True):
        for kind in ("complete", "partial"):
            io.write_points(tmp_path / "pcn" / split / kind / "02958343/0.ply", car)
    data = KittiDataModule(root, tmp_path / "pcn", protocol="pointr", input_points=100)
    results = evaluate(torch.nn.Identity(), data)

    # The output is the input, which is a subset of the scan.
    outputs = torch.tensor(np.stack([sample.partial for sample in data.dataset("test")]))
    assert results["fidelity"] == pytest.approx(0, abs=1e-10)
    nearest_car = torch.tensor(cars[1:]).float().expand(6, -1, -1)
    expected_mmd = ops.chamfer(outputs, nearest_car, "l2").mean().item()
    assert (results["mmd"], results["reference_cars"]) == (pytest.approx(expected_mmd, 1e-4), 2)
    # Index 0 is in frames 0 to 3, although the last is another car, and index 1 in frames 1 and 2.
    distances = ops.chamfer(outputs[[0, 1, 3, 2]], outputs[[1, 3, 5, 4]], "l2")
    expected_consistency = (distances[:3].mean() + distances[3]).item() / 2
    assert results["consistency"] == pytest.approx(expected_consistency, 1e-4)


def test_train_on_kitti_raises(root, run_failing_command, tmp_path):
    message = run_failing_command(
        "train", "size=small", "data=kitti", f"data.root={root}", f"run_dir={tmp_path}/run"
    )
    assert "no train split, only test" in message
