"""``callbacks=``, ``schedule=`` and ``monitor=`` in the command ``train``."""

import pytest
import torch
from pytorch_lightning import Callback

from pointmend.training.callbacks import BestAndLast
from tests.experiments.helpers import read_metrics, train_toy
from tests.figures import skip_drawing
from tests.training.toy import TOY_RUN, load_last_checkpoint, read_logged_values

pytestmark = pytest.mark.slow

# Epochs of two steps. The best value is at step 4, and patience=3 stops at step 10.
SCRIPTED_VALUES = {2: 1.0, 4: 5.0, 6: 4.0, 8: 3.0, 10: 2.0, 12: 1.0, 14: 0.0}
SCRIPTED_RUN = (
    "model._target_=tests.training.toy.NormalizedNetwork",
    "~model.noise_source",
    "callbacks=[ema,early_stopping]",
    f"+callbacks.scripted._target_={__name__}.ScriptedMetric",
    "callbacks.early_stopping.patience=3",
    "monitor=val/scripted",
    "monitor_mode=max",
    "schedule=plateau",
    "optim.schedule.patience=0",
    "trainer.log_every_n_steps=1",
    "checkpoint_steps=1",
)


class ScriptedMetric(Callback):
    def on_validation_epoch_end(self, trainer, module):
        module.log("val/scripted", SCRIPTED_VALUES[trainer.global_step])


@skip_drawing()
def test_run_with_ema_plateau_and_early_stopping_resumes_exactly(tmp_path, monkeypatch):
    expected_directory = tmp_path / "uninterrupted"
    results = train_toy(expected_directory, *SCRIPTED_RUN, "+tests.again.split=val")
    expected = load_last_checkpoint(expected_directory)
    assert (results["step"], expected["global_step"]) == (4, 10)
    rates = read_logged_values(expected_directory, "lr-Adam")
    assert rates == [1e-3] * 6 + [5e-4] * 2 + [2.5e-4] * 2
    test_results = read_metrics(expected_directory / "again")
    assert test_results["cd_l1"] == results["cd_l1"]

    exit_steps = [6, 7, 10]  # after a validation, within an epoch, and after the decision to stop
    save_checkpoint = BestAndLast._save_checkpoint

    def save_and_exit(callback, trainer, file_name):
        save_checkpoint(callback, trainer, file_name)
        if trainer.global_step in exit_steps:
            exit_steps.remove(trainer.global_step)
            raise SystemExit(9)

    monkeypatch.setattr(BestAndLast, "_save_checkpoint", save_and_exit)
    while exit_steps:
        with pytest.raises(SystemExit):
            train_toy(tmp_path / "resumed", *SCRIPTED_RUN)
    assert train_toy(tmp_path / "resumed", *SCRIPTED_RUN)["cd_l1"] == results["cd_l1"]
    actual = load_last_checkpoint(tmp_path / "resumed")
    for key in ("state_dict", "current_model_state", "global_step"):
        torch.testing.assert_close(actual[key], expected[key], rtol=0, atol=0)
    assert actual["lr_schedulers"] == expected["lr_schedulers"]

    train_toy(expected_directory, *SCRIPTED_RUN, "callbacks.early_stopping.patience=4")
    assert load_last_checkpoint(expected_directory)["global_step"] == 12


@skip_drawing()
def test_run_computes_monitored_score_and_keeps_length_of_its_scheduler(
    tmp_path, run_failing_command
):
    overrides = ("monitor=val/dcd", "schedule=one_cycle", "logger=[csv,tensorboard]")

    results = train_toy(tmp_path, *overrides, "optim.steps=4")

    assert results["dcd"] == pytest.approx(min(read_logged_values(tmp_path, "val/dcd")))
    (event_path,) = tmp_path.glob("tensorboard/events.*")
    assert b"val/dcd" in event_path.read_bytes()
    line = run_failing_command(
        "train", *TOY_RUN, *overrides, "optim.steps=6", f"run_dir={tmp_path}"
    )
    assert "its optim.schedule spans trainer.max_steps=4" in line


def test_unknown_tensorboard_argument_fails_before_run_starts(tmp_path, run_failing_command):
    overrides = ("logger=tensorboard", "+logger.tensorboard.flush_secs=5")
    line = run_failing_command(
        "train", *TOY_RUN, *overrides, "+logger.tensorboard.bogus=1", f"run_dir={tmp_path / 'run'}"
    )
    assert "logger.tensorboard.bogus: TensorBoard has no such argument" in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("monitor=f_score", "monitor must be one of val/cd_l1, val/cd_l2, val/f_score"),
        ("callbacks=[emma]", "callbacks=emma does not exist; choose from early_stopping, ema"),
        ("callbacks=null", "[] selects none"),
        ("callbacks=ema callbacks.ema.decay=2", "callbacks.ema: decay must be"),
        ("schedule=step +optim.schedule.every=2", "optim.schedule: StepLR.__init__() got"),
    ],
)
def test_train_with_invalid_option_fails_before_writing(
    tmp_path, run_failing_command, overrides, message
):
    line = run_failing_command("train", *TOY_RUN, *overrides.split(), f"run_dir={tmp_path}/run")
    assert message in line
    assert not (tmp_path / "run").exists()
