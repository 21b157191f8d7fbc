"""The trial step runs on the training device and in the training precision."""

import pytest
import torch

from tests.training.toy import TOY_DATA, TOY_MODEL, TOY_RUN, load_last_checkpoint, run_command

pytestmark = pytest.mark.slow


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_cuda_only_network_is_trained_tested_and_evaluated(tmp_path, precision):
    model = TOY_MODEL[0], "model=cuda_only"
    overrides = *model, *TOY_DATA, "hardware=gpu", f"hardware.precision={precision}"
    limits = "trainer.max_steps=4", "+tests.test.split=test", "+tests.test.stage=final"
    checkpoint = f"ckpt={tmp_path}/run/checkpoints/best.ckpt"

    train_results = run_command(tmp_path / "run", "train", *overrides, *limits)
    val_results = run_command(tmp_path / "val", "evaluate", *overrides, checkpoint, "split=val")

    assert val_results["cd_l1"] == pytest.approx(train_results["cd_l1"], rel=1e-5)
    assert (tmp_path / "run/samples.png").exists()


def test_trial_step_runs_in_training_precision(tmp_path, run_failing_command):
    model = "model._target_=tests.training.toy.AutocastOnlyNetwork"
    command = "train", *TOY_RUN, model, "trainer.max_steps=1"

    assert run_command(tmp_path / "a", *command, "hardware.precision=bf16-mixed")["step"] == 1
    assert "only 16-bit inputs" in run_failing_command(
        *command, "logger=wandb", f"run_dir={tmp_path}/b"
    )
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("precision", "dtype"), [("64-true", torch.float64), ("bf16-true", torch.bfloat16)]
)
def test_run_with_converted_weights_finishes(tmp_path, precision, dtype):
    run_command(
        tmp_path, "train", *TOY_RUN, "trainer.max_steps=1", f"hardware.precision={precision}"
    )
    assert load_last_checkpoint(tmp_path)["state_dict"]["network.layer.bias"].dtype == dtype
