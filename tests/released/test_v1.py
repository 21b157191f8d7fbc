"""Data stored by commit 459e18c opens, scores the same and resumes."""

import json
from pathlib import Path

import numpy as np
import pytest

from pointmend.cli.main import main
from pointmend.data import FolderDataModule
from tests.figures import skip_drawing
from tests.released.helpers import (
    MODEL_FILE_PATTERNS,
    QUIET_CPU,
    assert_predicts,
    read_first_resumed_step,
    read_last_step,
    run_command,
)

RELEASE_DIRECTORY = Path(__file__).parent / "v1"
RUNS = json.loads((RELEASE_DIRECTORY / "expected.json").read_text())
# MendNet's loss now draws other random numbers, and VE-PCN's normalization is more accurate.
RESUME_TOLERANCES = {"sfa": 1e-3, "vepcn": 1e-2, "mend": 3e-2}


@pytest.mark.slow
@pytest.mark.parametrize("pattern", MODEL_FILE_PATTERNS)
@pytest.mark.parametrize("name", RUNS)
def test_model_file_gives_stored_points_and_score(name, pattern):
    path = pattern.format(name)
    outputs = np.load("outputs.npz")
    assert_predicts(path, outputs["scan"], outputs[name])
    results = run_command(f"evaluate ckpt={path} {RUNS[name]['data']} {QUIET_CPU}", "test")
    assert results["cd_l1"] == pytest.approx(RUNS[name]["test"], rel=1e-4)


@pytest.mark.slow
def test_evaluate_without_data_override_finds_dataset_through_run_directory():
    results = run_command(f"evaluate ckpt=sfa/checkpoints/best.ckpt {QUIET_CPU}", "test")
    assert results["dataset"] == "folder"
    assert results["cd_l1"] == pytest.approx(RUNS["sfa"]["test"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
@skip_drawing()
def test_interrupted_run_resumes_to_stored_score_and_can_be_extended(name):
    command = RUNS[name]["command"]
    results = run_command(command, name)
    assert results["cd_l1"] == pytest.approx(RUNS[name]["resumed"], rel=RESUME_TOLERANCES[name])
    assert read_first_resumed_step(name) >= 4

    run_command(f"{command} optim.steps=9", name)
    assert read_last_step(name) == 9
    assert main(["report", name]) == 0


@pytest.mark.slow
@skip_drawing()
def test_fine_tuning_with_zero_learning_rate_keeps_score():
    overrides = f"{RUNS['mend']['data']} {QUIET_CPU}"
    expected = run_command(f"evaluate ckpt=mend.safetensors split=val {overrides}", "initial")
    command = f"train init=mend.safetensors optim.steps=1 optim.lr=0 {overrides}"
    assert run_command(command, "tuned")["cd_l1"] == pytest.approx(expected["cd_l1"], rel=1e-5)


def test_prepared_dataset_has_all_clouds_and_edges():
    data = FolderDataModule("prepared")
    for split in ("train", "val", "test"):
        source = data.source(split)
        paths = sorted(Path("prepared", split).glob("complete/*/*"))
        assert len(source.shapes) == len(paths) > 0
        for index, path in enumerate(paths):
            np.testing.assert_array_equal(source.complete(index), np.load(path))
            assert len(source.stored_edges(index, data.edges))
