"""The operators' times beside brute-force Triton kernels, plain torch and torch-fps."""

from functools import partial
from importlib.util import find_spec
from unittest import mock

import torch

from benchmarks.pipeline import sample_clouds
from benchmarks.timing import measure_seconds
from pointmend import ops
from pointmend.ops.backends import reference

NEIGHBOR_COUNT = 16
BALL_RADIUS = 0.1
BALL_SIZE = 32
MAX_EMD_POINTS = 2048
EMD_TOLERANCE = 0.01
NOISE_STD = 0.005


def _compute_chamfer_in_torch(a, b):
    a_to_b, _, b_to_a, _ = reference.nearest_both_ways(a, b, None, None)
    return (a_to_b.mean(1) + b_to_a.mean(1)) / 2


def _sample_sequentially(points, sample_count):
    """Run this library's Triton sampling without its parallel rounds."""
    with mock.patch("pointmend.ops.backends.triton.sampling.MIN_SAMPLES_FOR_ROUNDS", torch.inf):
        return ops.farthest_point_sample(points, sample_count)


def list_comparisons(a, b):
    """List ``(operator, our function, baseline name, its function, tolerance)`` for two batches.

    The results must agree within the relative tolerance. None skips that check.
    """
    pair = (a, b, None, None)
    sample_count = b.shape[1] // 2
    chamfer = ("Chamfer", partial(ops.chamfer, a, b))
    sampling = ("Sampling half", partial(ops.farthest_point_sample, b, sample_count))
    comparisons = [
        (*chamfer, "torch", partial(_compute_chamfer_in_torch, a, b), 1e-4),
        (*sampling, "torch", partial(reference.farthest_point_sample, b, None, sample_count), 0),
        (
            f"kNN, k = {NEIGHBOR_COUNT}",
            lambda: ops.knn(a, b, NEIGHBOR_COUNT)[1],
            "torch",
            lambda: reference.knn(*pair, NEIGHBOR_COUNT)[1],
            0,
        ),
        (
            f"Ball query, r = {BALL_RADIUS}",
            partial(ops.ball_query, a, b, BALL_RADIUS, BALL_SIZE),
            "torch",
            partial(reference.ball_query, *pair, BALL_RADIUS, BALL_SIZE),
            0,
        ),
    ]
    if a.shape[1] <= MAX_EMD_POINTS:
        emd = partial(ops.emd, tolerance=EMD_TOLERANCE)
        emd_on_cpu = partial(emd, a.cpu(), b.cpu())
        comparisons.append(("EMD", partial(emd, a, b), "our CPU kernel", emd_on_cpu, EMD_TOLERANCE))
    if not a.is_cuda:
        return comparisons

    from benchmarks.gpu import brute_force

    comparisons += [
        (*chamfer, "brute force in Triton", partial(brute_force.compute_chamfer, a, b), 1e-4),
        (*sampling, "sequential in Triton", partial(_sample_sequentially, b, sample_count), 0),
    ]
    if find_spec("torch_fps"):
        from torch_fps import farthest_point_sampling

        mask = torch.ones_like(b[..., 0], dtype=torch.bool)
        options = {"random_start": False, "validate": False, "assume_finite": True}
        sample = partial(farthest_point_sampling, b, mask, sample_count, **options)
        comparisons.append((*sampling, "torch-fps", sample, None))  # it rounds differently
    return comparisons


def time_operators(device, shapes):
    """Yield a record for each operator and baseline, at each ``(batch size, point count)``."""
    for batch_size, point_count in shapes:
        a = sample_clouds("chair", range(batch_size), point_count).to(device)
        b = sample_clouds("chair", range(batch_size), point_count).to(device)
        a += NOISE_STD * torch.randn_like(a)
        for operator, function, baseline, run_baseline, tolerance in list_comparisons(a, b):
            actual = function().cpu().double()
            expected = run_baseline().cpu().double()
            yield {
                "section": "operators",
                "operator": operator,
                "batch_size": batch_size,
                "point_count": point_count,
                "seconds": measure_seconds(function, 0.05),
                "baseline": baseline,
                "baseline_seconds": measure_seconds(run_baseline, 0.05),
                "passed": tolerance is None or actual.allclose(expected, rtol=tolerance, atol=0),
            }
