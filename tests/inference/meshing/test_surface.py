"""Surfaces and meshes, from a network whose field is known exactly."""

import json
import re
from base64 import b64decode
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import trimesh
from matplotlib.image import imread

import pointmend
from pointmend import inference, io, networks
from pointmend.cli.main import main
from pointmend.errors import InputError
from pointmend.geometry.neighbors import find_k_nearest, find_nearest
from pointmend.inference import Completer, Surroundings
from pointmend.structures import PointCloud

pytestmark = pytest.mark.slow

CENTER = np.array([665_187.0, 5_648_349, 240])
RADIUS = 40
VOLUME = 4 / 3 * np.pi * RADIUS**3


def sample_unit_sphere(point_count):
    directions = np.random.default_rng(0).normal(size=(point_count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def compute_relative_radii(points):
    return np.linalg.norm(points - CENTER, axis=1) / RADIUS


@dataclass
class BallSolid:
    """Balls as a ``Solid``, whose error bound is a tenth of the radius."""

    centers: torch.Tensor
    radii: torch.Tensor

    @property
    def points(self):
        return self.centers + self.radii[..., None] * torch.tensor(sample_unit_sphere(6000)).float()

    def only(self, index):
        return BallSolid(self.centers[index : index + 1], self.radii[index : index + 1])

    def field(self, queries):
        depths = self.radii - (queries - self.centers).norm(dim=2)
        return 300 * depths, (0.1 * self.radii).expand_as(depths)


@pointmend.register_network("test_ball")
class SphereFitter(networks.CompletionNetwork):
    """Fits a sphere to the scan, and multiplies its radius by ``radius_scale``."""

    def __init__(self, radius_scale=1.0):
        super().__init__()
        self.radius_scale = radius_scale
        self.sensor_inputs = []

    def solid(self, partial, placed, viewpoint=None, support=None):
        self.sensor_inputs.append((viewpoint, support))
        terms = torch.cat([2 * partial, torch.ones_like(partial[..., :1])], 2)
        solution = torch.linalg.lstsq(terms, partial.square().sum(2, keepdim=True)).solution.mT
        centers = solution[..., :3]
        radii = (solution[..., 3] + centers.square().sum(2)).sqrt()
        return BallSolid(centers, self.radius_scale * radii)

    def predict(self, partial, n_points=None):
        return self.solid(partial, True).points


@pytest.fixture(scope="module")
def scan():
    sphere = sample_unit_sphere(4000)
    visible = sphere[sphere[:, 0] > 0]
    colors = np.where(visible[:, 2:] > 0, np.uint8([255, 0, 0]), np.uint8([0, 0, 255]))
    return PointCloud(RADIUS * visible + CENTER, {"color": colors})


@pytest.fixture(scope="module")
def mesh(scan):
    return Completer(SphereFitter()).complete_mesh(scan)


@pytest.fixture
def scan_file(scan, tmp_path, monkeypatch):
    """The name of the centered scan in the working directory, where the CLI loads the fitter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inference, "load", lambda *_: Completer(SphereFitter()))
    io.write_cloud("a.pcd", PointCloud(scan.points - CENTER, scan.attributes))
    return "a.pcd"


def test_complete_cloud_fills_surface_evenly_with_outward_normals(scan):
    result = Completer(SphereFitter()).complete_cloud(scan, up="z")
    is_filled = ~result.attributes["measured"]
    assert np.array_equal(result.points[: len(scan)], scan.points)
    assert is_filled[len(scan) :].all()
    np.testing.assert_allclose(compute_relative_radii(result.points), 1, atol=2e-3)
    directions = (result.points - CENTER) / RADIUS
    assert (result.attributes["normal"] * directions).sum(1).min() > 0.98
    np.testing.assert_allclose(result.attributes["uncertainty"], 0.1 * RADIUS * is_filled, 1e-3)

    hidden = directions[directions[:, 0] < 0]
    spacings = find_k_nearest(hidden, hidden, 2)[0][:, 1]
    assert spacings.std() < 0.2 * spacings.mean()  # random points give 0.52
    sphere = sample_unit_sphere(2000)
    seam_distances, _ = find_nearest(sphere[np.abs(sphere[:, 0]) < 0.1], directions)
    assert seam_distances.max() < 2 * spacings.mean()


def test_complete_mesh_gives_one_closed_body_with_frame_and_colors_of_scan(mesh):
    body = trimesh.Trimesh(mesh.vertices - CENTER, mesh.faces)
    assert body.is_volume
    assert body.body_count == 1
    assert mesh.volume() == pytest.approx(VOLUME, rel=5e-3) == body.volume
    x, _, z = (mesh.vertices - CENTER).T
    is_measured = (x > 0) & (np.abs(z) > 6)
    assert ((mesh.attributes["color"][:, 0] > 127) == (z > 0))[is_measured].all()


@pytest.mark.parametrize("radius_scale", [0.97, 1.03])
def test_complete_mesh_follows_scan_where_field_is_inaccurate(scan, radius_scale):
    vertices = Completer(SphereFitter(radius_scale)).complete_mesh(scan).vertices
    radii = compute_relative_radii(vertices)
    x = vertices[:, 0] - CENTER[0]
    assert np.abs(radii[x > 4] - 1).mean() < 3e-3
    assert radii[x < -20].mean() == pytest.approx(radius_scale, abs=3e-3)


def test_complete_many_applies_surroundings_and_viewpoint_to_their_own_scans(scan):
    support = CENTER + np.array([[0, -RADIUS, 0], [0, 0, 0]])
    wall = Surroundings(support, lambda points: points[:, 0] - CENTER[0] + RADIUS / 2)
    large_scan = PointCloud(2 * scan.points, viewpoint=2 * CENTER + (500, 0, 0))
    model = Completer(SphereFitter())

    clipped, large = model.complete_many([scan, large_scan], surroundings=[wall, Surroundings()])

    assert clipped.mesh().volume() == pytest.approx(27 / 32 * VOLUME, rel=0.01)
    assert large.mesh().volume() == pytest.approx(8 * VOLUME, rel=0.01)
    ((viewpoints, supports),) = model.network.sensor_inputs
    assert viewpoints[0].isnan().all()
    assert supports[1].isnan().all()
    np.testing.assert_allclose(large.scan.leave(viewpoints[1].numpy())[0], large_scan.viewpoint)
    np.testing.assert_allclose(clipped.scan.leave(supports[0].numpy()), support, atol=1e-3, rtol=0)


def test_complete_cloud_renames_uncertainty_of_scan_but_not_of_earlier_completion(scan):
    model = Completer(SphereFitter())
    uncertainty = np.arange(len(scan), dtype=np.float32)
    first = model.complete_cloud(PointCloud(scan.points, {"uncertainty": uncertainty}))
    assert np.array_equal(first.attributes["uncertainty_original"][: len(scan)], uncertainty)
    second = model.complete_cloud(first)
    assert second.attributes.keys() == first.attributes.keys()
    for name, values in first.attributes.items():
        assert np.array_equal(second.attributes[name][: len(first)], values)


def test_complete_cloud_without_keep_scan_returns_network_points(scan):
    result = Completer(SphereFitter(1.03)).complete_cloud(scan, keep_scan=False)
    assert len(result) == 6000
    assert "uncertainty" not in result.attributes
    np.testing.assert_allclose(compute_relative_radii(result.points), 1.03, atol=1e-3)


def test_complete_with_field_returns_requested_number_of_points(scan):
    model = Completer(SphereFitter(1.03))
    assert len(model.complete(scan, 777, keep_scan=False)) == 777
    assert len(np.unique(model.complete(scan, 3001), axis=0)) == 3001


def test_complete_mesh_without_field_raises_input_error(best_checkpoint, scan):
    with pytest.raises(InputError, match="only points"):
        pointmend.load(best_checkpoint).complete_mesh(scan)


@pytest.mark.parametrize("suffix", io.MESH_FORMATS)
def test_written_mesh_is_closed_in_another_reader(mesh, tmp_path, suffix):
    if suffix == ".stl":
        with pytest.raises(InputError, match="7 digits"):
            io.write_mesh(tmp_path / "far.stl", mesh)
        assert not list(tmp_path.iterdir())
        mesh = mesh.moved(*-CENTER)
    path = tmp_path / f"a{suffix}"
    io.write_mesh(path, mesh)
    body = trimesh.load_mesh(path)
    assert body.is_volume
    assert len(body.faces) == len(mesh.faces)
    np.testing.assert_allclose(body.bounds[0], mesh.vertices.min(0), atol=1e-4, rtol=0)
    if suffix != ".stl":
        cloud = io.read_cloud(path)
        _, order = find_nearest(mesh.vertices - CENTER, cloud.points - CENTER)
        assert np.array_equal(cloud.colors_as(np.uint8)[order], mesh.attributes["color"])


def test_command_with_mesh_suffix_writes_measures_and_draws_mesh(scan_file, capsys):
    assert main(["complete", scan_file, "-o", "a.STL", "--preview", "a.png"]) == 0
    summary = re.search(r"size (\S+) x (\S+) x (\S+), volume (\S+) ", capsys.readouterr().out)
    assert [*map(float, summary.groups())] == pytest.approx([80, 80, 80, VOLUME], rel=5e-3)
    assert trimesh.load_mesh("a.STL").is_volume
    tile = np.array_split(imread("a.png")[..., :3], 8, 1)[1]
    blue_values = tile[(np.ptp(tile, axis=2) > 0.1) & (tile.argmax(2) == 2), 2]
    assert len(blue_values) > 0.15 * tile.shape[1] ** 2  # solid
    assert blue_values.std() > 0.08  # shaded


def test_command_with_mesh_option_writes_ply_and_embeds_mesh_in_html(scan_file, tmp_path):
    assert main(["complete", scan_file, "-o", "out", "--mesh", "--preview", "a.html"]) == 0
    assert trimesh.load_mesh("out/a.ply").is_volume
    page = (tmp_path / "a.html").read_text()
    embedded = json.loads(re.search(r'json">(.*?)</script>', page)[1])[0]["clouds"][1]
    vertices = np.frombuffer(b64decode(embedded["points"]), "<i2").reshape(-1, 3)
    faces = np.frombuffer(b64decode(embedded["faces"]), "<u2").reshape(-1, 3)
    assert trimesh.Trimesh(vertices / 32767, faces).volume == pytest.approx(0.1008, rel=0.02)
    assert len(b64decode(embedded["uncertainty"])) == vertices.size


def test_command_rejects_mesh_with_point_format_or_point_count(scan_file, run_failing_command):
    command = ("complete", scan_file, "-o")
    assert "cannot hold a mesh" in run_failing_command(*command, "b.las", "--mesh")
    assert "do not apply" in run_failing_command(*command, "b.obj", "--points", 9)
