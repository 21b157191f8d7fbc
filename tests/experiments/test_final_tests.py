import pytest
import torch

from pointmend import training
from pointmend.cli.main import main
from pointmend.data import GeneratedDataModule
from pointmend.inference import load_network
from tests.data import dataset_files
from tests.experiments.helpers import TWO_SHAPES, TWO_TINY_STEPS, export_random_model, read_metrics
from tests.figures import skip_drawing

pytestmark = pytest.mark.slow


def test_ablation_runs_its_tests_and_reports_them(tmp_path):
    dataset_files.write_kitti_drive(tmp_path / "raw")
    assert main(["prepare", str(tmp_path / "raw"), str(tmp_path / "é cars")]) == 0
    overrides = ("ablation=vepcn_kitti", "variant=no_edges", f"kitti_root={tmp_path}/é cars")

    assert main(["train", *TWO_TINY_STEPS, *overrides, f"run_dir={tmp_path}/grid"]) == 0

    (job_directory,) = (tmp_path / "grid").glob("*/")
    assert list(read_metrics(job_directory / "test")["per_category"]) == ["car"]
    assert read_metrics(job_directory / "kitti")["frame_pairs"] == 4
    assert main(["report", str(tmp_path / "grid")]) == 0
    assert "| Run | Seeds | fidelity |" in (tmp_path / "grid/report.md").read_text()


def test_train_with_corrupt_novel_split_fails_instead_of_skipping_it(tmp_path, run_failing_command):
    root = tmp_path / "data"
    dataset_files.write_pcn_original(root)
    (root / "test_novel/complete/03467517/g.pcd").write_text("not a cloud")
    overrides = ("size=small", "data=pcn", f"data.root={root}", "+tests.novel.split=novel")
    line = run_failing_command("train", *overrides, f"run_dir={tmp_path}/run")
    assert "g.pcd: is not a PCD file" in line


@pytest.mark.usefixtures("exported_model")
@skip_drawing()
def test_train_after_best_checkpoint_was_replaced_repeats_its_tests():
    command = ["train", "init=model.safetensors", *TWO_SHAPES, "optim.steps=1", "run_dir=run"]
    command += ["+tests.test.split=test", "+tests.test.optional=true"]
    assert main(command) == 0
    checkpoint = torch.load("run/checkpoints/best.ckpt", weights_only=True)
    for weights in checkpoint["state_dict"].values():
        weights.zero_()
    torch.save(checkpoint, "run/checkpoints/best.ckpt")
    export_random_model(0)  # init= is written again, with the same weights

    assert main(command) == 0

    data = GeneratedDataModule(2, 2, 2, complete_points=64)
    expected = training.evaluate(load_network("run/checkpoints/best.ckpt"), data)["cd_l1"]
    assert read_metrics("run/test")["cd_l1"] == pytest.approx(expected)
