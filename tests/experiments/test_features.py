import pytest

from tests.experiments.helpers import evaluate_tiny
from tests.helpers import TINY_DATA
from tests.training.toy import run_command


def test_fpd_with_trained_classifier_does_not_depend_on_batch_size(tmp_path, best_checkpoint):
    overrides = ("trainer.max_epochs=12", "data.target_points=64", "data.batch_size=4")
    results = run_command(tmp_path / "features", "features", *TINY_DATA, *overrides)
    assert results["training_accuracy"] > 0.5  # random guessing gives 1/8

    overrides = (f"ckpt={best_checkpoint}", f"fpd={tmp_path}/features/checkpoints/features.ckpt")
    expected = evaluate_tiny(tmp_path / "single", *overrides, "data.batch_size=1")
    results = evaluate_tiny(tmp_path / "batched", *overrides, "data.batch_size=7")
    assert expected["fpd"] > 0
    assert results["fpd"] == pytest.approx(expected["fpd"], rel=1e-3)


def test_fpd_with_target_function_is_positive(tmp_path, best_checkpoint):
    override = "fpd={_target_:torch.mean,_partial_:true,dim:1}"
    assert evaluate_tiny(tmp_path, f"ckpt={best_checkpoint}", override)["fpd"] > 0


def test_fpd_with_completion_checkpoint_fails(tmp_path, best_checkpoint, run_failing_command):
    overrides = (f"ckpt={best_checkpoint}", f"fpd={best_checkpoint}", f"run_dir={tmp_path}/run")
    line = run_failing_command("evaluate", *TINY_DATA, *overrides)
    assert "FPD needs a checkpoint of `pointmend features`" in line


def test_features_with_zero_epochs_fails(tmp_path, run_failing_command):
    line = run_failing_command("features", "trainer.max_epochs=0", f"run_dir={tmp_path}/run")
    assert "trainer.max_epochs must be a number other than 0" in line
