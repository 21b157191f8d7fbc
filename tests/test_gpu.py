"""What only a GPU can show. `make test-gpu` runs these with the operator tests."""

import pytest
import torch
from torch.testing import assert_close

import pointmend
from benchmarks.gpu.agreement import check_agreement
from benchmarks.gpu.training import check_training
from pointmend import ops
from pointmend.cli.main import main
from pointmend.evaluation.results import read_results
from pointmend.ops import dispatch
from tests.helpers import TINY_RUN, TRAINABLE_MODELS, sample_chair_clouds

pytestmark = pytest.mark.gpu


def run_searches(a, b):
    return [
        *ops.nearest(a, b),
        *ops.knn(a, b, 16),
        ops.knn(a[:, :2048], b, 100)[1],
        ops.ball_query(a, b, 0.05, 32),
        *(ops.farthest_point_sample(b[:, :size], 512) for size in (2048, 16384, None)),
        ops.farthest_point_sample(b, 8192),
        ops.chamfer(a, b),
        ops.chamfer(a[:, :2048], b[:, :2048]),
    ]


def test_searches_match_cpu_without_synchronization_or_distance_matrix():
    a = sample_chair_clouds(4, 16384)
    b = sample_chair_clouds(4, 40000, seed=1)
    gpu_clouds = (a.cuda(), b.cuda())
    run_searches(*gpu_clouds)  # compiles
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_sync_debug_mode("error")
    try:
        actual = run_searches(*gpu_clouds)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert dispatch.has_triton(gpu_clouds[0].device)
    assert torch.cuda.max_memory_allocated() < 200e6
    assert_close(actual, run_searches(a, b), check_device=False)


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_values_and_gradients_match_cpu(model):
    for record in check_agreement(model, "cuda", ["size=small"]):
        assert record["passed"], record


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_short_training_lowers_loss(model):
    modes = ["float32", "eager", "captured"]
    for record in check_training(model, "cuda", ["size=small"], modes, 60):
        assert record["passed"], record


@pytest.mark.parametrize("hardware", ["gpu", "gpu_amp"])
@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_train_command_writes_finite_score(model, hardware, tmp_path):
    overrides = [override for override in TINY_RUN if not override.startswith("hardware=")]
    overrides += [f"model={model}", f"hardware={hardware}", "trainer.max_steps=3"]
    assert main(["train", *overrides, f"run_dir={tmp_path}"]) == 0
    assert 0 < read_results(tmp_path)["cd_l1"] < float("inf")


def test_shipped_model_matches_cpu():
    scan = sample_chair_clouds(1, 1000)[0].numpy()
    actual, expected = (
        torch.from_numpy(pointmend.load("default", device).complete(scan, frame="canonical"))[None]
        for device in ("cuda", "cpu")
    )
    assert ops.chamfer(actual, expected) < 2e-3
