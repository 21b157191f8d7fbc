import numpy as np
import pytest
import torch

from pointmend.geometry.frames import VIEW_AXES
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.networks.mend.occupancy_labels import CloudOccupancy, sample_queries_near_target
from pointmend.synthetic import generate_shape
from pointmend.synthetic.occupancy import compute_occupancy

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("point_count", [2048, 16384])
def test_cloud_occupancy_agrees_with_mesh_occupancy(point_count):
    rng = np.random.default_rng(0)
    meshes = [generate_shape(category, 1) for category in ("car", "sofa")]
    clouds = torch.tensor(np.stack([sample_surface(mesh, point_count, rng) for mesh in meshes]))
    clouds[1, point_count // 2 :] = 7  # padding
    lengths = torch.tensor([point_count, point_count // 2])

    batch_queries = sample_queries_near_target(clouds, lengths)
    occupancy = CloudOccupancy(clouds, lengths, torch.tensor(VIEW_AXES))
    batch_labels = occupancy.label_queries(batch_queries)

    samples = zip(meshes, batch_queries.numpy(), batch_labels.numpy(), strict=True)
    for mesh, queries, labels in samples:
        is_off_surface = find_nearest(queries, sample_surface(mesh, 50_000, rng))[0] > 0.02
        expected = compute_occupancy(mesh, queries)
        assert (labels == expected)[is_off_surface].mean() > 0.95
        assert labels[is_off_surface & expected].mean() > 0.9
        assert abs(labels.mean() - expected.mean()) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_find_thin_points_marks_open_tube_but_not_closed_cylinder(seed):
    torch.manual_seed(seed)
    angles = 2 * torch.pi * torch.rand(8192)
    heights = 0.3 * torch.rand(8192) - 0.15
    tube = torch.stack([0.3 * angles.cos(), heights, 0.3 * angles.sin()], 1)
    cylinder = tube.clone()
    cylinder[4096:] *= torch.rand(4096, 1).sqrt()
    cylinder[4096:, 1] = 0.15 * heights[4096:].sign()
    clouds = torch.stack([tube, cylinder])

    occupancy = CloudOccupancy(clouds, None, torch.tensor(VIEW_AXES))
    is_thin = occupancy.find_thin_points(clouds[:, ::16])

    assert is_thin[0].float().mean() > 0.8
    assert is_thin[1].float().mean() < 0.15
