"""Polygons, OBJ's syntax, and the materials and metadata of meshes in all formats."""

from io import BytesIO

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pointmend import io
from pointmend.io.formats.polygons import RaggedArray, triangulate_polygons
from pointmend.structures import Mesh
from pointmend.structures.appearance import Appearance, Material, Texture
from pointmend.structures.mesh import MeshMetadata
from tests.io.samples import save_file

TRIANGLE_LINES = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
SQUARE = Mesh(
    np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]), np.array([[0, 1, 2], [1, 3, 2]])
)


def encode_image(color, image_format="PNG"):
    buffer = BytesIO()
    Image.new("RGB", (2, 2), color).save(buffer, image_format)
    return buffer.getvalue()


@given(st.lists(st.integers(1, 9), min_size=4, max_size=12), st.permutations(range(3)))
def test_triangulate_polygons_with_star_polygon_preserves_area(radii, axes):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    vertices = np.stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles], 1)[:, axes]
    polygons = RaggedArray(np.array([len(radii)]), np.arange(len(radii)))
    faces = triangulate_polygons(polygons, vertices).faces
    expected = np.dot(radii, np.roll(radii, 1)) * np.sin(angles[1]) / 2
    assert len(faces) == len(radii) - 2
    assert Mesh(vertices, faces).face_areas().sum() == pytest.approx(expected)


def test_read_obj_with_negative_indices_counts_from_each_face(tmp_path):
    part = TRIANGLE_LINES + "vt {} 0\nf -3/-1 -2/-1 -1/-1\n"
    mesh = io.read_mesh(save_file(tmp_path / "a.obj", part.format(0.25) + part.format(0.5)))
    assert mesh.faces.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert mesh.appearance.uvs[:, 0, 0].tolist() == [0.25, 0.5]


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_read_obj_with_tabs_indentation_and_continuations_returns_faces(tmp_path, line_ending):
    text = "# C:\\\n  v\t0 0 0\n\tv 1 \\\n0 0\nv 0 1 0 # top\n f\t1 \\\n 2\t3\nf 3//1 2/ 1/1/1\n"
    vertices, faces = io.read_mesh(save_file(tmp_path / "a.obj", text.replace("\n", line_ending)))
    assert vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert faces.tolist() == [[0, 1, 2], [2, 1, 0]]


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".ply"])
def test_write_mesh_round_trips_uvs_and_image_bytes(tmp_path, suffix):
    images = [encode_image("red"), encode_image("blue", "JPEG")]
    materials = tuple(Material("same name", texture=Texture(image)) for image in images)
    uvs = np.arange(12).reshape(2, 3, 2) / 16
    path = tmp_path / f"my mesh{suffix}"
    assert not io.write_mesh(path, SQUARE.with_appearance(Appearance(materials, np.arange(2), uvs)))
    appearance = io.read_mesh(path).appearance
    assert np.array_equal(appearance.uvs, uvs)
    assert [appearance.materials[i].texture.data for i in appearance.material_indices] == images


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_write_mesh_with_texture_is_readable_by_trimesh(tmp_path, suffix):
    materials = (Material(texture=Texture(encode_image("red"))),)
    uvs = SQUARE.vertices[SQUARE.faces, :2] / 4
    mesh = SQUARE.with_appearance(Appearance(materials, np.zeros(2, int), uvs))
    io.write_mesh(tmp_path / f"a{suffix}", mesh)
    (body,) = trimesh.load_scene(tmp_path / f"a{suffix}").geometry.values()
    np.testing.assert_allclose(body.visual.uv, body.vertices[:, :2] / 4)
    assert body.visual.to_color().vertex_colors[0].tolist() == [255, 0, 0, 255]
    assert "the textures" in io.write_mesh(tmp_path / "a.stl", mesh)[0]


def test_read_obj_with_image_outside_its_directory_reports_it(tmp_path):
    (tmp_path / "mesh").mkdir()
    save_file(tmp_path / "outer.png", encode_image("red"))
    save_file(tmp_path / "mesh/inner.bmp", encode_image("red", "BMP"))
    library = "newmtl a\nmap_Kd ../outer.png\nnewmtl b\nmap_Kd -s 1 1 1 C:\\maps\\inner.bmp\n"
    save_file(tmp_path / "mesh/a.mtl", library)
    text = f"mtllib a.mtl\n{TRIANGLE_LINES}usemtl a\nf 1 2 3\nusemtl b\nf 3 2 1\n"
    appearance = io.read_mesh(save_file(tmp_path / "mesh/a.obj", text)).appearance
    assert appearance.unreadable_files == ("../outer.png",)
    assert appearance.materials[0].texture is None
    assert appearance.materials[1].texture.media_subtype == "png"


@pytest.mark.parametrize("suffix", [".off", ".ply"])
def test_write_mesh_round_trips_face_colors(tmp_path, suffix):
    colors = np.array([[255, 0, 9], [3, 4, 5]], np.uint8)
    io.write_mesh(tmp_path / f"a{suffix}", SQUARE.with_appearance(Appearance(face_colors=colors)))
    assert np.array_equal(io.read_mesh(tmp_path / f"a{suffix}").appearance.face_colors, colors)


@pytest.mark.parametrize("suffix", io.MESH_FORMATS)
def test_write_mesh_keeps_metadata_or_warns(tmp_path, suffix):
    metadata = MeshMetadata("EPSG:32632", "z", unit="m")
    path = tmp_path / f"a{suffix}"
    warnings = " ".join(io.write_mesh(path, SQUARE.with_metadata(metadata)))
    assert "coordinate system" in warnings
    if suffix in (".stl", ".glb"):
        assert "up axis (z)" in warnings or "z up to y up" in warnings
    else:
        assert io.read_mesh(path).metadata == metadata
        assert trimesh.load_mesh(path).area == 1
