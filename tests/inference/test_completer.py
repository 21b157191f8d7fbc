import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pointmend
from pointmend import ops
from pointmend.errors import InputError
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Completer
from pointmend.networks import CompletionNetwork
from pointmend.structures import PointCloud
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic import generate_shape
from tests.helpers import sample_chair_clouds

SCAN = sample_chair_clouds(1, 400)[0].numpy().astype(np.float64)
INVALID_ROWS = {
    "distant": [[40, 3, -9]],
    "huge": [[1e25, 0, 0], [0, -1.7e308, 0]],
    "no data": np.full((90, 3), -9999.0),
    "mostly no height": (
        np.tile(SCAN * (1, 1, 0) + (0, 0, -9999), (3, 1)) + np.linspace(0, (1, 1, 0), 1200)
    ),
    "padding": np.repeat(SCAN[-1:], 5000, 0),
    "cluster": SCAN[:20] / 30 + 2,
}


@pytest.fixture
def model(best_checkpoint):
    return pointmend.load(best_checkpoint)


def compute_chamfer(first, second):
    return ops.chamfer(torch.from_numpy(first)[None], torch.from_numpy(second)[None]).item()


@settings(max_examples=10)
@given(st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_complete_is_equivariant_to_scale_and_offset(model, scale, offset):
    actual = (model.complete(SCAN * scale + offset) - offset) / scale
    assert compute_chamfer(actual, model.complete(SCAN)) < 1e-5


@pytest.mark.parametrize(
    ("up", "rotation"),
    [
        ("z", [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
        ("x", [[0, -1, 0], [1, 0, 0], [0, 0, 1]]),
        ("-y", [[1, 0, 0], [0, -1, 0], [0, 0, -1]]),
        ("-z", [[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
        ("-x", [[0, -1, 0], [-1, 0, 0], [0, 0, -1]]),
    ],
)
def test_complete_is_equivariant_to_up_axis_from_cloud_or_argument(model, up, rotation):
    assert (np.array([0, 1, 0]) @ rotation)["xyz".index(up[-1])] == (-1 if "-" in up else 1)
    rotated = SCAN @ rotation
    from_cloud = model.complete(PointCloud(rotated, up=up))
    assert np.array_equal(from_cloud, model.complete(PointCloud(rotated, up="y"), up=up))
    expected = model.complete(SCAN) @ rotation
    np.testing.assert_allclose(model.complete(rotated, up=up), expected, atol=1e-6)


@pytest.mark.parametrize("point_count", [1, 100, 512, 3000])
def test_complete_returns_requested_number_of_distinct_points(model, point_count):
    assert np.unique(model.complete(SCAN, point_count), axis=0).shape == (point_count, 3)


@pytest.mark.parametrize("scan_size", [2, 15, 500_000])
def test_complete_keeps_every_point_of_scan_of_any_size(model, scan_size):
    scan = np.random.default_rng(0).random((scan_size, 3), np.float32)
    points, measured = model.complete_marked(scan)
    assert points.dtype == np.float32
    assert np.array_equal(points[:scan_size], scan)
    assert measured.sum() == scan_size == measured.argmin()
    assert model.complete(scan, 700).shape == (700, 3)


@given(st.sampled_from([2, 40, 256, 257, 3000]), st.sampled_from([512, 1, 300]))
def test_complete_with_point_count_keeps_distinct_rows_of_scan(model, scan_size, point_count):
    scan = sample_chair_clouds(1, scan_size)[0].numpy() * 1000 + 7
    points, measured = model.complete_marked(np.tile(scan, (2, 1)), point_count, up="z")
    kept_rows = set(map(bytes, points[measured]))
    assert kept_rows <= set(map(bytes, scan))
    assert len(kept_rows) == measured.sum()
    assert len(points) == point_count
    assert len(kept_rows) >= min(scan_size, point_count // 2)


def test_complete_without_keep_scan_returns_no_measured_point(model):
    assert not model.complete_marked(SCAN, keep_scan=False).measured.any()


@pytest.mark.parametrize(
    ("scan", "options", "message"),
    [
        (SCAN[:, :2], {}, "shape"),
        (np.ones((9, 3)), {}, "two different points"),
        (SCAN * 1000, {"frame": "canonical"}, "outside the canonical frame"),
        (SCAN, {"n_points": 0}, "number of points"),
        (SCAN, {"up": "w"}, "up must be"),
        (np.empty((0, 3)), {}, "two different points"),
        (np.full((9, 3), np.nan), {}, "two different points"),
        (SCAN * 1e200, {}, "cannot be a coordinate"),
        (PointCloud(SCAN, {"time": np.zeros(3)}), {}, "time has shape"),
        (PointCloud(SCAN + 5000, degrees=True), {}, "outside their range"),
    ],
)
def test_complete_with_invalid_input_raises_input_error(model, scan, options, message):
    with pytest.raises(InputError, match=message):
        model.complete(scan, **options)


def test_complete_drops_zero_padding_and_nan_rows(model):
    padded = np.concatenate([SCAN + 5, np.zeros((50, 3)), np.full((1, 3), np.nan)])
    assert np.array_equal(model.complete(padded), model.complete(SCAN + 5))


def test_complete_keeps_mesh_corner_at_origin(model):
    corners = np.tile(SCAN - SCAN[0], (3, 1))
    assert np.array_equal(model.complete(corners)[: len(corners)], corners)


@pytest.mark.parametrize("frame", ["auto", "canonical"])
@pytest.mark.parametrize("name", INVALID_ROWS)
def test_complete_keeps_outliers_but_fills_as_without_them(model, name, frame):
    rows = INVALID_ROWS[name]
    expected_filled = model.complete(SCAN, frame=frame)[len(SCAN) :]
    for scan in (np.concatenate([SCAN, rows]), np.concatenate([SCAN[:-1], rows, SCAN[-1:]])):
        points, measured = model.complete_marked(scan, frame=frame)
        assert np.array_equal(points[measured], scan)
        assert np.array_equal(points[~measured], expected_filled)


def test_complete_finds_scan_among_far_more_padding(model):
    padded = np.concatenate([SCAN, np.repeat(SCAN[-1:], 500_000, 0)])
    assert np.array_equal(model.complete(padded)[len(padded) :], model.complete(SCAN)[len(SCAN) :])


@given(st.sampled_from([None, 1, 300, 2000]), st.booleans())
def test_complete_cloud_keeps_attributes_with_their_points_and_dtypes(
    model, point_count, keep_scan
):
    row_indices = np.arange(len(SCAN))
    attributes = {
        "row": row_indices.astype(np.uint16),
        "name": row_indices.astype(str),
        "matrix": np.ones((len(SCAN), 2, 2), np.float16),
        "color": np.tile(np.uint16([60000, 0, 7]), (len(SCAN), 1)),
        "alpha": np.full(len(SCAN), 255, np.uint8),
        "normal": np.tile(np.float32([0, 1, 0]), (len(SCAN), 1)),
    }
    scan = PointCloud(SCAN.copy(), attributes, "EPSG:32632", "y", np.ones(3), headers={"a": 1})
    scan.points[5] = np.nan

    result = model.complete_cloud(scan, point_count, keep_scan=keep_scan)

    assert (result.crs, result.up, result.headers) == (scan.crs, scan.up, scan.headers)
    measured = result.attributes.pop("measured")
    kept_indices = result.attributes["row"][measured].astype(int)
    assert np.array_equal(result.points[measured], SCAN[kept_indices])
    assert (np.diff(kept_indices) > 0).all()
    assert list(result.attributes) == list(attributes)
    for name, values in result.attributes.items():
        assert values.dtype == attributes[name].dtype
        assert np.array_equal(values[measured], attributes[name][kept_indices])
    filled = {name: values[~measured] for name, values in result.attributes.items()}
    assert not filled["row"].any()
    assert not filled["matrix"].any()
    assert (filled["name"] == "").all()
    assert (filled["color"] == (60000, 0, 7)).all()
    assert (filled["alpha"] == 255).all()
    np.testing.assert_allclose(np.linalg.norm(filled["normal"], axis=1), 1, atol=1e-5)


def test_complete_cloud_does_not_mark_earlier_filled_points_as_measured(model):
    completed = model.complete_cloud(SCAN)
    assert model.complete_cloud(completed).attributes["measured"].sum() == len(SCAN)


def test_complete_cloud_renames_unrelated_measured_attribute(model):
    attributes = model.complete_cloud(PointCloud(SCAN, {"measured": SCAN[:, 0]})).attributes
    assert np.array_equal(attributes["measured_original"][attributes["measured"]], SCAN[:, 0])


@pytest.mark.parametrize("longitude", [9.0, 180.0, -179.999999, 250.0])
def test_complete_cloud_in_degrees_matches_completion_in_meters(model, longitude):
    meters_per_degree = np.array([55_800.0, 111_412.3, 1])  # at 60° north, from WGS 84's tables

    def convert_to_degrees(points):
        coordinates = points / meters_per_degree + (longitude, 60, 30)
        if longitude <= 180:
            coordinates[:, 0] -= 360 * np.round(coordinates[:, 0] / 360)
        return coordinates

    result = model.complete_cloud(PointCloud(convert_to_degrees(SCAN), degrees=True))

    assert result.degrees
    assert np.array_equal(result.points[: len(SCAN)], convert_to_degrees(SCAN))
    expected = convert_to_degrees(model.complete(SCAN, up="z"))[len(SCAN) :]
    actual_meters = (result.points[len(SCAN) :] - expected[0]) * meters_per_degree
    expected_meters = (expected - expected[0]) * meters_per_degree
    assert compute_chamfer(actual_meters, expected_meters) < 1e-3


@pytest.mark.parametrize("consume", [False, True])
def test_complete_cloud_never_modifies_callers_arrays(model, consume):
    shared = SCAN.copy()
    attributes = {"shared": shared, "view": SCAN[:, 0], "fortran": shared.copy("F")}
    scan = PointCloud(SCAN.copy(), attributes)
    result = model.complete_cloud(scan, consume=consume)
    assert len(scan) == (0 if consume else len(SCAN))
    assert np.array_equal(shared, SCAN)
    assert len(SCAN) == 400
    assert np.array_equal(result.points, model.complete(SCAN))
    assert np.array_equal(result.attributes["fortran"][:400], SCAN)


def test_complete_with_fixed_frame_network_uses_shipped_pose_estimator():
    shape = sample_surface(generate_shape("airplane", 3), 2048, np.random.default_rng(0))

    class ConstantNetwork(CompletionNetwork):
        """Returns one shape in the canonical frame, whatever the input."""

        fixed_frame = True

        def forward(self, partial):
            return torch.from_numpy(shape)[None]

    offset = 5e6
    target = (shape @ build_rotation_matrix("y", 2.0)) * 30 + offset
    scan = target[shape[:, 2] > -0.1]
    model = Completer(ConstantNetwork())
    errors = {}
    for frame in ("auto", "box"):
        points = model.complete(scan, frame=frame, keep_scan=False)
        errors[frame] = compute_chamfer(points - offset, target - offset)
    assert errors["auto"] < 0.3 * errors["box"]


def test_load_and_complete_leave_random_state_unchanged(best_checkpoint):
    state = torch.get_rng_state()
    pointmend.load(best_checkpoint).complete(SCAN)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("device", ["gpu0", "cuda:99", "meta", "hpu", "xpu:99"])
def test_load_with_unavailable_device_raises_input_error(device):
    with pytest.raises(InputError, match=f"device '{device}' cannot be used"):
        pointmend.load(device=device)
