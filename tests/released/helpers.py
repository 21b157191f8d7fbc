"""Checks that apply to the stored files of every release."""

import csv
import json
from pathlib import Path

import numpy as np
import torch

import pointmend
from pointmend.cli.main import main
from pointmend.training import CompletionModule

QUIET_CPU = "hardware=cpu trainer.enable_progress_bar=false"
MODEL_FILE_PATTERNS = ("{}/checkpoints/best.ckpt", "{}.safetensors")


def run_command(command, run_directory):
    """Run a command that is given as one string, and return its ``metrics.json``."""
    assert main([*command.split(), f"run_dir={run_directory}"]) == 0
    return json.loads(Path(run_directory, "metrics.json").read_text())


def assert_predicts(model_path, scan, expected_points):
    """Check the output, (M, 3), for a scan, (N, 3), with both ways to load a model file."""
    batch = torch.from_numpy(scan)[None]
    completer = pointmend.load(model_path)
    module = CompletionModule.load_from_checkpoint(model_path).eval()
    for network in (completer.network, module.network):
        with torch.no_grad():
            np.testing.assert_allclose(network.predict(batch)[0], expected_points, atol=2e-5)


def read_first_resumed_step(run_directory):
    """Return the first step that the run logged after it was resumed."""
    with Path(run_directory, "logs/version_1/metrics.csv").open() as stream:
        return min(int(row["step"]) for row in csv.DictReader(stream))


def read_last_step(run_directory):
    return torch.load(f"{run_directory}/checkpoints/last.ckpt", weights_only=True)["global_step"]
