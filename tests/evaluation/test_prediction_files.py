"""Scoring a directory of clouds that other code predicted."""

import json

import numpy as np
import pytest
import torch

from pointmend import io, ops, training
from pointmend.cli.main import main
from pointmend.data import FolderDataModule, GeneratedDataModule, KittiDataModule
from pointmend.data.categories import SYNSETS
from pointmend.errors import InputError
from pointmend.evaluation.prediction_files import PredictionFiles
from tests.data.dataset_files import write_kitti_drive
from tests.figures import skip_drawing
from tests.helpers import TINY_DATA, sample_chair_clouds

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data():
    """Two categories that have the same shape ids."""
    options = {"categories": ["car", "vessel"], "input_points": 32, "batch_size": 3}
    return GeneratedDataModule(4, 4, 4, complete_points=128, **options)


def write_targets(directory, data, path_pattern, transform=lambda cloud: cloud):
    """Write each test target, after ``transform``, to the path that ``path_pattern`` formats."""
    source = data.dataset("test").source
    for index, shape in enumerate(source.shapes):
        synset = SYNSETS.get(shape.category)
        path = directory / path_pattern.format(category=shape.category, synset=synset, id=shape.id)
        io.write_points(path, source.restore(index, transform(source.complete(index))))


@pytest.mark.parametrize(
    ("prediction_pattern", "ignored_pattern"),
    [
        ("{category}/{id}.ply", ".hidden/{category}/{id}.ply"),
        ("test/{synset}/{id}.PCD", "test/03001627/{id}.pcd"),
        ("{synset}/{id}/00.pcd", "{synset}/{id}/gt.pcd"),
        ("{synset}_{id}.npy", "{synset}_{id}_gt.npy"),
        ("{synset}-{id}_pred.xyz", "{synset}-{id}_input.xyz"),
        ("{category}/pred_{id}_0.h5", "{category}/._pred_{id}_0.h5"),
        ("{synset}/{id}/fine.npy", "{synset}/{id}/seeds.npy"),
        ("{synset}/{id}/ours.npz", "{synset}/{id}/{id}_partial.npz"),
        ("output/{category}/{id}.csv", "Ground_Truth/{category}/{id}.csv"),
        ("{category}/predictions/{id}.ply", "{category}/complete_gt/{id}.ply"),
    ],
)
def test_evaluate_with_common_layout_scores_only_predictions(
    tmp_path, data, prediction_pattern, ignored_pattern
):
    write_targets(tmp_path, data, prediction_pattern)
    write_targets(tmp_path, data, ignored_pattern, lambda cloud: cloud + 0.1)

    results = training.evaluate(tmp_path, data)

    assert results["cd_l1"] < 1e-6
    assert (results["samples"], results["missing_samples"]) == (4, [])


@pytest.mark.parametrize(
    ("path_patterns", "message"),
    [
        (["{id}.ply"], "may be car/test-00000 or vessel/test-00000"),
        (["a/{category}/{id}.ply", "b/{category}/{id}.ply"], "are both for car/test-00000"),
        (["{category}/x{id}.ply"], "such as car/test-00000.ply; it has files such as car"),
        (["{category}/{id}/{id}_gt.ply"], "nothing in it is named after a sample"),
        ([], "it has no point files"),
    ],
)
def test_evaluate_with_ambiguous_or_unmatched_files_raises(tmp_path, data, path_patterns, message):
    for path_pattern in path_patterns:
        write_targets(tmp_path, data, path_pattern)
    with pytest.raises(InputError, match=message):
        training.evaluate(tmp_path, data)


def test_evaluate_with_files_in_other_units_raises(tmp_path, data):
    write_targets(tmp_path, data, "{category}/{id}.npy", lambda cloud: 1000 * cloud)
    with pytest.raises(InputError, match="lie far from their scans"):
        training.evaluate(tmp_path, data)


def test_evaluate_with_n_points_raises_only_for_smaller_files(tmp_path, data):
    write_targets(tmp_path, data, "{category}/{id}.npy", lambda cloud: cloud[:50])
    with pytest.raises(InputError, match="has 50 points, not points=60"):
        training.evaluate(tmp_path, data, n_points=60)
    assert training.evaluate(tmp_path, data, n_points=20)["points"] == 20


def test_evaluate_with_missing_file_raises_unless_subset_is_requested(tmp_path, data):
    write_targets(tmp_path, data, "{category}/{id}.npy")
    (tmp_path / "vessel/test-00001.npy").unlink()
    with pytest.raises(InputError, match=r"1 of 4 .* vessel/test-00001; .* allow_missing=true"):
        training.evaluate(tmp_path, data)
    subset = training.evaluate(tmp_path, data, allow_missing=True)
    assert (subset["samples"], subset["missing_samples"]) == (3, ["vessel/test-00001"])
    cars = GeneratedDataModule(2, 2, 2, complete_points=128, categories=["car"])
    assert training.evaluate(tmp_path, cars)["samples"] == 2


def test_read_points_of_mesh_samples_its_surface(tmp_path, data):
    dataset = data.dataset("test")
    mesh = dataset.source.get_mesh(0)
    vertex_lines = ["v {} {} {}".format(*vertex) for vertex in mesh.vertices]
    face_lines = ["f {} {} {}".format(*face) for face in mesh.faces + 1]
    (tmp_path / "car_test-00000.obj").write_text("\n".join(vertex_lines + face_lines))

    files = PredictionFiles(tmp_path, dataset, allow_missing=True)

    assert files.read_points(0).shape == (128, 3)
    dense_points = torch.from_numpy(files.read_points(0, 20000))[None]
    target = torch.from_numpy(dataset.source.complete(0))[None]
    distances, _ = ops.nearest(target, dense_points)
    assert distances.max() < 0.02


def test_evaluate_with_saved_predictions_in_dataset_frame_reproduces_score(tmp_path):
    for index, cloud in enumerate(sample_chair_clouds(3, 64).double() * 900 + 1e6):
        io.write_points(tmp_path / f"data/complete/{index}.npy", cloud)
        io.write_points(tmp_path / f"data/partial/{index}.npy", cloud[:20])
    data = FolderDataModule(tmp_path / "data", up="z", input_points=16)
    expected = training.evaluate(
        torch.nn.Tanh(), data, "all", folder=tmp_path, save_predictions=True
    )

    actual = training.evaluate(tmp_path / "predictions", data, "all")

    assert actual["cd_l1"] == pytest.approx(expected["cd_l1"], rel=1e-4)


@skip_drawing()
def test_evaluate_on_kitti_accepts_box_and_lidar_frames_and_needs_all_files(tmp_path):
    write_kitti_drive(tmp_path / "raw")
    assert main(["prepare", str(tmp_path / "raw"), str(tmp_path / "cars")]) == 0
    data = KittiDataModule(tmp_path / "cars")
    source = data.dataset("test").source
    for index, shape in enumerate(source.shapes):
        cloud = source.scan(index, 0, None) + np.float32([0, 1e-3, 0])
        io.write_points(tmp_path / f"box/{shape.id}/pred.npy", cloud)
        io.write_points(tmp_path / f"lidar/{shape.id}.pcd", source.restore(index, cloud))

    for frame in ("box", "lidar"):
        results = training.evaluate(tmp_path / frame, data)
        assert results["fidelity"] == pytest.approx(1e-3, rel=0.01)

    last_id = source.shapes[-1].id
    (tmp_path / f"lidar/{last_id}.pcd").unlink()
    with pytest.raises(InputError, match=f"missing: car/{last_id}; this benchmark scores all"):
        training.evaluate(tmp_path / "lidar", data)


@skip_drawing()
def test_evaluate_command_with_saved_predictions_reproduces_score_and_adds_report_rows(
    best_checkpoint, tmp_path, capfd
):
    def run_evaluation(name, *overrides):
        assert main(["evaluate", *TINY_DATA, *overrides, f"run_dir={tmp_path / name}"]) == 0
        return json.loads((tmp_path / name / "metrics.json").read_text())

    network_results = run_evaluation(
        "network", f"ckpt={best_checkpoint}", "save_predictions=true", "points=700"
    )
    lamp_path = tmp_path / "network/predictions/lamp/test-00000.ply"
    assert len(io.read_points(lamp_path)) == 700
    file_overrides = (f"predictions={tmp_path}/network/predictions", "data=generated")
    file_results = run_evaluation("files", *file_overrides, "name=Their net, v2")
    assert file_results["cd_l1"] == pytest.approx(network_results["cd_l1"])

    lamp_path.unlink()
    assert main(["evaluate", *TINY_DATA, *file_overrides, f"run_dir={tmp_path}/subset"]) == 1
    assert "allow_missing=true" in capfd.readouterr().err
    assert not (tmp_path / "subset").exists()
    subset_results = run_evaluation("subset", *file_overrides, "allow_missing=true")
    assert (subset_results["samples"], subset_results["expected_samples"]) == (12, 13)
    assert "1 of 13 samples are missing: lamp/test-00000" in "".join(capfd.readouterr())

    assert main(["report", str(tmp_path)]) == 0
    report = (tmp_path / "report.md").read_text()
    assert "| Their net, v2 | 1 | 13 |" in report
    assert "| predictions=network | 1 | 12 of 13 |" in report
    assert "| model=sfa_rfa points=700 | 1 | 13 |" in report


def test_evaluate_command_with_predictions_needs_data_and_rejects_checkpoint(
    best_checkpoint, tmp_path, run_failing_command
):
    command = ("evaluate", f"predictions={tmp_path}", f"run_dir={tmp_path}/run")
    assert "add the data=" in run_failing_command(*command)
    message = run_failing_command(*command, "data=generated", f"ckpt={best_checkpoint}")
    assert "leave out ckpt" in message
