"""The shipped weights."""

import json
import os
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest

import pointmend
from benchmarks.accuracy import (
    complete_in_random_frame,
    compute_chamfer_score,
    iterate_pcn_pairs,
    iterate_sensor_pairs,
    sample_target_points,
    score_pcn_pairs,
)
from benchmarks.solids import SurfaceScores, iterate_held_out_pairs, score_surface
from benchmarks.strays import (
    OUTLIER_GENERATORS,
    iterate_masked_objects,
    iterate_score_ratios,
    score_completion,
)
from pointmend import io
from pointmend.cli.main import main
from pointmend.data import GeneratedDataModule
from pointmend.geometry.neighbors import find_k_nearest, find_nearest
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import find_up
from pointmend.inference.postprocess.merging import MAX_FILLED_POINTS
from pointmend.networks import SolidMendNet
from pointmend.networks.checkpoint import resolve_model_path
from pointmend.structures import PointCloud
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from pointmend.synthetic import generate_shape
from pointmend.utils.serialization import get_constructor_arguments
from tests.helpers import TINY_DATA

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return pointmend.load("default")


@pytest.fixture(scope="module")
def samples():
    return list(GeneratedDataModule(test_shapes=24).dataset("test"))


def compute_spacing(points):
    distances, _ = find_k_nearest(points[::20], points, 2)
    return np.median(distances[:, 1])


def test_weights_have_default_arguments_and_small_file(model):
    assert get_constructor_arguments(model.network) == get_constructor_arguments(SolidMendNet())
    assert resolve_model_path("default").stat().st_size < 16e6


def test_network_points_are_accurate_on_held_out_shapes(model, samples):
    rng = np.random.default_rng(0)
    canonical_scores = []
    random_frame_scores = []
    for sample in samples:
        points = model.complete(sample.scan, frame="canonical", keep_scan=False)
        canonical_scores.append(compute_chamfer_score(points, sample.complete))
        points = complete_in_random_frame(model, sample.scan, rng, keep_scan=False)
        random_frame_scores.append(compute_chamfer_score(points, sample.complete))
    assert np.mean(canonical_scores) < 9
    assert np.mean(random_frame_scores) < 12


def test_surfaces_are_accurate_and_calibrated_on_held_out_shapes(model):
    # With fewer shapes, the correlation's standard error exceeds its margin over the bound.
    pairs = iterate_held_out_pairs(GeneratedDataModule(), "test", 32)
    rows = [score_surface(model, scan, target) for scan, target in pairs]
    means = SurfaceScores(*np.mean(rows, 0))
    assert means.mesh_chamfer < 15
    assert means.thickness < 0.2
    assert np.nanmedian([row.volume_error for row in rows]) < 0.25
    assert means.rank_correlation > 0.5
    assert 0.85 < means.fraction_within_bound < 0.97


def test_find_up_is_correct_for_most_scans(model, samples):
    is_correct = [
        find_up(model.network, sample.scan @ UPRIGHT_ROTATIONS[up]) == up
        for sample, up in zip(samples, cycle(UPRIGHT_ROTATIONS))
    ]
    assert np.mean(is_correct) > 0.6


def test_first_command_compiles_nothing_and_matches_library(model, samples, tmp_path):
    np.save(tmp_path / "scan.npy", samples[3].scan)
    command = (sys.executable, "-m", "pointmend", "complete", "scan.npy", "-o", "out.npy")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
    assert np.array_equal(np.load(tmp_path / "out.npy"), model.complete(samples[3].scan))


def test_complete_leaves_complete_shape_nearly_unchanged(model, samples):
    rng = np.random.default_rng(0)
    for sample in samples[:8]:
        points = complete_in_random_frame(model, sample.complete, rng)
        assert compute_chamfer_score(points, sample.complete) < 5


def test_complete_is_equivariant_to_units_offset_and_up_axis(model, samples):
    scan = samples[3].scan.astype(float)
    y_to_z = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    transformed = model.complete(scan @ y_to_z * 1000 + 5e6, up="z")
    assert compute_chamfer_score((transformed - 5e6) / 1000 @ y_to_z.T, model.complete(scan)) < 1


def test_commands_use_shipped_weights_despite_file_named_default(
    model, samples, tmp_path, monkeypatch, run_failing_command
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "default").write_text("not a model")
    io.write_points("scan.ply", samples[0].scan)
    assert main(["complete", "scan.ply", "-o", "out.ply"]) == 0
    assert len(io.read_points("out.ply")) == len(model.complete(samples[0].scan)) >= 16384
    message = run_failing_command("complete", "scan.ply", "-o", "b.ply", "--model", "./default")
    assert "not a pointmend" in message
    assert main(["evaluate", "ckpt=default", *TINY_DATA, "run_dir=scores"]) == 0
    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert metrics["cd_l1"] < metrics["scan_alone"]["cd_l1"]


def test_complete_is_accurate_on_real_scans(model, real_data_directory):
    rows_by_category = score_pcn_pairs(model, real_data_directory)
    category_means = np.array([np.mean(rows, 0) for rows in rows_by_category.values()])
    scan_scores, network_scores = np.split(category_means, [1], axis=1)
    assert (network_scores.mean(0) < (7.6, 9.4, 9.6)).all()
    assert (network_scores < scan_scores).all()
    for _, scan, target in iterate_sensor_pairs(real_data_directory):
        target_points = sample_target_points(target)
        scan_score = compute_chamfer_score(scan, target_points)
        network_points = model.complete(scan, keep_scan=False)
        assert compute_chamfer_score(network_points, target_points) < 0.75 * scan_score
        assert compute_chamfer_score(model.complete(scan), target_points) < scan_score


def test_complete_is_robust_to_outliers_in_real_scans(model, real_data_directory):
    pairs = [(scan, target) for _, scan, target in iterate_pcn_pairs(real_data_directory)][::6]
    generators = dict(list(OUTLIER_GENERATORS.items())[::3])
    for name, ratios in iterate_score_ratios(model, pairs, 1, generators):
        assert max(ratios) < 1.1, name
    for _, scan, target in iterate_masked_objects(real_data_directory, 1):
        assert score_completion(model, scan, scan, target) < 4  # millimeters


def test_dense_scan_is_filled_at_its_own_density_only_where_it_has_no_points(model):
    shape = sample_surface(generate_shape("car", 1), 1_000_000, np.random.default_rng(0))
    half = shape[shape[:, 2] > 0]
    for scan in (half[:15_000], half[:60_000], half):
        points, measured = model.complete_marked(scan, frame="canonical")
        filled = points[~measured]
        assert np.array_equal(points[measured], scan)
        assert len(filled) <= MAX_FILLED_POINTS
        assert (find_nearest(filled, scan)[0] < compute_spacing(scan)).mean() < 0.01
        # Beyond about 60,000 points, MAX_FILLED_POINTS limits the density.
        assert 0.5 < compute_spacing(filled) / compute_spacing(scan[:60_000]) < 2.2
        assert (np.abs(filled[:, 2] + 0.008) < 0.003).sum() > 0.005 * len(filled)  # no seam


@pytest.mark.parametrize("normal_sign", [1, -1])
def test_filled_points_get_nearby_colors_and_normals_oriented_like_scan(model, normal_sign):
    directions = np.random.default_rng(0).normal(size=(6000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    visible = directions[directions[:, 1] > -0.3]
    colors = np.where(visible[:, 2:] > 0, np.uint8([255, 0, 0]), np.uint8([0, 0, 255]))
    attributes = {"color": colors, "normal": normal_sign * visible}

    result = model.complete_cloud(PointCloud(40 * visible + 900, attributes, up="z"))

    is_hidden = result.points[:, 1] < 900 - 40 * 0.35
    assert is_hidden.sum() > 500
    outward = result.points[is_hidden] - result.points.mean(0)
    alignments = normal_sign * (result.attributes["normal"][is_hidden] * outward).sum(1)
    assert (alignments > 0).mean() > 0.95
    is_red = result.attributes["color"][is_hidden, 0] > 127
    is_clear_of_color_boundary = np.abs(outward[:, 2]) > 10
    assert (is_red == (outward[:, 2] > 0))[is_clear_of_color_boundary].all()
