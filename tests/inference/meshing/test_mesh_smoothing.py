import numpy as np
import pytest

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.inference.meshing.isosurface import extract_mesh
from pointmend.inference.meshing.mesh_smoothing import (
    build_averaging_matrix,
    denoise_mesh,
    sample_surface_evenly,
)
from tests.inference.meshing.fields import make_ball_field, sample_dense_volume


def compute_box_depth(points):
    return ((0.3, 0.3, 0.1) - np.abs(points)).min(1)


def compute_bumps(points, amplitude, frequency):
    return amplitude * np.sin(frequency * points[:, 0]) * np.sin(frequency * points[:, 1])


def denoise_uniformly(mesh, strength):
    strengths = np.full(len(mesh.vertices), strength)
    return denoise_mesh(mesh, build_averaging_matrix(mesh), strengths, is_free=strengths >= 0)


def test_denoise_mesh_removes_wide_bumps_only_at_full_strength():
    def evaluate_field(points):
        return 100 * (compute_box_depth(points) + compute_bumps(points, 0.01, 15))

    def measure_remaining_fraction(mesh):
        face = mesh.vertices[np.abs(mesh.vertices[:, :2]).max(1) < 0.24]
        return -np.polyfit(compute_bumps(face, 0.01, 15), compute_box_depth(face), 1)[0]

    noisy = extract_mesh(sample_dense_volume(evaluate_field))
    denoised = denoise_uniformly(noisy, 1)
    assert measure_remaining_fraction(denoised) < 0.2
    assert measure_remaining_fraction(denoise_uniformly(noisy, 0)) > 0.5
    assert denoised.volume() == pytest.approx(noisy.volume(), rel=0.02)


def test_denoise_mesh_removes_small_bumps_and_keeps_edges_and_rods():
    def evaluate_field(points):
        rod = np.minimum(0.03 - np.hypot(*points[:, :2].T), 0.5 - np.abs(points[:, 2]))
        return 100 * np.maximum(compute_box_depth(points) + compute_bumps(points, 0.004, 60), rod)

    noisy = extract_mesh(sample_dense_volume(evaluate_field))
    denoised = denoise_uniformly(noisy, 0)
    axis_distances = np.abs(noisy.vertices[:, :2]).max(1)
    heights = np.abs(noisy.vertices[:, 2])
    is_on_face = (axis_distances > 0.1) & (axis_distances < 0.24)
    is_on_rod = (heights > 0.2) & (heights < 0.4)

    noisy_roughness = compute_box_depth(noisy.vertices[is_on_face]).std()
    assert compute_box_depth(denoised.vertices[is_on_face]).std() < 0.4 * noisy_roughness
    for mesh in (denoised, denoise_uniformly(noisy, 1)):
        assert np.hypot(*mesh.vertices[is_on_rod, :2].T).mean() == pytest.approx(0.03, rel=0.1)
    assert denoised.volume() == pytest.approx(noisy.volume(), rel=0.01)


@pytest.mark.parametrize("min_free_x", [0, 1])
def test_denoise_mesh_moves_only_free_vertices(min_free_x):
    noisy = extract_mesh(
        sample_dense_volume(
            lambda points: 100 * (compute_box_depth(points) + compute_bumps(points, 0.004, 60))
        )
    )
    is_free = noisy.vertices[:, 0] > min_free_x
    denoised = denoise_mesh(noisy, build_averaging_matrix(noisy), 0.0 * is_free, is_free)
    assert np.array_equal(denoised.vertices[~is_free], noisy.vertices[~is_free])
    is_on_face = is_free & (np.abs(noisy.vertices[:, :2]).max(1) < 0.24)
    errors = [np.abs(compute_box_depth(mesh.vertices[is_on_face])) for mesh in (denoised, noisy)]
    assert errors[0].sum() <= 0.5 * errors[1].sum()


def test_sample_surface_evenly_with_many_points_is_more_even_than_random():
    mesh = extract_mesh(sample_dense_volume(make_ball_field((0, 0, 0, 0.55))))
    points = sample_surface_evenly(mesh, 33_000)
    assert len(np.unique(points, axis=0)) == 33_000
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 0.55, atol=2e-3)
    spacings = find_k_nearest(points[::10], points, 2)[0][:, 1]
    assert spacings.std() < 0.4 * spacings.mean()  # random points give 0.52
