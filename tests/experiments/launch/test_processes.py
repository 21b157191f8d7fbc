"""Which process starts the ranks of a job: on one machine, under torchrun and under Slurm."""

import signal

import pytest
from pytorch_lightning.plugins.environments import LightningEnvironment

from pointmend.cli.main import main
from pointmend.experiments.config.composition import compose
from pointmend.experiments.launch.processes import needs_launch
from pointmend.experiments.trainer import choose_hardware
from pointmend.training.callbacks import SeedEachStep
from tests.experiments.helpers import TWO_TOY_STEPS, train_toy
from tests.figures import skip_drawing


@pytest.fixture
def first_srun_task(monkeypatch, tmp_path):
    """Set the environment of the first of two tasks, and work in a new directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "2")
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", "2")
    monkeypatch.setenv("SLURM_PROCID", "0")


@pytest.mark.parametrize("preset", ["auto", "cpu", "gpu", "gpu_amp", "ddp", "ddp_nodes"])
def test_any_preset_with_two_devices_launches_ranks_with_plain_ddp(preset):
    config = compose("train", [f"hardware={preset}", "hardware.devices=2"])
    assert needs_launch(config) and choose_hardware(config).strategy == "ddp"


@pytest.mark.usefixtures("first_srun_task")
def test_job_with_two_devices_is_rank_under_srun_but_not_in_batch_script(monkeypatch):
    config = compose("train", ["hardware.devices=2"])
    hardware = choose_hardware(config)
    assert hardware.strategy == "ddp" and not hardware.cluster.auto_requeue

    monkeypatch.setenv("ENVIRONMENT", "BATCH")
    hardware = choose_hardware(config)
    assert needs_launch(config) and hardware.strategy == "ddp"
    assert isinstance(hardware.cluster, LightningEnvironment)


@pytest.mark.slow
@pytest.mark.usefixtures("first_srun_task")
@skip_drawing()
def test_job_with_one_device_under_srun_runs_independently():
    assert main(["train", *TWO_TOY_STEPS]) == 0


def test_torchrun_without_run_dir_fails(monkeypatch, tmp_path, run_failing_command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    assert "add run_dir=DIR" in run_failing_command("train", *TWO_TOY_STEPS)


@pytest.mark.usefixtures("first_srun_task")
def test_srun_without_run_dir_fails_except_under_submitit(monkeypatch, run_failing_command):
    # The invalid seed stops the job after the check of its directory.
    command = ("train", *TWO_TOY_STEPS, "hardware.devices=2", "seed=-1")
    assert "add run_dir=DIR" in run_failing_command(*command)
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    assert "seed must be" in run_failing_command(*command)


@pytest.mark.slow
@skip_drawing()
def test_sigterm_under_submitit_reaches_original_handler(monkeypatch, tmp_path):
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setattr(
        SeedEachStep, "on_train_batch_start", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    handler_calls = []
    original_handler = signal.signal(signal.SIGTERM, lambda *_: handler_calls.append(True))
    try:
        assert train_toy(tmp_path, "trainer.max_steps=2")["step"] == len(handler_calls) == 2
    finally:
        signal.signal(signal.SIGTERM, original_handler)
