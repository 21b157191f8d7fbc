import torch

from pointmend.networks.vepcn.grid_transform import voxelize_binary, voxelize_trilinear

GRID_SIZE = 4
# Two copies of the point at the grid coordinates (1.25, 2, 0).
POINTS = (torch.tensor([[[1.25, 2.0, 0.0]] * 2]) + 0.5) / GRID_SIZE - 0.5


def test_voxelize_binary_marks_nearest_cell_once():
    volume = voxelize_binary(POINTS, GRID_SIZE)
    assert volume[0, 0].nonzero().tolist() == [[1, 2, 0]]
    assert volume.sum() == 1


def test_voxelize_trilinear_sums_interpolation_weights():
    volume = voxelize_trilinear(POINTS, GRID_SIZE)
    assert volume[0, 0, :, 2, 0].tolist() == [0, 1.5, 0.5, 0]
    assert volume.sum() == 2
