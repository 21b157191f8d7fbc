"""Sweeps whose jobs have several ranks."""

import os
import socket
import subprocess
import sys

import pytest

from pointmend import training
from pointmend.cli.main import main
from pointmend.data import GeneratedDataModule
from pointmend.inference import load_network
from tests.experiments.helpers import TWO_TINY_STEPS, read_job_metrics, read_metrics
from tests.helpers import TINY_RUN, TRAINABLE_MODELS
from tests.processes import start_ranks_from_fork_server
from tests.training.toy import load_last_checkpoint

pytestmark = [pytest.mark.slow, pytest.mark.distributed]


def test_sweep_on_two_devices_trains_networks_with_unused_parameters(tmp_path, monkeypatch):
    start_ranks_from_fork_server(monkeypatch)
    # With this loss, some parameters of both networks get no gradient.
    overrides = ["model=vepcn,mend", "loss=chamfer", "hardware.devices=2", "trainer.max_steps=3"]
    overrides += ["data.batch_size=4", "data.val_shapes=2", "+tests.test=null", "callbacks=ema"]

    assert main(["train", "-m", *TINY_RUN, *overrides, f"hydra.sweep.dir={tmp_path}"]) == 0

    job_directories = list(tmp_path.glob("model-*"))
    assert [read_metrics(directory)["samples"] for directory in job_directories] == [2, 2]
    for directory in job_directories:
        assert load_last_checkpoint(directory)["epoch"] == 1  # each rank had half of the data
        # Each rank has its own average of batch norm's buffers, and validation must use rank 0's.
        network = load_network(directory / "checkpoints/best.ckpt")
        data = GeneratedDataModule(16, 2, 13, complete_points=512)
        expected = training.evaluate(network, data, "val")["cd_l1"]
        assert read_metrics(directory)["cd_l1"] == pytest.approx(expected, rel=1e-4)


def test_sweep_of_every_model_runs_on_two_nodes_under_torchrun(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port}"]
    command = ["-m", "pointmend", "train", "-m", f"model={','.join(TRAINABLE_MODELS)}"]
    command += [override for override in TWO_TINY_STEPS if not override.startswith("hardware=")]
    command += ["hardware=ddp_nodes", "hardware.accelerator=cpu", "hardware.devices=1"]
    command += ["hardware.precision=32", "+tests.test.split=test", f"run_dir={tmp_path}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}

    nodes = [
        subprocess.Popen([*torchrun, f"--node-rank={rank}", *command], env=environment)
        for rank in (0, 1)
    ]
    try:
        assert [node.wait(600) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()

    sample_counts = {name: job["samples"] for name, job in read_job_metrics(tmp_path).items()}
    assert sample_counts == {f"model-{model}": 2 for model in TRAINABLE_MODELS}
    test_sample_counts = [read_metrics(path)["samples"] for path in tmp_path.glob("*/test")]
    assert test_sample_counts == [3] * len(TRAINABLE_MODELS)
    (sfa_directory,) = tmp_path.glob("model-sfa_rfa_*")
    assert load_last_checkpoint(sfa_directory)["epoch"] == 1  # each rank had half of the data
