import csv
from pathlib import Path

import numpy as np
import pytest

import pointmend
from pointmend import io, training
from pointmend.cli.main import main
from pointmend.data import GeneratedDataModule
from pointmend.errors import InputError
from tests.experiments.helpers import (
    FEW_CHAIRS,
    TWO_SHAPES,
    evaluate_tiny,
    export_random_model,
    read_metrics,
    train_tiny,
)
from tests.figures import skip_drawing
from tests.processes import start_ranks_from_fork_server

pytestmark = pytest.mark.slow


@pytest.mark.distributed
def test_scores_do_not_depend_on_batch_size_or_rank_count(best_checkpoint, tmp_path, monkeypatch):
    start_ranks_from_fork_server(monkeypatch)
    checkpoint_override = f"ckpt={best_checkpoint}"
    expected = evaluate_tiny(tmp_path / "single", checkpoint_override, "data.batch_size=1")
    for name, override in ("batched", "data.batch_size=7"), ("ranks", "hardware=ddp_cpu"):
        results = evaluate_tiny(tmp_path / name, checkpoint_override, override)
        assert results["samples"] == 13
        assert results["cd_l1"] == pytest.approx(expected["cd_l1"], rel=1e-4)
        assert results["scan_alone"] == pytest.approx(expected["scan_alone"], rel=1e-6)
    with (tmp_path / "ranks/per_sample.csv").open() as stream:
        assert len({(row["category"], row["id"]) for row in csv.DictReader(stream)}) == 13


@skip_drawing()
def test_evaluate_vepcn_at_two_resolutions_gives_different_scores(tmp_path):
    train_tiny(tmp_path, "model=vepcn", "trainer.max_steps=1", *FEW_CHAIRS)
    overrides = (f"ckpt={tmp_path}/checkpoints/best.ckpt", "data.test_shapes=3")
    sparse_results = evaluate_tiny(tmp_path / "sparse", *overrides, "points=16")
    dense_results = evaluate_tiny(tmp_path / "dense", *overrides, "points=4096")
    assert sparse_results["cd_l1"] != dense_results["cd_l1"]


def test_evaluate_with_another_model_than_checkpoint_fails(
    tmp_path, best_checkpoint, run_failing_command
):
    overrides = (f"ckpt={best_checkpoint}", "model=vepcn", f"run_dir={tmp_path}/run")
    assert "holds another SFA" in run_failing_command("evaluate", *overrides)


def test_retrieval_evaluates_without_checkpoint_and_cannot_train(tmp_path, run_failing_command):
    assert evaluate_tiny(tmp_path / "a", "model=retrieval", "size=small")["samples"] == 13
    line = run_failing_command("train", "model=retrieval", f"run_dir={tmp_path}/b")
    assert "nothing to train" in line


@pytest.mark.usefixtures("exported_model")
def test_evaluate_after_checkpoint_was_replaced_rewrites_predictions():
    command = ["evaluate", "ckpt=model.safetensors", *TWO_SHAPES, "run_dir=run"]
    assert main([*command, "save_predictions=true"]) == 0
    old_score = read_metrics("run")["cd_l1"]

    export_random_model(1)
    assert main(command) == 0

    data = GeneratedDataModule(2, 2, 2, complete_points=64)
    file_score = training.evaluate("run/predictions", data)["cd_l1"]
    assert read_metrics("run")["cd_l1"] == pytest.approx(file_score) != old_score


@pytest.mark.usefixtures("exported_model")
def test_evaluate_function_leaves_no_prediction_of_earlier_evaluation():
    network = pointmend.load("model.safetensors").network
    large_data = GeneratedDataModule(2, 2, 2, complete_points=64)
    small_data = GeneratedDataModule(2, 2, 1, complete_points=64)
    training.evaluate(network, large_data, folder="run", save_predictions=True)
    io.write_points("run/predictions/cabinet/mine.ply", np.eye(3))

    with pytest.raises(InputError, match="holds the predictions of an earlier evaluation"):
        training.evaluate(network, small_data, folder="run")
    training.evaluate(network, small_data, folder="run", save_predictions=True)

    paths = {path.as_posix() for path in Path("run/predictions").glob("*/*")}
    assert paths == {"run/predictions/airplane/test-00000.ply", "run/predictions/cabinet/mine.ply"}
