import json
import shutil
from pathlib import Path

import pytest
import torch

from pointmend import io
from pointmend.cli.main import main
from pointmend.data import FolderDataModule
from pointmend.experiments.runs.directory import read_run_config
from pointmend.experiments.runs.git_state import read_git_state
from pointmend.experiments.runs.record import read_record
from tests.data import dataset_files
from tests.experiments.helpers import TWO_SHAPES, export_random_model, read_metrics, train_toy
from tests.figures import skip_drawing
from tests.training.toy import run_command


@pytest.mark.slow
@skip_drawing()
def test_record_has_seed_versions_and_data_digests(tmp_path, run_failing_command):
    dataset_files.write_pcn_shapenet_completion(tmp_path / "data")
    command = ["train", "size=small", "model=fc", "data=pcn", "seed=7"]
    command += [f"data.root={tmp_path}/data", f"run_dir={tmp_path}/run"]

    assert main([*command, "trainer.max_steps=1"]) == 0

    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["seed"] == 7 and torch.__version__.startswith(record["versions"]["torch"])
    assert record["git"] == read_git_state(Path.cwd())
    assert set(record["data"]) == {"train", "val"}
    (tmp_path / "data/train/complete/02691156/b.pcd").unlink()
    assert "its data has changed" in run_failing_command(*command, "trainer.max_steps=2")
    assert (tmp_path / "run/metrics.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("change", ["added", "replaced", "touched"])
@skip_drawing()
def test_train_again_fails_only_if_data_changed(
    tmp_path, folder_training_command, run_failing_command, change
):
    run_command(tmp_path / "run", *folder_training_command)
    shape = FolderDataModule(tmp_path / "data").source("train").shapes[1]
    scan_path = tmp_path / f"data/partial/{shape.id}.npy"
    if change == "added":
        for subdirectory in ("complete", "partial"):
            shutil.copy(scan_path, tmp_path / f"data/{subdirectory}/new.npy")
    else:
        scale = 1.01 if change == "replaced" else 1
        io.write_points(scan_path, io.read_points(scan_path) * scale)

    for steps in (2, 3):  # the run is finished, and then is to be resumed
        overrides = (f"trainer.max_steps={steps}", f"run_dir={tmp_path}/run")
        command = (*folder_training_command, *overrides)
        if change == "touched":
            assert main(command) == 0
        else:
            assert "its data has changed" in run_failing_command(*command)


@pytest.mark.slow
@pytest.mark.usefixtures("exported_model")
@skip_drawing()
def test_train_after_init_file_changed_fails_and_keeps_results(run_failing_command):
    command = ("train", "init=model.safetensors", *TWO_SHAPES, "run_dir=run")
    assert main([*command, "optim.steps=1"]) == 0
    expected = read_metrics("run")

    export_random_model(1)

    for steps in (1, 2):  # the run is finished, and then is to be resumed
        line = run_failing_command(*command, f"optim.steps={steps}")
        assert "init=model.safetensors has changed since this run started" in line
    assert read_metrics("run") == expected


@pytest.mark.slow
@skip_drawing()
def test_train_again_with_another_name_only_renames_the_run(tmp_path):
    def read_names():
        return read_record(tmp_path)["name"], read_run_config(tmp_path)["name"]

    expected = train_toy(tmp_path, "trainer.max_steps=1", "name=Ours (v1), é")
    assert read_names() == ("Ours (v1), é",) * 2

    assert train_toy(tmp_path, "trainer.max_steps=1", "name=2") == expected
    assert read_names() == ("2", "2")
    assert not (tmp_path / "logs/version_1").exists()

    train_toy(tmp_path, "trainer.max_steps=2")
    assert read_names() == ("2", "2")
