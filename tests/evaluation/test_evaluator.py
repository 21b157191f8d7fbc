"""``training.evaluate`` with a network."""

import json

import pytest
import torch
from torch import nn

from pointmend import training
from pointmend.data import GeneratedDataModule
from pointmend.errors import InputError
from pointmend.networks import Completion, CompletionNetwork
from tests.training.user_code import make_tiny_data


@pytest.fixture(scope="module")
def data():
    options = {"categories": ["car", "vessel"], "input_points": 32, "batch_size": 3}
    return GeneratedDataModule(4, 4, 4, complete_points=128, **options)


def test_evaluate_returns_results_and_leaves_arguments_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = nn.Sequential(nn.Identity()).train()
    data = make_tiny_data(input_points=4096)

    results = training.evaluate(network, data, "val")

    assert (results["dataset"], results["split"], results["samples"]) == ("generated", "val", 4)
    assert results["cd_l2"] == pytest.approx(results["scan_alone"]["cd_l2"], rel=0.02)
    assert network.training
    assert data.test_split == "test"
    assert not list(tmp_path.iterdir())


def test_evaluate_with_output_directory_returns_contents_of_metrics_file(data, tmp_path):
    results = training.evaluate(nn.Identity(), data, folder=tmp_path, n_points=8)
    assert results == json.loads((tmp_path / "metrics.json").read_text())


class HalfScaleStage(CompletionNetwork):
    """Returns its input, with a stage whose points and targets are scaled by one half."""

    def forward(self, partial):
        labelers = {"half": lambda complete: complete / 2}
        return Completion(partial, {"half": partial / 2}, labellers=labelers)


@pytest.mark.slow
def test_evaluate_stage_compares_with_target_of_that_stage():
    data = GeneratedDataModule(4, 4, 4, complete_points=64, input_points=16)
    output_score = training.evaluate(HalfScaleStage(), data, stage=None)["cd_l1"]
    stage_score = training.evaluate(HalfScaleStage(), data, stage="half")["cd_l1"]
    assert stage_score == pytest.approx(output_score / 2)


@pytest.mark.slow
def test_evaluate_runs_network_without_tf32_and_restores_it(data):
    tf32_flags = set()

    class FlagRecorder(nn.Module):
        def forward(self, partial):
            tf32_flags.add(torch.backends.cudnn.allow_tf32)
            tf32_flags.add(torch.backends.cuda.matmul.allow_tf32)
            return partial

    torch.set_float32_matmul_precision("high")
    try:
        training.evaluate(FlagRecorder(), data)
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert tf32_flags == {False}


@pytest.mark.slow
def test_evaluate_with_point_counts_resizes_clouds_at_any_batch_size(data, monkeypatch):
    def compute_score(**options):
        return training.evaluate(nn.Identity(), data, **options)["cd_l1"]

    scores = {point_count: compute_score(n_points=point_count) for point_count in (8, 32, 100)}
    assert scores[8] > scores[32] > scores[100]
    assert scores[32] == compute_score()

    subset_score = compute_score(n_points=100, target_points=100)
    monkeypatch.setattr(data, "batch_size", 1)
    single_sample_score = compute_score(n_points=100, target_points=100)
    assert single_sample_score == pytest.approx(subset_score) != scores[100]
    with pytest.raises(InputError, match="a target has only 128 points"):
        compute_score(target_points=129)
