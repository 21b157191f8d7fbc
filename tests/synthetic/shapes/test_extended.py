"""The optional training shapes."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.synthetic.occupancy import compute_occupancy
from pointmend.synthetic.shapes.extended import EXTENDED_FAMILIES, generate_extended_shape

with_seeds = settings(max_examples=4, derandomize=True, deadline=None)


@pytest.mark.parametrize("family", EXTENDED_FAMILIES)
@with_seeds
@given(st.integers(0, 10**6))
def test_generate_extended_shape_is_seeded_normalized_and_watertight(family, seed):
    mesh = generate_extended_shape(family, seed)
    np.testing.assert_array_equal(mesh.vertices, generate_extended_shape(family, seed).vertices)
    np.testing.assert_allclose(mesh.vertices.min(0), -mesh.vertices.max(0), atol=1e-6)
    assert np.linalg.norm(np.ptp(mesh.vertices, axis=0)) == pytest.approx(1)
    assert trimesh.Trimesh(*mesh, process=False).is_watertight


@with_seeds
@given(st.integers(0, 10**6))
def test_heap_has_a_flat_base_under_its_whole_footprint(seed):
    mesh = generate_extended_shape("heap", seed)
    heights = mesh.vertices[:, 1] - mesh.vertices[:, 1].min()
    is_base = (heights[mesh.faces] < 1e-9).all(1)
    projected_areas = mesh.face_areas() * np.abs(mesh.face_normals()[:, 1])
    assert projected_areas[is_base].sum() == pytest.approx(projected_areas[~is_base].sum(), 0.02)


@with_seeds
@given(st.integers(0, 10**6))
def test_detailed_car_stands_on_four_wheels_with_clearance_between_them(seed):
    mesh = generate_extended_shape("detailed-car", seed)
    ground = mesh.vertices[:, 1].min()
    contacts = mesh.vertices[mesh.vertices[:, 1] < ground + 1e-6]
    assert len(np.unique(np.sign(contacts[:, [0, 2]]), axis=0)) == 4
    probes = np.array([[0, ground + 0.01, 0], [0, ground + 0.12, 0]])
    assert compute_occupancy(mesh, probes).tolist() == [False, True]
