"""``pointmend complete`` on depth images and scenes."""

import csv
import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from pointmend import inference, io
from pointmend.cli.main import main
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Completer
from pointmend.synthetic import generate_shape
from pointmend.viz.preview import Preview
from tests.inference.scene.helpers import (
    SphereNetwork,
    get_table_scene,
    sample_floor_scene,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def frame_directory(tmp_path, monkeypatch):
    """A working directory with a depth frame, in which the command uses a ``SphereNetwork``."""
    cloud, labels, _, _, depth = get_table_scene()
    colors = np.zeros((*depth.shape, 3), np.uint8)
    colors[depth > 0] = cloud.attributes["color"]
    mask = np.zeros(depth.shape, np.uint8)
    mask[depth > 0] = labels * (labels < 3)
    for name, image in {"depth": depth, "color": colors, "mask": mask}.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "camera.json").write_text(json.dumps(cloud.camera._asdict()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inference, "load", lambda *_: Completer(SphereNetwork(0.4)))
    return tmp_path


def read_vector(row, prefix):
    return [float(row[f"{prefix}_{axis}"]) for axis in "xyz"]


def test_complete_depth_frame_writes_cloud_summary_and_object_table(frame_directory, capsys):
    command = "complete depth.png --camera camera.json --color color.png -o scene.ply"
    assert main([*command.split(), "--preview", "scene.html"]) == 0
    assert "A scene with 4 objects" in capsys.readouterr().out
    assert (frame_directory / "scene.html").exists()
    result = io.read_cloud("scene.ply")
    assert set(result.attributes) == {"color", "object", "measured", "uncertainty"}

    rows = list(csv.DictReader((frame_directory / "scene.objects.csv").read_text().splitlines()))
    assert len(rows) == 4
    for row in rows:
        in_object = result.attributes["object"] == int(row["object"])
        is_measured = result.attributes["measured"][in_object]
        assert int(row["measured"]) == is_measured.sum()
        assert int(row["filled"]) == (~is_measured).sum()
        length_axis = read_vector(row, "along")
        up_axis = read_vector(row, "up")
        rotation = np.transpose([length_axis, np.cross(up_axis, length_axis), up_axis])
        local_points = (result.points[in_object] - read_vector(row, "centre")) @ rotation
        size = np.array([float(row[name]) for name in ("length", "width", "height")])
        assert (np.abs(local_points) < size / 2 + 0.006).all(1).mean() > 0.99
        assert 0.1 < float(row["volume"]) / size.prod() < 1
        assert float(row["volume_lower"]) <= float(row["volume"]) <= float(row["volume_upper"])
        assert row["volume_unit"] == "m^3"
        assert 0 <= float(row["measured_fraction"]) <= 1


@pytest.mark.parametrize(
    ("suffix", "load_options"),
    [("glb", {}), ("obj", {"split_objects": True, "group_material": False})],
)
def test_complete_scene_to_mesh_file_names_each_object(frame_directory, suffix, load_options):
    assert main(f"complete depth.png --mask mask.png -o scene.{suffix} --mesh".split()) == 0
    meshes = trimesh.load(f"scene.{suffix}", process=False, **load_options).geometry
    assert sorted(meshes) == ["object_1_1", "object_2_2"]
    assert all(mesh.is_watertight and mesh.volume > 0 for mesh in meshes.values())


def test_complete_scene_to_ply_mesh_labels_vertices(frame_directory):
    assert main(["complete", "depth.png", "--mask", "mask.png", "-o", "scene.ply", "--mesh"]) == 0
    assert set(io.read_cloud("scene.ply").attributes["object"]) == {1, 2}


def test_complete_scene_to_mesh_previews_meshes_aligned_with_scan(frame_directory, monkeypatch):
    entries = []
    monkeypatch.setattr(Preview, "save", lambda preview: entries.extend(preview.entries))
    assert main(["complete", "depth.png", "-o", "scene.stl", "--preview", "scene.png"]) == 0
    ((_, (scan, result)),) = entries
    assert len(result.faces) == len(io.read_mesh("scene.stl")[1])
    assert trimesh.Trimesh(result.points, result.faces, process=False).is_volume
    distances, _ = find_nearest(result.points, scan.points)
    assert np.median(distances) < 0.05


@pytest.mark.parametrize(
    ("arguments", "is_scene"),
    [("depth.png --object", False), ("chair.ply", False), ("chair.ply --scene", True)],
)
def test_complete_scene_and_object_flags_override_detection(frame_directory, arguments, is_scene):
    chair = sample_surface(generate_shape("chair", 0), 3000, np.random.default_rng(0))
    io.write_points("chair.ply", chair)
    assert main(f"complete {arguments} -o out.ply".split()) == 0
    assert ("object" in io.read_cloud("out.ply").attributes) == is_scene


def test_complete_frame_directory_replaces_only_its_own_outputs(
    frame_directory, run_failing_command
):
    for directory, image in (("frames", "depth.png"), ("masks", "mask.png")):
        (frame_directory / directory).mkdir()
        for stem in "ab":
            shutil.copyfile(image, frame_directory / directory / f"{stem}.png")
    command = ["complete", "frames", "--camera", "camera.json", "--mask", "masks", "-o", "out"]
    assert main(command) == 0
    assert main(command) == 0
    outputs = sorted(path.name for path in frame_directory.glob("out/[ab]*"))
    assert outputs == ["a.objects.csv", "a.ply", "b.objects.csv", "b.ply"]

    (frame_directory / "out/b.objects.csv").write_text("edited by the user")
    assert "b.objects.csv: already exists" in run_failing_command(*command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("depth.png --mask mask.png --boxes b.json", "both define the objects"),
        ("depth.png --scene --points 100", "--points is for one object"),
        ("depth.png --points 100", "depth.png: is a scene, and --points"),
        ("depth.png --depth-units 1", "depth unit is implausible"),
        ("depth.png --color color.png --preview color.png", "is also an input"),
        ("depth.png mask.png --color color.png", "--color must be a directory"),
        ("depth.png --labels kind", "depth.png: the scan has no attribute 'kind'"),
        ("floor.ply --color color.png", "--color is for depth images"),
        ("floor.ply --mask mask.png", "must be an NPY file"),
        ("floor.ply --scene --mesh", "no object to make a mesh of"),
    ],
)
def test_complete_invalid_scene_arguments_fails_without_output(
    frame_directory, run_failing_command, arguments, message
):
    io.write_points("floor.ply", sample_floor_scene(floor_point_count=3000))
    assert message in run_failing_command("complete", *arguments.split(), "-o", "out.ply")
    assert not list(frame_directory.glob("out*"))


def test_complete_mask_with_corrupt_header_names_file(frame_directory, run_failing_command):
    io.write_points("floor.ply", sample_floor_scene(floor_point_count=3000))
    mask_path = frame_directory / "mask.npy"
    np.save(mask_path, np.zeros(3000, int))
    mask_path.write_bytes(mask_path.read_bytes().replace(b"}", b"(", 1))
    message = run_failing_command("complete", "floor.ply", "--mask", "mask.npy", "-o", "out.ply")
    assert "mask.npy: " in message
