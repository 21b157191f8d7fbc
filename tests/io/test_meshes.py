"""Meshes and their vertices in OBJ, OFF, PLY, STL and GLB."""

import json
import struct

import numpy as np
import pytest
import trimesh

from pointmend import io
from pointmend.errors import InputError
from pointmend.structures import Mesh
from pointmend.structures.appearance import convert_linear_to_srgb
from pointmend.structures.mesh import MeshMetadata
from tests.io.samples import COLORS, PLY_XYZ, TETRAHEDRON_LINES, encode_ply_mesh, save_file

TRIANGLE = [0, 1, 2]


def encode_glb(document):
    """Encode a GLB file that has only a JSON chunk."""
    text = json.dumps(document).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize("suffix", io.MESH_FORMATS)
def test_read_mesh_preserves_area_and_position(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    scene = trimesh.Scene()
    translation = trimesh.transformations.translation_matrix((10, 0, 0))
    scene.add_geometry(trimesh.creation.box((1, 2, 3)), transform=translation)
    (scene if suffix == ".glb" else scene.to_mesh()).export(path)
    assert trimesh.Trimesh(*io.read_mesh(path)).area == pytest.approx(22)
    assert io.read_points(path).min(0).tolist() == [9.5, -1, -1.5]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        (
            "a.ply",
            encode_ply_mesh([TRIANGLE] * 3, "binary_little_endian")[:-3],
            "3 faces, but it has 2",
        ),
        ("a.ply", encode_ply_mesh([TRIANGLE] * 3, "ascii")[:-9], "3 faces, but it has 2"),
        ("a.ply", encode_ply_mesh([TRIANGLE], "ascii").replace(b"face 1", b"face 4"), "4 faces"),
        ("a.ply", encode_ply_mesh([[0, 1, 20]], "ascii"), "vertex that does not exist"),
        ("a.off", f"OFF\n4 2 0\n{TETRAHEDRON_LINES}3 0 1 2\n", "2 faces, but it has 1"),
        ("a.off", f"OFF\n4 2 0\n{TETRAHEDRON_LINES}3 0 1 2\n3 0 1", "face 2 is truncated"),
        ("a.stl", trimesh.creation.box().export(file_type="stl")[:-10], "truncated"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", r"a\.obj: "),
        ("a.glb", encode_glb({"meshes": [{}]}), "not valid glTF"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_read_mesh_with_missing_data_names_cause(tmp_path, name, data, cause):
    with pytest.raises(InputError, match=cause):
        io.read_mesh(save_file(tmp_path / name, data))


@pytest.mark.parametrize("suffix", [".obj", ".glb", ".ply"])
def test_read_cloud_with_mesh_returns_vertex_colors_and_normals(tmp_path, suffix):
    mesh = trimesh.creation.icosahedron()
    normals = mesh.vertex_normals  # trimesh exports normals only once they are computed
    mesh.visual.vertex_colors = COLORS[:12]
    mesh.export(tmp_path / f"a{suffix}")
    cloud = io.read_cloud(tmp_path / f"a{suffix}")
    expected = COLORS[:12] / 255
    if suffix == ".glb":  # trimesh stores the values as they are, which glTF defines as linear
        expected = convert_linear_to_srgb(expected)
    np.testing.assert_allclose(cloud.colors_as(np.float32), expected, atol=1e-5)
    np.testing.assert_allclose(cloud.attributes["normal"], normals, atol=1e-6)
    assert cloud.up == ("y" if suffix == ".glb" else None)


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_write_meshes_warns_of_attribute_that_only_first_mesh_has(tmp_path, suffix):
    mesh = Mesh(np.eye(3), np.array([TRIANGLE]))
    meshes = {"first": mesh.with_attributes({"uncertainty": np.ones(3)}), "second": mesh}
    (warning,) = io.write_meshes(tmp_path / f"a{suffix}", meshes)
    assert "uncertainty" in warning


def test_read_off_with_normals_colors_and_quads_returns_all(tmp_path):
    vertex_lines = TETRAHEDRON_LINES.replace("\n", " 0 0 1 9 8 7 255\n")
    path = save_file(tmp_path / "a.off", f"CNOFF\n4 1 0\n{vertex_lines}4 0 1 2 3 0.5 0.5 0.5\n")
    attributes = io.read_cloud(path).attributes
    first_vertex = {name: values[0].tolist() for name, values in attributes.items()}
    assert first_vertex == {"normal": [0, 0, 1], "color": [9, 8, 7], "alpha": 255}
    _, faces = io.read_mesh(path)
    assert faces.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize("file_type", ["stl", "stl_ascii"])
@pytest.mark.parametrize("trailer", [b"\n", b"\0" * 50, b"\r\nCOLOR=\xff\xff\x1a"])
def test_read_stl_with_trailing_bytes_ignores_them(tmp_path, file_type, trailer):
    box = trimesh.creation.box()
    data = box.export(file_type=file_type)
    # A binary file may start with the keyword of an ASCII one.
    data = data.encode() if isinstance(data, str) else b"solid" + data[5:]
    points = io.read_points(save_file(tmp_path / "a.stl", data + trailer))
    assert np.array_equal(points, box.triangles.reshape(-1, 3))


@pytest.mark.parametrize("required_extensions", [[], ["KHR_draco_mesh_compression"]])
@pytest.mark.parametrize("read_file", [io.read_cloud, io.read_mesh])
def test_read_glb_with_draco_compression_raises(tmp_path, read_file, required_extensions):
    primitive = {"attributes": {"POSITION": 0}, "extensions": {"KHR_draco_mesh_compression": {}}}
    document = {
        "meshes": [{"primitives": [primitive]}],
        "accessors": [{"count": 9}],
        "extensionsRequired": required_extensions,
    }
    with pytest.raises(InputError, match="Draco"):
        read_file(save_file(tmp_path / "a.glb", encode_glb(document)))


@pytest.mark.parametrize("suffix", io.MESH_FORMATS)
@pytest.mark.parametrize(("unit", "height"), [(None, 3), ("ft", 0.9144)])
def test_write_mesh_in_degrees_keeps_volume(tmp_path, suffix, unit, height):
    box = trimesh.creation.box((1e-5, 1e-5, 3))
    mesh = Mesh(box.vertices + np.array([170, 60, 0]), np.array(box.faces))
    path = tmp_path / f"a{suffix}"
    io.write_mesh(path, mesh.with_metadata(MeshMetadata(degrees=True, unit=unit)))
    assert io.read_mesh(path).volume() == pytest.approx(0.558 * 1.114 * height, rel=1e-3)


def test_read_ply_with_triangle_strips_returns_consistently_wound_faces(tmp_path):
    strips = "element tristrips 2\nproperty list int int vertex_indices\n"
    header = f"ply\nformat ascii 1.0\nelement vertex 4\n{PLY_XYZ}{strips}end_header\n"
    path = save_file(
        tmp_path / "a.ply", f"{header}{TETRAHEDRON_LINES}9 0 2 1 3 3 -1 0 1 3\n3 0 3 2\n"
    )
    mesh = io.meshes.read_mesh_with_faces(path)
    assert mesh.faces.tolist() == [[0, 2, 1], [3, 1, 2], [0, 1, 3], [0, 3, 2]]
    assert mesh.volume() == pytest.approx(1 / 6)


@pytest.mark.parametrize("line_break", ["\r", "\r\n"])
def test_read_obj_with_any_line_break_returns_faces(tmp_path, line_break):
    text = "v 0 0 0\nv 1 0 0 # comment\nv 0 1 0\nf -3 -2 \\\n -1\n".replace("\n", line_break)
    assert io.read_mesh(save_file(tmp_path / "a.obj", text)).faces.tolist() == [TRIANGLE]


def test_read_ply_with_20000_properties_raises(tmp_path):
    properties = "".join(f"property float p{index}\n" for index in range(20_000))
    text = f"ply\nformat ascii 1.0\nelement vertex 1\n{PLY_XYZ}{properties}end_header\n"
    with pytest.raises(InputError, match="header has over 10,000 lines"):
        io.read_cloud(save_file(tmp_path / "a.ply", text))


def test_read_obj_with_empty_material_library_reports_it(tmp_path):
    save_file(tmp_path / "a.mtl", "")
    text = "mtllib a.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
    mesh = io.read_mesh(save_file(tmp_path / "a.obj", text))
    assert mesh.appearance.unreadable_files == ("a.mtl",)
