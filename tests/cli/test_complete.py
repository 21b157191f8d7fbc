import json
import re
import shutil
from base64 import b64decode
from pathlib import Path

import h5py
import laspy
import numpy as np
import pypcd4
import pytest
from matplotlib.image import imread
from plyfile import PlyData

import pointmend
from pointmend import io
from pointmend.cli.main import main
from pointmend.structures import PointCloud
from tests.helpers import sample_chair_clouds

RED, GREEN, BLUE = range(3)  # the largest channel of a pixel; that of orange is red


@pytest.fixture
def scan_path(tmp_path):
    path = tmp_path / "scan.pcd"
    io.write_points(path, sample_chair_clouds(1, 300)[0])
    return path


@pytest.fixture
def model_option(best_checkpoint):
    return f"--model={best_checkpoint}"


def run_complete(*arguments):
    assert main(["complete", *map(str, arguments)]) == 0


def read_preview_json(path):
    return re.search(r'json">(.*?)</script>', path.read_text())[1]


def read_measured_with_other_library(path):
    match path.suffix:
        case ".las" | ".laz":
            return 1 - np.asarray(laspy.read(path).synthetic)
        case ".ply":
            return PlyData.read(path)["vertex"]["measured"]
        case ".pcd":
            return pypcd4.PointCloud.from_path(path).pc_data["measured"]
        case ".csv":
            return np.genfromtxt(path, delimiter=",", names=True)["measured"]
        case ".npz":
            return np.load(path)["measured"]
        case ".h5":
            return h5py.File(path)["measured"][:]


@pytest.mark.parametrize("suffix", io.WRITERS)
def test_complete_keeps_precision_of_georeferenced_scan(model_option, scan_path, tmp_path, suffix):
    offset = np.array([665_187, 5_648_349, 240])
    offset_path = tmp_path / f"offset{suffix}"
    output_directory = tmp_path / "out"
    io.write_points(offset_path, io.read_points(scan_path) + offset)
    run_complete(scan_path, offset_path, "-o", output_directory, model_option, "--up", "y")
    expected = io.read_points(output_directory / scan_path.name)
    assert len(expected) >= 512
    actual = io.read_points(output_directory / offset_path.name) - offset
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".npz", ".h5", ".las", ".laz"])
def test_complete_keeps_and_marks_measured_points(model_option, scan_path, tmp_path, suffix):
    output_path = tmp_path / f"out{suffix}"
    run_complete(scan_path, "-o", output_path, model_option, "--points=900")
    assert read_measured_with_other_library(output_path).tolist() == [1] * 300 + [0] * 600
    actual = io.read_points(output_path)[:300]
    np.testing.assert_allclose(actual, io.read_points(scan_path), atol=1e-7)


def test_complete_uses_up_axis_of_format_unless_given(
    best_checkpoint, model_option, scan_path, tmp_path
):
    las_path = tmp_path / "scan.las"
    output_path = tmp_path / "out.npy"
    io.write_points(las_path, io.read_points(scan_path))
    model = pointmend.load(best_checkpoint)
    options_by_axis = {"z": [], "-y": ["--up", "-y"], "-x": ["--up=-x"], "y": ["--up", "y"]}
    for up, options in options_by_axis.items():
        run_complete(*options, las_path, "-o", output_path, model_option, "--device", "cpu")
        assert np.array_equal(np.load(output_path), model.complete(io.read_points(las_path), up=up))


def test_complete_with_invalid_axis_or_device_fails(scan_path, tmp_path, run_failing_command):
    arguments = (scan_path, "-o", tmp_path / "out.npy")
    assert "--up needs one of" in run_failing_command("complete", *arguments, "--up")
    assert "device 'abacus'" in run_failing_command("complete", *arguments, "--device", "abacus")
    with pytest.raises(SystemExit):
        run_complete(*arguments, "-y")


def test_complete_reads_selected_columns_and_reports_omitted_attribute(
    model_option, scan_path, tmp_path, capsys
):
    points = io.read_points(scan_path).astype(float)
    table_path = tmp_path / "a.csv"
    rows = np.c_[points[:, 0] ** 2, points]
    np.savetxt(table_path, rows, delimiter=",", header="heat,a,b,c", comments="")
    run_complete(table_path, "-o", tmp_path / "out.pts", model_option, "--columns", "a,b,c")
    assert np.array_equal(io.read_points(tmp_path / "out.pts")[:300], points)
    assert "heat" in capsys.readouterr().out


@pytest.mark.parametrize("argument", ["in [1]", "in ?1?/**/*", "in ?1?"])
def test_complete_with_directory_or_pattern_keeps_relative_paths(
    model_option, scan_path, tmp_path, monkeypatch, argument
):
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / "in [1]"
    for name in ("a/00.pcd", "b/00.PCD", "c.xyz", ".hidden/d.pcd", "._c.xyz"):
        io.write_points(directory / name, io.read_points(scan_path))
    (directory / "notes.md").write_text("not a scan")
    for _ in range(2):  # the second run must not read the first one's results as scans
        run_complete(argument, "-o", "in [1]/done", model_option)
    base = directory / "done" / ("" if argument == "in [1]" else "in [1]")
    written = sorted(path.relative_to(base).as_posix() for path in base.rglob("[!.]*.*"))
    assert written == ["a/00.pcd", "b/00.PCD", "c.xyz"]


def test_complete_continues_after_missing_scan(
    model_option, scan_path, tmp_path, run_failing_command
):
    options = ("-o", tmp_path / "out", model_option, "--points", 77)
    message = run_failing_command("complete", tmp_path / "missing.ply", scan_path, *options)
    assert message.endswith("missing.ply: no such file")
    assert len(io.read_points(tmp_path / "out" / scan_path.name)) == 77


def test_complete_continues_after_empty_directory(
    model_option, scan_path, tmp_path, run_failing_command
):
    (tmp_path / "empty").mkdir()
    options = ("-o", tmp_path / "out", model_option)
    message = run_failing_command("complete", tmp_path / "empty", scan_path, *options)
    assert "no point files" in message
    assert (tmp_path / "out" / scan_path.name).exists()


def test_complete_continues_after_unwritable_result(
    model_option, scan_path, tmp_path, run_failing_command
):
    other_path = tmp_path / "other.ply"
    io.write_points(other_path, io.read_points(scan_path))
    (tmp_path / "out" / other_path.name).mkdir(parents=True)
    options = ("-o", tmp_path / "out", model_option)
    assert "other.ply" in run_failing_command("complete", other_path, scan_path, *options)
    assert (tmp_path / "out" / scan_path.name).exists()


def test_complete_with_impossible_output_fails(
    model_option, scan_path, tmp_path, run_failing_command
):
    def get_error(scans, output):
        return run_failing_command("complete", *scans, "-o", output, model_option)

    same_name_paths = [scan_path, tmp_path / "other" / scan_path.name]
    assert "unknown point format" in get_error([scan_path], tmp_path / "a.doc")
    assert "need a directory" in get_error(same_name_paths, tmp_path / "a.ply")
    assert "would both be written" in get_error(same_name_paths, tmp_path / "out")
    assert "scan.pcd" in get_error([scan_path], scan_path / "a.ply")


def test_complete_never_replaces_input_under_any_name(
    best_checkpoint, scan_path, tmp_path, run_failing_command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    original = scan_path.read_bytes()
    model_path = shutil.copy(best_checkpoint, "model.npz")
    Path("link.pcd").symlink_to(scan_path)
    Path("hard.pcd").hardlink_to(scan_path)
    Path("link.png").symlink_to(scan_path)
    Path("here").symlink_to(".")
    aliases = ("new/../scan.pcd", "new/..", "link.pcd", "hard.pcd", "here", "here/new/../scan.pcd")
    for argument in (scan_path, "link.pcd", "sca?.pcd"):
        for output in (scan_path, tmp_path, *aliases, model_path):
            options = ("-o", output, "--model", model_path, "--overwrite")
            assert "is also an input" in run_failing_command("complete", argument, *options)
    message = run_failing_command("complete", scan_path, "-o", "a.ply", "--preview", "link.png")
    assert "is also an input" in message
    assert scan_path.read_bytes() == original
    assert not Path("new").exists()


@pytest.mark.parametrize("argument", ["s", "s/**/*.pcd", "s/*"])
def test_complete_never_replaces_scan_in_output_directory_among_inputs(
    scan_path, tmp_path, run_failing_command, monkeypatch, argument
):
    monkeypatch.chdir(tmp_path)
    Path("s/day1").mkdir(parents=True)
    for directory in ("s", "s/day1"):
        shutil.copy(scan_path, directory)
    message = run_failing_command("complete", argument, "-o", "s/day1", "--overwrite")
    assert "among the inputs" in message
    assert Path("s/day1/scan.pcd").read_bytes() == scan_path.read_bytes()


def test_complete_without_overwrite_replaces_only_unchanged_results(
    model_option, scan_path, tmp_path, run_failing_command
):
    first_directory = tmp_path / "out"
    preview_option = f"--preview={first_directory / 'a.html'}"
    run_complete(scan_path, "-o", first_directory, model_option, preview_option)
    directory = shutil.copytree(first_directory, tmp_path / "copy", copy_function=shutil.copy)
    options = ("-o", directory, model_option)
    run_complete(scan_path, *options, "--points", 77, "--preview", directory / "a.html")
    result_path = directory / scan_path.name
    assert len(io.read_points(result_path)) == 77

    io.write_points(result_path, io.read_points(result_path) + 1)  # an edit by the user
    edited = result_path.read_bytes()
    other_path = shutil.copy(scan_path, tmp_path / "a.pcd")
    assert "--overwrite" in run_failing_command("complete", other_path, scan_path, *options)
    assert result_path.read_bytes() == edited
    assert not (directory / "a.pcd").exists()
    run_complete(scan_path, *options, "--overwrite")
    run_complete(scan_path, *options)
    assert result_path.read_bytes() != edited


@pytest.mark.slow
def test_preview_shows_filled_points_uncertainty_and_colors_of_scan(scan_path, tmp_path):
    points = np.concatenate([io.read_points(scan_path), [[-9999, 0, 0]]])
    colors = np.tile(np.uint8([0, 200, 0]), (len(points), 1))
    io.write_cloud(scan_path, PointCloud(points, {"color": colors}))
    for name in ("a.png", "a.html"):
        run_complete(scan_path, "-o", tmp_path / "out.ply", "--preview", tmp_path / name)

    tiles = np.array_split(imread(tmp_path / "a.png")[..., :3], 8, 1)
    hues = [set(tile[np.ptp(tile, axis=2) > 0.3].argmax(1)) for tile in tiles]
    assert hues[:4] == [{RED}, {RED, BLUE}, {RED}, {RED, BLUE}]
    assert all(BLUE in tile_hues for tile_hues in hues[4:6])  # zero uncertainty is purple
    assert hues[6:] == [{GREEN}, {GREEN}]
    drawn_row_count = (np.ptp(tiles[1], axis=2) > 0.3).any(1).sum()
    assert drawn_row_count > 0.5 * tiles[1].shape[1]  # the outlier has not shrunk the view

    (sample,) = json.loads(read_preview_json(tmp_path / "a.html"))
    for cloud in sample["clouds"]:
        point_count = len(b64decode(cloud["points"])) // 6
        assert b64decode(cloud["colors"]) == bytes([0, 200, 0]) * point_count


def test_preview_escapes_scan_names_and_rejects_unknown_format(
    model_option, scan_path, tmp_path, run_failing_command
):
    scan_path = scan_path.rename(tmp_path / "<!--<script>$\\x$.pcd")
    arguments = (scan_path, "-o", tmp_path / "a.ply", model_option, "--preview")
    assert ".png or .html" in run_failing_command("complete", *arguments, tmp_path / "a.gif")
    assert not (tmp_path / "a.ply").exists()
    for name in ("a.PNG", "a.html"):
        run_complete(*arguments, tmp_path / name)
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    text = read_preview_json(tmp_path / "a.html")
    (sample,) = json.loads(text)
    assert "<" not in text
    assert sample["name"] == scan_path.name
    assert [cloud["measured"] > 0 for cloud in sample["clouds"]] == [False, True]
