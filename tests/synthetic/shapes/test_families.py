"""Every procedural shape is seeded and normalized."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.synthetic import FAMILIES, generate_shape
from pointmend.synthetic.sensors.scans import simulate_scan
from pointmend.synthetic.shapes.varied import VARIED_FAMILIES, generate_varied_shape

# The sum of the absolute vertex coordinates of the seeds 0 to 19.
CHECKSUMS = {
    "airplane": 3339.3006,
    "cabinet": 3219.2929,
    "car": 8740.0082,
    "chair": 3505.1215,
    "lamp": 3892.1118,
    "sofa": 5440.2410,
    "table": 3661.4045,
    "vessel": 2769.9554,
    "household": 2569.2369,
    "free-form": 2298.5125,
}


def assert_in_canonical_frame(vertices):
    np.testing.assert_allclose(vertices.min(0), -vertices.max(0), atol=1e-12)
    assert np.linalg.norm(np.ptp(vertices, axis=0)) == pytest.approx(1)


@settings(max_examples=300)
@given(st.sampled_from(list(FAMILIES)), st.integers(0, 10**9))
def test_generate_shape_is_seeded_and_normalized(family, seed):
    vertices, faces = generate_shape(family, seed)
    assert_in_canonical_frame(vertices)
    assert faces.max() < len(vertices) < 2**16  # the dataset's cache stores faces in 16 bits
    assert np.array_equal(vertices, generate_shape(family, seed).vertices)


@settings(max_examples=300)
@pytest.mark.slow
@given(st.sampled_from(list(VARIED_FAMILIES)), st.integers(0, 10**9))
def test_generate_varied_shape_is_seeded_normalized_and_scannable(family, seed):
    mesh = generate_varied_shape(family, seed)
    assert_in_canonical_frame(mesh.vertices)
    assert np.array_equal(mesh.vertices, generate_varied_shape(family, seed).vertices)
    scan = simulate_scan(mesh, np.random.default_rng(seed))
    assert len(scan) >= 8
    assert scan.dtype == np.float32
    assert np.abs(scan).max() < 0.7


@pytest.mark.parametrize("family", VARIED_FAMILIES)
def test_generate_varied_shape_matches_stored_checksum(family):
    """A reordered random draw would change the shipped model's training data."""
    meshes = [generate_varied_shape(family, seed) for seed in range(20)]
    checksum = sum(np.abs(mesh.vertices).sum() for mesh in meshes)
    assert checksum == pytest.approx(CHECKSUMS[family], abs=1e-3)
