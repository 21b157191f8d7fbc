import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointmend.geometry.resampling import resample_points
from pointmend.networks.blocks import sample_farthest_indices


def sample_like_cuda_kernel(points, sample_count, skip_origin):
    """Select one index at a time, by the rules of the PointNet++ kernel."""
    is_eligible = (points.square().sum(1) > 1e-3) | (not skip_origin)
    indices = [0]
    distances = torch.full((len(points),), torch.inf, dtype=points.dtype)
    while len(indices) < sample_count:
        distances = distances.minimum((points - points[indices[-1]]).square().sum(1))
        eligible_distances = distances.where(is_eligible, 0)
        indices.append(int(eligible_distances.argmax()) if eligible_distances.max() > 0 else 0)
    return indices


@given(
    distinct_count=st.integers(1, 40),
    sample_count=st.integers(1, 70),
    skip_origin=st.booleans(),
    seed=st.integers(0, 99),
)
def test_sample_farthest_indices_on_padded_clouds_matches_cuda_kernel(
    distinct_count, sample_count, skip_origin, seed
):
    rng = np.random.default_rng(seed)
    cloud = rng.normal(0, 0.03, (distinct_count, 3))  # a fifth of the points are near the origin
    padded = [resample_points(cloud, 50, rng, padding) for padding in ("zeros", "random")]
    batch = torch.from_numpy(np.stack(padded))

    expected = [sample_like_cuda_kernel(points, sample_count, skip_origin) for points in batch]

    assert sample_farthest_indices(batch, sample_count, skip_origin).tolist() == expected
