"""``convolve_cubes`` against torch's ``conv3d``."""

import ctypes
import platform

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from pointmend import ops
from pointmend.ops import convolution, registry
from pointmend.ops.backends.numba import winograd

pytestmark = pytest.mark.slow

M_PERTURB = -6  # a parameter of glibc's mallopt
channel_counts = st.sampled_from([16, 17, 33, 65])


@settings(max_examples=12)
@given(
    st.integers(1, 3), st.sampled_from([4, 8, 12]), channel_counts, channel_counts, st.booleans()
)
def test_convolve_cubes_with_winograd_matches_float64_values_and_gradients(
    monkeypatch, batch_size, size, in_channels, out_channels, is_channels_last
):
    monkeypatch.setattr(convolution, "WINOGRAD_MIN_CELLS_PER_CHANNEL", 0)
    monkeypatch.setattr(winograd, "TILES_PER_CHUNK", 8)  # several chunks, the last one incomplete
    volume = torch.randn(batch_size, in_channels, size, size, size)
    if is_channels_last:
        volume = volume.contiguous(memory_format=torch.channels_last_3d)
    inputs = [volume, torch.randn(out_channels, in_channels, 3, 3, 3), torch.randn(out_channels)]
    float64_inputs = [tensor.double().requires_grad_() for tensor in inputs]

    output = ops.convolve_cubes(*(tensor.requires_grad_() for tensor in inputs))
    assert "Winograd" in output.grad_fn.name()

    expected_output = functional.conv3d(*float64_inputs, padding=1)
    grad_output = torch.randn_like(output)
    gradients = torch.autograd.grad(output, inputs, grad_output)
    expected_gradients = torch.autograd.grad(expected_output, float64_inputs, grad_output.double())
    pairs = zip((output, *gradients), (expected_output, *expected_gradients), strict=True)
    for actual, expected in pairs:
        assert (actual - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize(("size", "dilation"), [(16, 2), (4, 1), (2, 1)])
def test_convolve_cubes_with_dilation_or_small_volume_matches_conv3d(size, dilation):
    shapes = [(1, 16, size, size, size), (17, 16, 3, 3, 3), (17,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    actual = ops.convolve_cubes(*inputs, dilation)
    expected = functional.conv3d(*inputs, padding=dilation, dilation=dilation)
    assert_close(actual, expected)
    grad_output = torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, inputs, grad_output),
        torch.autograd.grad(expected, inputs, grad_output),
    )


def test_convolve_cubes_compiles_without_graph_break():
    shapes = [(1, 16, 16, 16, 16), (16, 16, 3, 3, 3), (16,)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    compiled = torch.compile(ops.convolve_cubes, fullgraph=True, backend="aot_eager")
    actual = compiled(*inputs).square().mean()
    expected = ops.convolve_cubes(*inputs).square().mean()
    assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("shape", [(1, 16, 14, 14, 14), (1, 3, 16, 16, 16), (1, 16, 16, 16, 8)])
def test_convolve_cubes_with_shape_that_winograd_rejects_uses_conv3d(shape):
    volume = torch.randn(shape)
    weight = torch.randn(16, shape[1], 3, 3, 3)
    bias = torch.randn(16)
    expected = functional.conv3d(volume, weight, bias, padding=1)
    assert torch.equal(ops.convolve_cubes(volume, weight, bias), expected)
    with pytest.raises(ValueError, match="volume must have shape"):
        registry.winograd_convolution(volume.movedim(1, -1), weight.movedim(0, -1), bias)


@pytest.fixture
def fill_new_memory_with_nan():
    """Make glibc set all bits of newly allocated memory, which is NaN in every float dtype."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_PERTURB, 0x100)  # the fill byte is the complement of the lowest byte
    yield
    mallopt(M_PERTURB, 0)


@pytest.mark.usefixtures("fill_new_memory_with_nan")
@pytest.mark.parametrize("size", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("channels", [8, 32])
def test_convolve_cubes_in_bfloat16_reads_no_uninitialized_memory(size, channels):
    volume = torch.randn(4, channels, size, size, size).to(memory_format=torch.channels_last_3d)
    weight = torch.randn(16, channels, 3, 3, 3).to(memory_format=torch.channels_last_3d)
    inputs = [tensor.requires_grad_() for tensor in (volume, weight, torch.randn(16))]
    with torch.autocast("cpu", torch.bfloat16):
        output = ops.convolve_cubes(*inputs)
    assert output.dtype == torch.bfloat16
    expected_output = functional.conv3d(*inputs, padding=1)
    gradients = torch.autograd.grad(output.square().sum(), inputs)
    expected_gradients = torch.autograd.grad(expected_output.square().sum(), inputs)
    for actual, expected in zip(gradients, expected_gradients, strict=True):
        assert (actual - expected).norm() < 0.02 * expected.norm()
