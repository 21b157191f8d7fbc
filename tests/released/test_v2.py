"""Data stored by commit 25d14af opens, scores the same and resumes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from pointmend.cli.main import main
from pointmend.data.cache import CachedArrays
from pointmend.report.rows import group_rows
from pointmend.report.runs import find_runs
from tests.figures import skip_drawing
from tests.released.helpers import (
    MODEL_FILE_PATTERNS,
    QUIET_CPU,
    assert_predicts,
    read_first_resumed_step,
    read_last_step,
    run_command,
)

RELEASE_DIRECTORY = Path(__file__).parent / "v2"
EXPECTED = json.loads((RELEASE_DIRECTORY / "expected.json").read_text())
RUNS = EXPECTED["runs"]


def read_job_files():
    return {path: path.read_bytes() for path in Path("sweep").glob("*/**/*") if path.is_file()}


@pytest.mark.parametrize("pattern", MODEL_FILE_PATTERNS)
@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_model_file_predicts_stored_points(name, pattern):
    assert_predicts(pattern.format(name), np.load("scans/chair.npy"), np.load("outputs.npz")[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("adapointr", "ckpt=adapointr/checkpoints/best.ckpt data.root=pcn"),
        ("mend_solid", "ckpt=mend_solid.safetensors"),
    ],
)
def test_evaluate_with_stored_data_config_gives_stored_score(name, arguments):
    results = run_command(f"evaluate {arguments} {QUIET_CPU}", "test")
    assert results["cd_l1"] == pytest.approx(RUNS[name]["test"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
@skip_drawing()
def test_interrupted_run_resumes_to_stored_score(name):
    results = run_command(RUNS[name]["command"], name)
    assert results["cd_l1"] == pytest.approx(RUNS[name]["resumed"], rel=1e-3)
    assert read_first_resumed_step(name) >= 4
    assert read_last_step(name) == 8


@pytest.mark.slow
@skip_drawing()
def test_repeated_sweep_finds_finished_jobs_and_reports_stored_scores():
    stored_files = read_job_files()
    assert main(EXPECTED["sweep"].split()) == 0
    assert read_job_files() == stored_files
    assert main(["report", "sweep"]) == 0
    paths = Path("sweep").glob("*/test/metrics.json")
    scores = [json.loads(path.read_text())["cd_l1"] for path in paths]
    assert f"{1000 * np.mean(scores):.2f}" in Path("sweep/report.md").read_text()


@pytest.mark.slow
@skip_drawing()
def test_seed_added_to_stored_sweep_joins_its_row():
    assert main(EXPECTED["sweep"].replace("seed=0,1", "seed=1,2").split()) == 0
    (row,) = group_rows(find_runs(Path("sweep")))
    assert sorted(run.config["seed"] for run in row.runs) == [0, 1, 2]

    # Had the epoch limit stopped the stored runs early, they would be another experiment.
    for path in Path("sweep").glob("seed-[01]*/checkpoints/last.ckpt"):
        torch.save(torch.load(path, weights_only=True) | {"global_step": 1}, path)
    assert sorted(len(row.runs) for row in group_rows(find_runs(Path("sweep")))) == [1, 2]


@pytest.mark.slow
def test_complete_replaces_recorded_output_but_not_edited_one(run_failing_command):
    output = Path("completed/chair.npy")
    expected = np.load(output)
    stored_inode = output.stat().st_ino
    assert main(EXPECTED["complete"].split()) == 0
    assert output.stat().st_ino != stored_inode
    np.testing.assert_allclose(np.load(output), expected, atol=2e-5)
    np.save(output, expected[:5])
    assert "--overwrite" in run_failing_command(*EXPECTED["complete"].split())


def test_export_of_checkpoint_with_dataset_path_drops_it():
    checkpoint = Path("adapointr/checkpoints/best.ckpt")
    assert main(["export", str(checkpoint), "adapointr.safetensors"]) == 0
    assert b"/nonexistent" in checkpoint.read_bytes()
    assert b"/nonexistent" not in Path("adapointr.safetensors").read_bytes()


def test_stored_caches_open_without_rebuild(monkeypatch):
    monkeypatch.setenv("POINTMEND_CACHE", "cache")
    key = tuple(EXPECTED["cache"]["generated_key"])
    meshes = CachedArrays("generated-val", key, pytest.fail)
    assert meshes.read("vertices", 1).sum() == pytest.approx(EXPECTED["cache"]["vertex_sum"])

    # A packed cache's key has the absolute paths and timestamps of the dataset's files.
    (path,) = Path("cache").glob("packed-*/*.h5")
    monkeypatch.setattr("pointmend.data.cache.compute_digest", lambda _: path.stem)
    packed = CachedArrays(path.parent.name, None, pytest.fail)
    for index, subdirectory in enumerate(("complete", "partial")):
        expected = np.load(f"pcn/val/{subdirectory}/03001627/0.npy")
        np.testing.assert_array_equal(packed.read("points", index), expected)
