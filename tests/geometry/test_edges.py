import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from pointmend.geometry import EdgeLabeller, detect_edges
from pointmend.geometry.edges import select_masked_points
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic.shapes.primitives import make_box
from tests.helpers import sample_chair_clouds


def detect_edges_reference(points, k, ratio):
    distances = (points[:, None] - points).norm(dim=-1).fill_diagonal_(torch.inf)
    neighbor_distances, indices = distances.topk(min(k, len(points) - 1), largest=False)
    return (points[indices].mean(1) - points).norm(dim=-1) > ratio * neighbor_distances[:, 0]


@given(st.integers(2, 150), st.integers(1, 60), st.integers(0, 100), st.sampled_from([0, 1e6]))
def test_detect_edges_with_duplicates_matches_reference(point_count, k, duplicate_count, offset):
    generator = torch.Generator().manual_seed(point_count)
    points = torch.rand(point_count, 3, generator=generator).double() + offset
    indices = torch.cat([torch.arange(point_count), torch.randint(point_count, (duplicate_count,))])
    indices = indices[torch.randperm(len(indices))]
    expected = detect_edges_reference(points, k, 1.3)[indices]
    assert torch.equal(detect_edges(points[None, indices], k, 1.3)[0], expected)


def test_detect_edges_on_plane_labels_only_border():
    grid = torch.cartesian_prod(torch.arange(40.0), torch.arange(40.0), torch.zeros(1))
    border_distances = torch.minimum(grid, 39 - grid)[:, :2].amin(1)
    is_edge = detect_edges(grid[None], 100, 1.8)[0]
    assert is_edge[border_distances == 0].all()
    assert not is_edge[border_distances > 3].any()


@pytest.mark.parametrize("point_count", [1, 30])
def test_detect_edges_on_one_repeated_point_labels_nothing(point_count):
    assert not detect_edges(torch.ones(2, point_count, 3)).any()


def test_detect_edges_labels_clouds_of_batch_independently():
    clouds = sample_chair_clouds(3, 300)
    clouds[1, 50:] = clouds[1, 0]
    expected = torch.cat([detect_edges(cloud[None]) for cloud in clouds])
    assert torch.equal(detect_edges(clouds), expected)


def test_edge_targets_of_cube_cover_its_twelve_edges():
    cube = sample_surface(make_box(*[(-1, 1)] * 3), 16384, np.random.default_rng(0))
    targets = EdgeLabeller(ratio=1.5).targets(torch.from_numpy(cube)[None])[0]
    assert targets.abs().median(1).values.min() > 0.7  # a neighborhood's radius is 0.6
    regions = (targets.sign() * (targets.abs() > 0.7)).unique(dim=0)
    assert (regions.abs().sum(1) == 2).sum() == 12


def test_edge_targets_of_sphere_fall_back_to_whole_cloud():
    sphere = functional.normalize(torch.randn(1, 16384, 3), dim=-1)
    assert not EdgeLabeller().label(sphere).any()
    assert EdgeLabeller().targets(sphere)[0].unique(dim=0).shape == (2048, 3)


def test_select_masked_points_repeats_or_subsamples_evenly():
    points = torch.arange(8.0).view(1, 8, 1).expand(2, 8, 3)
    mask = torch.tensor([[0, 0, 1, 0, 0, 0, 0, 1], [1] * 8]).bool()
    assert select_masked_points(points, mask, 4)[..., 0].tolist() == [[2, 2, 7, 7], [0, 2, 4, 6]]
