import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pointmend
from pointmend.geometry.intersections import find_intersecting_faces
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Surroundings, VolumeEstimate
from pointmend.inference.volume_range import Evidence, RegressionInputs, compute_volume_range
from pointmend.structures import Mesh, PointCloud
from scripts.fit_volume_range import fit_weights
from tests.inference.meshing.test_enclosure import sample_cube_faces

positive_floats = st.floats(1e-3, 10)


@pytest.fixture(scope="module")
def model():
    return pointmend.load("default")


def test_volume_estimate_formats_unit_range_and_fraction():
    assert str(VolumeEstimate(1.5, 1.25, 2, 0.461, "m")) == (
        "volume 1.5 m^3 (90% range 1.25 to 2), 46% of the surface measured"
    )
    assert str(VolumeEstimate(1.5, 1.25, 2, 1)).startswith("volume 1.5 (90%")


def make_evidence(values, scale=1):
    """Build evidence from seven lengths, areas and volumes, and three level volumes."""
    values = np.array(values) * scale ** np.array([3, 2, 3, 2, 1, 1, 3, 3, 3, 3])
    return Evidence(*values[:7], values[7:], 0.5, is_top_view=False, has_support=False)


HALF_MEASURED_CUBE = make_evidence([1, 6, 1, 3, 0.01, 0.01, 0.1, 1.2, 1, 0.8])


@given(st.tuples(*[positive_floats] * 10), positive_floats)
def test_compute_volume_range_contains_volume_and_scales_cubically(values, scale):
    values = (*values[:3], min(values[1], values[3]), *values[4:])
    lower, upper = compute_volume_range(make_evidence(values))
    assert 0 <= lower < values[0] < upper
    expected = (lower * scale**3, upper * scale**3)
    assert compute_volume_range(make_evidence(values, scale)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "is_resolved"),
    [({}, True), ({"cell_size": 0.4}, False), ({"scan_thickness": 0.01}, False)],
    ids=["solid", "thinner than a cell", "one flat face"],
)
def test_compute_volume_range_starts_at_zero_unless_thickness_is_resolved(overrides, is_resolved):
    lower, _ = compute_volume_range(HALF_MEASURED_CUBE._replace(**overrides))
    assert lower > 0.5 if is_resolved else lower == 0


def test_compute_volume_range_widens_towards_levels_of_unconfident_field():
    lower, upper = compute_volume_range(HALF_MEASURED_CUBE)
    unconfident = HALF_MEASURED_CUBE._replace(level_volumes=np.array([3, 1, 0.2]))
    wide_lower, wide_upper = compute_volume_range(unconfident)
    assert wide_lower < 0.8 * lower
    assert wide_upper > 1.2 * upper


def test_compute_volume_range_of_measured_shape_depends_only_on_spacing():
    evidence = HALF_MEASURED_CUBE._replace(measured_area=6, uncertain_volume=0)
    assert compute_volume_range(evidence) == pytest.approx((1 / 1.012, 1.012))


def test_fit_weights_recovers_quantiles_of_two_groups():
    rng = np.random.default_rng(0)
    deviations = {False: 0.6, True: 0.25}
    evidences = {key: HALF_MEASURED_CUBE._replace(has_support=key) for key in deviations}
    rows = [
        (evidences[key], true_volume)
        for key, deviation in deviations.items()
        for true_volume in rng.lognormal(0, deviation, 500)
    ]
    weights = fit_weights(rows)
    for key, deviation in deviations.items():
        actual = RegressionInputs.from_evidence(evidences[key]).predict_log_ratios(weights)
        np.testing.assert_allclose(actual, 1.645 * deviation * np.array([-1, 1]), rtol=0.2)


@pytest.mark.slow
def test_box_without_underside_is_closed_flat(model):
    points = sample_cube_faces(0, 1, 2, 3, 5) * (4, 2.4, 1.6)
    (completed,) = model.complete_many([PointCloud(points, unit="mm")])
    mesh = completed.mesh()
    estimate = completed.estimate_volume()

    assert estimate.value == pytest.approx(mesh.volume(), rel=1e-5)
    assert estimate.value == pytest.approx(1.92, rel=0.02)
    assert estimate.lower < 1.92 < estimate.upper < 1.25 * estimate.lower
    assert estimate.measured_fraction == pytest.approx(7.52 / 9.92, abs=0.08)
    assert estimate.unit == "mm"
    x, y, z = mesh.vertices.T
    underside = z[(np.abs(x) < 0.9) & (np.abs(y) < 0.5) & (z < 0)]
    np.testing.assert_allclose(underside, -0.4, atol=0.01)
    assert not find_intersecting_faces(mesh).any()


@pytest.mark.slow
def test_one_face_reaches_its_support_or_gets_range_that_includes_cube(model):
    top = PointCloud(sample_cube_faces(5), up="z", viewpoint=np.array([0, 0, 2.0]))
    floor = Surroundings(np.array([[0, 0, -0.25], [0, 0, 0.75]]))
    supported, free = model.complete_many([top, top], surroundings=[floor, Surroundings()])
    assert supported.estimate_volume().value == pytest.approx(0.125, rel=0.04)
    assert free.estimate_volume().upper > 0.125


@pytest.mark.slow
def test_dense_scan_of_gear_keeps_its_teeth(model):
    count = 64
    angles = np.arange(count) * 2 * np.pi / count
    radii = np.resize([0.8, 1, 1, 0.8], count)
    ring = np.column_stack([radii * np.cos(angles), np.zeros(count), radii * np.sin(angles)])
    vertices = np.concatenate([ring, ring + np.array([0, 0.3, 0]), [[0, 0, 0], [0, 0.3, 0]]])
    first = np.arange(count)
    second = np.roll(first, -1)
    center = np.full(count, 2 * count)
    corners = [
        (first, first + count, second),
        (second, first + count, second + count),
        (first, second, center),
        (second + count, first + count, center + 1),
    ]
    gear = Mesh(vertices, np.concatenate([np.stack(each, 1) for each in corners]))
    points = sample_surface(gear, 25_000, np.random.default_rng(0))

    mesh = model.complete_mesh(points, up="y")

    assert mesh.volume() == pytest.approx(gear.volume(), rel=0.01)
    assert np.quantile(find_nearest(points, mesh.vertices)[0], 0.99) < 0.02
    assert np.quantile(find_nearest(mesh.vertices, points)[0], 0.98) < 0.03
    assert not find_intersecting_faces(mesh).any()
