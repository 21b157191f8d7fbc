import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from pointmend.networks.blocks import BatchNorm, Linear, normalise
from pointmend.networks.blocks.batch_norm import BatchNorm3d
from pointmend.networks.blocks.instance_norm import instance_norm
from pointmend.networks.blocks.volume_sequential import VolumeSequential
from pointmend.networks.blocks.volumes import rows_to_volume, volume_to_rows
from tests.helpers import perturb_parameters
from tests.networks.helpers import compute_relative_error, list_float_buffers

pytestmark = pytest.mark.slow

GRID_SIZE = 32
WIDTH = 8
convert_to_sync = nn.SyncBatchNorm.convert_sync_batchnorm


def sample_sparse_rows():
    """Return the rows of four volumes that, like a scan's, have one value in 98% of the cells."""
    is_occupied = torch.rand(4, GRID_SIZE**3, 1) < 0.02
    return torch.randn(4, GRID_SIZE**3, WIDTH) * is_occupied + 0.3 * torch.randn(WIDTH)


def apply_as_volume(layer, rows):
    return volume_to_rows(layer(rows_to_volume(rows, GRID_SIZE)))


# For each norm, the function that builds it and the function that applies it to rows.
NORMS = {
    "rows": (lambda: BatchNorm(WIDTH), normalise),
    "converted_rows": (lambda: convert_to_sync(BatchNorm(WIDTH)), normalise),
    "volume": (lambda: VolumeSequential(BatchNorm3d(WIDTH)), apply_as_volume),
    "converted_volume": (
        lambda: convert_to_sync(VolumeSequential(BatchNorm3d(WIDTH))),
        apply_as_volume,
    ),
    "instance": (nn.Identity, lambda _, rows: apply_as_volume(instance_norm, rows)),
}


@pytest.mark.parametrize("norm_name", NORMS)
def test_float32_norm_on_sparse_volumes_matches_float64(norm_name):
    build_norm, apply_norm = NORMS[norm_name]
    norm = perturb_parameters(build_norm())
    rows = sample_sparse_rows()
    grad_output = sample_sparse_rows() + rows

    def compute_results(dtype):
        layer = copy.deepcopy(norm).to(dtype)
        inputs = rows.to(dtype, copy=True).requires_grad_()
        output = apply_norm(layer, inputs)
        output.backward(grad_output.to(dtype))
        return [output, inputs.grad, *list_float_buffers(layer)]

    results = zip(compute_results(torch.float32), compute_results(torch.float64), strict=True)
    for actual, expected in results:
        assert compute_relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("row_count", [32_768, 30_001])
def test_folded_into_in_float32_matches_float64_layers(row_count):
    layer = Linear(WIDTH, WIDTH)
    norm = BatchNorm(WIDTH)
    rows = sample_sparse_rows()[:, :row_count]

    actual = functional.linear(rows, *norm.folded_into(layer, rows))
    expected = nn.Sequential(layer, norm).double()(rows.double())

    assert compute_relative_error(actual, expected) < 3e-6


@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}]
)
def test_batch_norms_with_each_option_match_torch(options):
    torch_norm = nn.BatchNorm3d(3, **options).double()
    volume_norm = BatchNorm3d(3, **options).double()
    row_norm = BatchNorm(3, **options).double()
    for training in (True, True, False):
        volume = torch.randn(2, 3, 6, 6, 6).double() * 2 + 1
        expected = torch_norm.train(training)(volume)
        assert_close(volume_norm.train(training)(volume), expected)
        assert_close(row_norm.train(training)(volume_to_rows(volume)), volume_to_rows(expected))
        assert_close(volume_norm.state_dict(), torch_norm.state_dict())
        assert_close(row_norm.state_dict(), torch_norm.state_dict())
