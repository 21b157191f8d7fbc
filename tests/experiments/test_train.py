import errno
from functools import partial
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import Timer

import pointmend
from pointmend.losses import Repulsion
from tests.experiments.helpers import (
    FEW_CHAIRS,
    TWO_TOY_STEPS,
    evaluate_tiny,
    read_metrics,
    train_tiny,
    train_toy,
)
from tests.figures import skip_drawing
from tests.helpers import TINY_RUN, TRAINABLE_MODELS
from tests.training.toy import load_last_checkpoint

pytestmark = pytest.mark.slow


def test_train_writes_config_checkpoints_figure_and_scores(trained_run_directory):
    for name in ("config.yaml", "checkpoints/best.ckpt", "samples.png"):
        assert (trained_run_directory / name).stat().st_size > 0
    results = read_metrics(trained_run_directory)
    assert (results["samples"], len(results["per_category"]), results["split"]) == (8, 8, "val")
    assert load_last_checkpoint(trained_run_directory)["pointmend"]["format_version"] == 1


def test_train_reports_score_of_best_checkpoint(trained_run_directory, best_checkpoint, tmp_path):
    expected = evaluate_tiny(tmp_path, f"ckpt={best_checkpoint}", "split=val")
    assert read_metrics(trained_run_directory)["cd_l1"] == expected["cd_l1"]


@pytest.mark.parametrize(
    ("overrides", "step_count"),
    [
        (["trainer.max_steps=1"], 1),
        (["trainer.max_epochs=1", "trainer.check_val_every_n_epoch=5"], 2),
        (["trainer.max_epochs=1", "trainer.limit_val_batches=0"], 2),
        (["trainer.max_epochs=1", "trainer.limit_train_batches=1"], 1),
        (["trainer.max_epochs=1", "data.batch_size=15"], 2),  # the last batch has one sample
        (["trainer.max_epochs=1", "trainer.accumulate_grad_batches=3"], 1),
        (["trainer.max_time={microseconds:1}"], 1),
        (["trainer.fast_dev_run=true"], 1),
    ],
)
@skip_drawing()
def test_train_with_any_limit_ends_with_validation(tmp_path, overrides, step_count):
    assert train_toy(tmp_path, *overrides)["step"] == step_count
    assert load_last_checkpoint(tmp_path)["global_step"] == step_count


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_every_model_trains_evaluates_and_completes(tmp_path, model):
    overrides = (f"model={model}", "trainer.max_steps=2", "data.occlusion.ratio=0.25")
    train_tiny(tmp_path, *overrides, *FEW_CHAIRS)
    path = tmp_path / "checkpoints/best.ckpt"
    assert evaluate_tiny(tmp_path / "test", f"ckpt={path}", "data.test_shapes=3")["samples"] == 3
    assert pointmend.load(path).complete(torch.rand(50, 3) * 100, 3000).shape == (3000, 3)


def test_train_with_nan_loss_names_term_and_keeps_checkpoint(
    tmp_path, monkeypatch, run_failing_command
):
    factors = iter([1, 1, 1, 1, torch.nan])  # the trial step, and then steps 0 to 3
    forward = Repulsion.forward
    monkeypatch.setattr(Repulsion, "forward", lambda *inputs: forward(*inputs) * next(factors))

    line = run_failing_command("train", *TINY_RUN, *FEW_CHAIRS, f"run_dir={tmp_path}")

    assert "at step 3, in: repulsion." in line
    checkpoint = load_last_checkpoint(tmp_path)
    assert checkpoint["global_step"] == 2
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())


def test_train_with_too_few_target_points_for_loss_fails_before_writing(
    tmp_path, run_failing_command
):
    overrides = ("model=pcn", "loss=pcn_emd", f"run_dir={tmp_path}/run")
    assert "the targets have only 256" in run_failing_command("train", *TINY_RUN, *overrides)
    assert not (tmp_path / "run").exists()


def test_train_on_full_disk_names_checkpoint(tmp_path, monkeypatch, run_failing_command):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "no room")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    line = run_failing_command("train", *TWO_TOY_STEPS, f"run_dir={tmp_path}")
    assert "best.ckpt: No space left on device" in line


@skip_drawing()
def test_schedule_follows_max_time_only_without_another_limit(tmp_path, monkeypatch):
    def count_one_second_per_step(timer, trainer, module, stage):
        timer.time_elapsed = lambda *_: float(trainer.global_step)

    def train_for_six_seconds(name, *limits):
        overrides = ("model=fc", "trainer.max_time=00:00:00:06", *FEW_CHAIRS, *limits)
        train_tiny(tmp_path / name, *overrides)
        checkpoint = load_last_checkpoint(tmp_path / name)
        assert checkpoint["global_step"] == 6
        return checkpoint["optimizer_states"][0]["param_groups"][0]["lr"]

    monkeypatch.setattr(Timer, "setup", count_one_second_per_step)
    peak_rate = 4e-3
    assert train_for_six_seconds("time", "optim.steps=-1", "optim.epochs=-1") < 0.1 * peak_rate
    assert train_for_six_seconds("steps", "optim.steps=60") > 0.5 * peak_rate


@skip_drawing()
def test_train_with_compile_traces_once_and_matches_eager(tmp_path, monkeypatch):
    graphs = []

    def record_graph(graph, _inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    overrides = ("model=pcn", "trainer.max_steps=4", "loss.ramps.final.steps=[1,2,3]", *FEW_CHAIRS)
    overrides += ("callbacks=ema",)

    results = train_tiny(tmp_path / "compiled", *overrides, "compile=true")
    expected = train_tiny(tmp_path / "eager", *overrides, "compile=false")

    assert len(graphs) == 1  # neither the ramp nor the validated average recompiles
    assert results["cd_l1"] == pytest.approx(expected["cd_l1"], rel=1e-4)


@pytest.mark.filterwarnings("error")
def test_train_with_final_test_emits_no_warning(tmp_path):
    train_toy(tmp_path, "trainer.max_steps=2", "+tests.test.split=test")
    assert (tmp_path / "test/metrics.json").exists()
