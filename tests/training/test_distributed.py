"""Several ranks: how they start and stop, and what they compute."""

import multiprocessing
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment

from pointmend.errors import InputError
from pointmend.experiments.config.composition import compose
from pointmend.experiments.launch import processes, ranks
from pointmend.experiments.trainer import build_trainer
from tests.processes import run_python
from tests.training.toy import TOY_DATA, TOY_MODEL, TOY_RUN, load_last_checkpoint, run_command

EMA = "+trainer.callbacks=[{_target_:pytorch_lightning.callbacks.EMAWeightAveraging,decay:0.5}]"
SCHEDULE = "optim.schedule={_target_:pointmend.training.schedules.Staircase,every:2,factor:0.7}"
SALLOC_TASK = {
    "SLURM_JOB_NAME": "interactive",
    "SLURM_NODELIST": "127.0.0.1",
    "SLURM_NODEID": "0",
    "SLURM_NTASKS": "2",
    "SLURM_STEP_ID": "0",
}


def assert_same_training_state(actual, expected):
    assert (actual["global_step"], actual["epoch"]) == (expected["global_step"], expected["epoch"])
    for key in ("state_dict", "current_model_state", "lr_schedulers"):
        torch.testing.assert_close(actual[key], expected[key], rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.distributed
def test_two_ranks_with_ema_match_one_process_and_resume_on_one(tmp_path, capfd):
    overrides = "data.global_batch_size=4", "optim.lr=0.01", SCHEDULE
    command = "train", *TOY_MODEL, *TOY_DATA, *overrides, "model.noise_source=torch", EMA
    results = {
        name: run_command(tmp_path / name, *command, f"hardware={name}", "trainer.max_steps=6")
        for name in ("cpu", "ddp_cpu")
    }
    assert "Warning" not in capfd.readouterr().err
    assert results["ddp_cpu"]["samples"] == 3
    assert results["ddp_cpu"]["cd_l1"] == pytest.approx(results["cpu"]["cd_l1"], rel=1e-5)
    assert_same_training_state(*(load_last_checkpoint(tmp_path / name) for name in results))

    # Step 6 is in the middle of the second epoch.
    for name in ("ddp_cpu", "uninterrupted"):
        run_command(tmp_path / name, *command, "hardware=cpu", "trainer.max_steps=10")
    assert_same_training_state(
        load_last_checkpoint(tmp_path / "ddp_cpu"), load_last_checkpoint(tmp_path / "uninterrupted")
    )


@pytest.mark.slow
@pytest.mark.distributed
def test_tasks_inside_salloc_train_together_and_stop_when_one_loss_is_nan(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    model = "model._target_=tests.training.toy.NanOnSecondRank"
    overrides = *TOY_RUN, model, "hardware.devices=2", "data.batch_size=4", f"run_dir={tmp_path}"

    def run_task(rank):
        variables = SALLOC_TASK | address | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}
        command = "-m", "pointmend", "train", *overrides
        return run_python(*command, cwd=Path(__file__).parents[2], env=os.environ | variables)

    with ThreadPoolExecutor(2) as pool:
        tasks = list(pool.map(run_task, "01"))

    for task in tasks:
        assert "not finite at step 3, in: unstable." in task.stderr
        assert task.returncode == 1
    checkpoint = load_last_checkpoint(tmp_path)
    assert (checkpoint["global_step"], checkpoint["epoch"]) == (2, 0)  # 16 shapes, 8 in a step


@pytest.fixture(scope="module")
def two_device_config():
    return compose("train", ["hardware=ddp_cpu"])


def set_environment(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("job_name", ["interactive", "bash", "train"])
def test_srun_task_is_its_rank_in_plain_ddp(monkeypatch, tmp_path, two_device_config, job_name):
    task = {"SLURM_JOB_NAME": job_name, "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}
    set_environment(monkeypatch, SALLOC_TASK | task)
    try:
        trainer = build_trainer(two_device_config, [], tmp_path)
        assert (trainer.global_rank, trainer.world_size) == (1, 2)
        assert not processes.needs_launch(two_device_config)
        with pytest.raises(InputError, match=r"started 2 tasks, but hardware\.devices=4"):
            trainer.strategy.cluster_environment.validate_settings(4, 1)
    finally:
        LightningEnvironment().set_global_rank(0)  # Lightning keeps the rank in a global


@pytest.mark.parametrize(
    "variables",
    [
        {"ENVIRONMENT": "BATCH"},
        {"SLURM_STEP_ID": "4294967290", "SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_STEP_ID": "0", "SLURM_PTY_PORT": "1"},
    ],
    ids=["batch script", "salloc shell", "srun --pty shell"],
)
def test_command_without_srun_in_slurm_job_launches_its_ranks(
    monkeypatch, two_device_config, variables
):
    set_environment(monkeypatch, {"SLURM_NTASKS": "2", "SLURM_PROCID": "0"} | variables)
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert processes.needs_launch(two_device_config)


def fail_on_second_rank(config, directory, failure):
    if os.environ["LOCAL_RANK"] == "0":
        time.sleep(600)  # as in a collective operation
    if failure == "exit":
        os._exit(9)
    raise failure


@pytest.mark.distributed
@pytest.mark.skipif(sys.platform != "linux", reason="forks, which spares the ranks their imports")
@pytest.mark.parametrize(
    ("failure", "expected_class", "message"),
    [
        (InputError("a.ply: is corrupt"), InputError, "a.ply: is corrupt"),
        (KeyError("bug"), RuntimeError, "(?s)local rank 1 failed.*KeyError: 'bug'"),
        ("exit", ChildProcessError, "local rank 1 ended with exit code 9"),
    ],
)
def test_launch_ranks_with_one_failing_rank_stops_all_and_raises(
    monkeypatch, tmp_path, two_device_config, failure, expected_class, message
):
    monkeypatch.setattr(ranks, "_RANK_START_METHOD", "fork")
    monkeypatch.setattr(ranks, "_CLEANUP_TIMEOUT", 0)
    with pytest.raises(expected_class, match=message):
        ranks.launch_ranks(fail_on_second_rank, two_device_config, tmp_path, failure)
    assert not [child for child in multiprocessing.active_children() if "rank" in child.name]
