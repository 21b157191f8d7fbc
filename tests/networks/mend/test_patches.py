import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend.networks.mend import patches
from pointmend.networks.mend.local_features import LocalFeatures
from pointmend.networks.mend.patches import PatchDecoder, make_ball_pattern


@given(st.integers(1, 300))
def test_ball_pattern_is_distinct_balanced_and_inside_unit_ball(point_count):
    pattern = make_ball_pattern(point_count)
    assert len(pattern.unique(dim=0)) == point_count
    assert pattern.norm(dim=1).max() <= 1
    assert pattern.sum(0).norm() <= 1


@pytest.mark.parametrize("sample_count", [1, 11, 256, 257])
def test_patch_decoder_maps_ball_pattern_onto_patch_axes(sample_count, monkeypatch):
    decoder = PatchDecoder(4, 6, 1)
    decoder.shape.weight.data.zero_()
    axes = 0.035 * decoder.shape.bias.data.normal_().tanh().view(3, 3)
    pattern = make_ball_pattern(sample_count).float()
    if sample_count <= 256:  # the cached pattern suffices, so a step builds nothing on the host
        monkeypatch.delattr(patches, "make_ball_pattern")
    local = LocalFeatures(torch.randn(2, 5, 2), torch.randn(2, 5, 1, 3))
    centers, _, points = decoder(
        torch.randn(2, 5, 3), torch.randn(2, 5, 2), local, 5 * sample_count
    )
    assert_close(points, (centers[:, :, None] + pattern @ axes).flatten(1, 2))
